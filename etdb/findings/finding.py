"""The `Finding` type, and the helpers that the rules share."""

import shlex
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from etdb.output.cells import Cells, rows_of
from etdb.overview import Overview
from etdb.results import Answer
from etdb.store.labels import TOP_LEVEL, layer_name
from etdb.store.sharing import shared
from etdb.text.numbers import counted, quantity
from etdb.timing.phases import method_label

#: More than the 2 to 1 by which the two blocks of a ResNet's stage differ.
DOMINANT_SHARE = 0.75


class Stake(Enum):
    """What is at stake in a finding, the most first."""

    DOES_NOT_RUN = "does_not_run"
    WRONG_OUTPUT = "wrong_output"
    #: It runs, but not on all the inputs that it was exported for.
    MAY_FAIL = "may_fail"
    UNRELIABLE_FIGURE = "unreliable_figure"
    #: Time, RAM or file size. These are ordered by `share_pct`.
    COST = "cost"
    #: Nothing needs to be done.
    FACT = "fact"


class Finding(NamedTuple):
    kind: str
    #: What is so, with its evidence. What to do about it belongs in `fix`.
    finding: str
    method: str | None = None
    module: str | None = None
    source: str | None = None
    code: str | None = None
    amount: float | None = None
    unit: str | None = None
    #: The command that shows more, without `etdb` and the database.
    details: str | None = None
    #: prefill or decode, if it is about one phase of an LLM's run.
    phase: str | None = None
    #: Sentences that name the call or option to change, with code in backticks. A fact has none.
    fix: str | None = None
    #: The share of the whole time, file or RAM that `finding` names, if there is a whole.
    share_pct: float | None = None
    stake: Stake = Stake.COST
    #: The kind of the finding whose fix removes this one too. No rule sets this or the next two.
    explained_by: str | None = None
    #: The line in an installed package that the user's line leads to, and its code.
    library_source: str | None = None
    library_code: str | None = None
    #: A fact in a few words, for the line on top: `RAM 12.4 MB`. Without one, it is not printed.
    summary: str | None = None
    #: Other modules whose time this finding accounts for, so that they are not reported as slow.
    explains: tuple[str, ...] = ()
    #: The operators that it is about, such as `native_dropout`, if a fix removes only those.
    operators: tuple[str, ...] = ()


def rows_in(answer: Answer) -> list[Cells]:
    """Return the answer's rows, with their internal columns such as `_kind`."""
    return [row.copy() for row in shared(_rows, answer)]


def _rows(answer: Answer) -> list[Cells]:
    return [] if answer.with_kinds is None else rows_of(answer.with_kinds)


def details(*words: str) -> str:
    return shlex.join(words)


def phase_options(row: Cells) -> tuple[str, ...]:
    """Return the options that select the row's phase, if it has one."""
    return ("--phase", row["phase"]) if row.get("phase") else ()


def timed_label(row: Cells) -> str:
    """Name the row's method, with its phase if it has one: `forward (decode)`."""
    return method_label(row["method"], row.get("phase"))


def timed_with(rows: list[Cells], whole: Cells) -> list[Cells]:
    """Return the rows that are of the same method and phase as `whole`."""
    key = whole["method"], whole.get("phase")
    return [row for row in rows if (row["method"], row.get("phase")) == key]


def dominant_instance(
    overview: Overview, folded: Sequence[Cells], unfolded: Iterable[Cells], column: str
) -> Cells | None:
    """Return the instance that makes up most of the first folded row, and alone beats the rest.

    Naming the folded layer would then hide the root. `folded` is sorted by `column`, largest first.
    """
    first, *others = folded
    members = set(overview.folding.members(first["module"]))
    own = (row for row in unfolded if row["module"] in members)
    largest = max(own, key=lambda row: row[column] or 0, default=None)
    least = max([DOMINANT_SHARE * first[column], *(row[column] or 0 for row in others[:1])])
    return largest if largest and (largest[column] or 0) >= least else None


def rounded_bytes(size: float) -> str:
    """Format a size for the summary: `98.2 MB`."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= 0.9995 * scale:
            return quantity(size / scale, unit)
    return counted(round(size), "byte")


def layer(module: str) -> str:
    if module == TOP_LEVEL:
        return "the code outside any submodule"
    return layer_name(module)
