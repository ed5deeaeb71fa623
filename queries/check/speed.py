"""Judge a run's latency, and an LLM's tokens a second."""

from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.output.cells import Cells, rows_of
from etdb.queries.check.subject import Result, Subject
from etdb.queries.choice import choose_run, llm_run
from etdb.queries.latency.answer import latency
from etdb.queries.llm.answer import llm
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.numbers import counted, number, quantity
from etdb.timing import conditions
from etdb.timing.phases import DECODE, PREFILL, phases_of, require_phase

_NO_CLOCK_RATE = "its times are in cycles; `etdb load --clock-hz` turns them into milliseconds"


class SpeedFigure(NamedTuple):
    value: float
    #: What was measured, and how it is known.
    description: str
    phase: str | None = None


def check_speed(
    subject: Subject,
    label: str,
    measure: Callable[..., SpeedFigure],
    phase: str | None,
    holds: Callable[[float], bool],
) -> Result:
    _ = subject.model  # An unknown name is an error, and no failed check.
    try:
        figure = measure(subject.connection, subject.name, subject.method, phase)
    except NoDataError as error:
        return Result(f"{phase or ''} {label}".strip(), False, f"no such figure: {error}")
    label = f"{figure.phase or ''} {label}".strip()
    return Result(label, holds(figure.value), figure.description)


def latency_ms(
    connection: sa.Connection, name: str | None, method: str | None, phase: str | None
) -> SpeedFigure:
    """Return the slowest method's median; for an LLM, the time of a decode step or of a prompt.

    Raises:
        NoDataError: The files do not give that figure.
    """
    try:
        model, run = choose_run(connection, name, method)
    except NoDataError as no_dump:
        try:
            llm_run(connection, name)
        except NoDataError:
            raise no_dump from None
        return _mean_time(connection, name, method, phase or DECODE)
    if conditions.clock_is_stopped(connection, run):
        raise NoDataError(conditions.stopped_clock_warning(f"{model.name}@{run.name}"))
    name, phases = f"{model.name}@{run.name}", phases_of(connection, run.id, method)
    caveats = conditions.phase_caveats(connection, model.name, run)
    if caveats and not phases_of(connection, run.id):
        raise NoDataError(caveats[0])  # Its median pools prefill and decode.
    phase = phase or (DECODE if phases else None)
    if phase == PREFILL:  # A prompt may take several calls, so a call's median is not its time.
        return _mean_time(connection, name, method, phase)
    rows = rows_of(latency(connection, name, "method", method, 0, None, None, True, phase=phase))
    if any(row["p50_ms"] is None for row in rows):
        raise NoDataError(_NO_CLOCK_RATE)
    medians = sorted((_median(row, run) for row in rows), reverse=True)
    if phase is None:
        return medians[0]
    # A step calls each of the phase's methods, such as an embedding and then a decoder.
    words = " + ".join(median.description for median in medians)
    inferred = sa.select(conditions.has_inferred_phases()).where(s.run.c.id == run.id)
    is_inferred = bool(connection.scalar(inferred))
    return SpeedFigure(sum(median.value for median in medians), words + _how(is_inferred), phase)


def _median(row: Cells, run: Row) -> SpeedFigure:
    """Return a method's median. Of two kinds of iteration, it is that of the slower."""
    median, count = row["p50_ms"], row["count"]
    basis = f"the median of {counted(count, 'iteration')}" if count > 1 else "its one iteration"
    if kinds := row["_populations"]:
        median, basis = kinds.slow.median, "the median of its slower kind of iteration"
    if run.is_estimated:
        basis = "estimated for the NPU alone"
    return SpeedFigure(median, f"{quantity(median, 'ms')} in {row['method']}, {basis}")


def _mean_time(
    connection: sa.Connection, name: str | None, method: str | None, phase: str
) -> SpeedFigure:
    """Return the mean time of a prompt, or of a decode step."""
    rows = _phase_rows(connection, name, method, phase)
    noun, column = ("prompt", "generations") if phase == PREFILL else ("step", "tokens")
    count = _known_sum(rows, column, f"its number of {noun}s is unknown")
    time = _known_sum(rows, "time_ms", f"it does not give the time of {phase} in ms") / count
    basis = f"the mean of {counted(int(count), noun)}" if count > 1 else f"its one {noun}"
    return SpeedFigure(time, f"{quantity(time, 'ms')}, {basis}{_basis(rows)}", phase)


def tokens_per_s(
    connection: sa.Connection, name: str | None, method: str | None, phase: str | None
) -> SpeedFigure:
    """Return a phase's rate, by default decode's, as `etdb llm` gives it."""
    phase = phase or DECODE
    rows = _phase_rows(connection, name, method, phase)
    remedy = "give it with `etdb load --prompt-tokens N`"
    tokens = _known_sum(rows, "tokens", f"the prompt's length is unknown; {remedy}")
    time = _known_sum(rows, "time_ms", f"it does not give the time of {phase} in ms")
    rate, over = 1000 * tokens / time, counted(int(tokens), "token")
    return SpeedFigure(rate, f"{number(rate, 4)} tokens a second, over {over}{_basis(rows)}", phase)


def _phase_rows(
    connection: sa.Connection, name: str | None, method: str | None, phase: str
) -> list[Cells]:
    rows = rows_of(llm(connection, name, "phase", method))
    require_phase(phase, list(dict.fromkeys(row["phase"] for row in rows)), "the run")
    return [row for row in rows if row["phase"] == phase]


def _known_sum(rows: list[Cells], column: str, why_unknown: str) -> float:
    if not all(row[column] for row in rows):
        raise NoDataError(why_unknown)
    return float(sum(row[column] for row in rows))


def _basis(rows: list[Cells]) -> str:
    is_inferred = any(row["phase_basis"] == "inferred" for row in rows)
    return f" ({rows[0]['basis']}){_how(is_inferred)}"


def _how(is_inferred: bool) -> str:
    return "; the phases are inferred from the times" if is_inferred else ""
