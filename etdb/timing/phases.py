"""Read an LLM run's phases. `Recording.by_phase` gives the part of a run that is in each."""

import shlex
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.words import joined

DECODE, PREFILL = "decode", "prefill"
HOW_TO_STATE_PHASES = (
    "load its dump again with `etdb load --prompt-tokens N`, or together with the runner's log"
)
#: Part of `run.phase_note` if a run's log and dump agree only in their counts.
OTHER_EXECUTION = "the log's times are not the dump's, so it may be of another execution"


def prompt_tokens_command(model: str, run: str) -> str:
    """Return the command that gives a stored run its prompt's length. It needs no file."""
    return shlex.join(
        ["etdb", "load", "DB", "--model", model, "--run", run, "--prompt-tokens", "N"]
    )


def phase_order(phase: str | None) -> tuple[bool, bool, bool, str]:
    """Return a sort key: decode, prefill, any other phase, and last what is in none."""
    return phase is None, phase != DECODE, phase != PREFILL, phase or ""


def phases_of(connection: sa.Connection, run_id: int, method: str | None = None) -> list[str]:
    """Return the phases of a run or of one of its methods, decode first. Most runs have none."""
    i = s.iteration.c
    query = sa.select(i.phase).where(i.run_id == run_id, i.phase.is_not(None))
    if method is not None:
        query = query.join(s.pattern).where(s.pattern.c.method_name == method)
    return sorted(connection.scalars(query.distinct()), key=phase_order)


def require_phase(phase: str, phases: Sequence[str], subject: str) -> None:
    """Raise an error that says what to do, unless `phase` is among those that `subject` has."""
    if phase not in (DECODE, PREFILL, *phases):
        known = ", ".join(sorted({DECODE, PREFILL, *phases}, key=phase_order))
        raise UsageError(f"{option('phase')} is one of {known}, and was given {phase!r}")
    if not phases:
        raise NoDataError(
            f"{subject} is not divided into phases, so {option('phase', phase)} selects nothing; "
            f"if it ran an LLM, {HOW_TO_STATE_PHASES}"
        )
    if phase not in phases:
        raise NoDataError(f"{subject} has no {phase}, only {joined(phases)}")


def method_label(method: str, phase: str | None) -> str:
    """Name a method's phase in a sentence or a label: `forward (decode)`."""
    return method if phase in (None, method) else f"{method} ({phase})"


def prompts_in(executions: Sequence[Row], numbers: Iterable[int]) -> list[list[int]]:
    """Group the numbers of a method's prefill iterations by the prompt that they are part of."""
    prompts: list[list[int]] = []
    for number in numbers:
        is_next = prompts and prompts[-1][-1] == number - 1
        if is_next and executions[number - 1].generation_id == executions[number].generation_id:
            prompts[-1].append(number)
        else:
            prompts.append([number])
    return prompts


def summaries_by_phase() -> sa.Subquery:
    """Return the stored statistics of all runs: the columns of `summary`, and `phase`.

    A run that has phases has rows for each. Any other has its `summary` rows, with a null phase.
    """
    is_split = sa.exists().where(s.phase_summary.c.run_id == s.summary.c.run_id)
    pooled = sa.select(s.summary, sa.cast(sa.null(), sa.Text).label("phase")).where(~is_split)
    split = sa.select(*(s.phase_summary.c[name] for name in (*s.summary.c.keys(), "phase")))
    return sa.union_all(pooled, split).subquery()
