"""The building blocks of a report. Strings are plain text, except inside a figure's dicts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import pandas as pd

from etdb.findings.finding import Stake
from etdb.output.cells import column_values
from etdb.report.colours import Mark
from etdb.results import Answer
from etdb.timing.phases import method_label, phase_order

#: What begins the key of an answer whose repeated blocks are folded, as in `folded module`.
FOLDED = "folded "
#: A method and a phase. Most runs have no phase, and a runner's log has no method.
TimedKey = tuple[str | None, str | None]


@dataclass(frozen=True)
class Figure:
    """Plotly's `data` and `layout`. Names in them must have been through `charts.text`."""

    data: list[dict[str, Any]]
    layout: dict[str, Any]
    #: The colour of each label, or its colour and shape.
    legend: Mapping[str, str | Mark] = field(default_factory=dict)
    #: Shown below the figure, for example to say what it leaves out.
    notes: Sequence[str] = ()
    #: The rows that it shows, such as `{"method": "forward"}`. The section's tables follow it.
    where: Mapping[str, str | int | None] = field(default_factory=dict)
    #: A sentence on what it shows, for screen readers.
    description: str = ""


@dataclass(frozen=True)
class Chart:
    """A set of figures, such as one for each method, shown one at a time."""

    views: Mapping[str, Figure]
    #: The label of the menu that picks a figure.
    choice: str = "Method"
    #: A heading, for a section with several charts.
    title: str = ""


@dataclass(frozen=True)
class DrawnBlock:
    """JSON that a script in `static` draws with `fillEach(kind, ...)`."""

    kind: str
    content: object
    #: The pixels kept free until it is drawn, so that the page does not jump.
    height: int


@dataclass(frozen=True)
class TableBlock:
    title: str
    frame: pd.DataFrame
    #: The etdb command that gives every row.
    command: str
    notes: Sequence[str] = ()
    #: Those of the notes that stand above the rows.
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class VerdictBlock:
    headline: str
    lines: Sequence[str]


class Basis(Enum):
    """How a metric is known."""

    MEASURED = "measured"
    ESTIMATED = "estimated"
    LOWER_BOUND = "lower bound"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Metric:
    """One of the summary's figures."""

    name: str
    value: str
    basis: Basis
    #: What the value is of, what it leaves out, or why it is unknown.
    lines: Sequence[str]
    #: The title of the section that breaks it down.
    section: str | None = None


@dataclass(frozen=True)
class SummaryBlock:
    verdict: str
    #: The most that is at stake in any finding.
    stake: Stake | None
    remarks: Sequence[str]
    metrics: Sequence[Metric]


@dataclass(frozen=True)
class FindingsBlock:
    frame: pd.DataFrame


@dataclass(frozen=True)
class CodeBlock:
    """Lines for the reader to copy."""

    code: str


Block = Chart | DrawnBlock | TableBlock | VerdictBlock | SummaryBlock | FindingsBlock | CodeBlock


@dataclass(frozen=True)
class Section:
    title: str
    #: A sentence on how to read the section.
    guide: str
    blocks: Sequence[Block] = ()
    notes: Sequence[str] = ()
    #: Why it has no blocks, and which file would give it some.
    missing: str | None = None
    #: Those of the notes that stand above the blocks, since the blocks could mislead without them.
    warnings: Sequence[str] = ()


def section(
    title: str,
    guide: str,
    answer: Answer,
    blocks: Callable[[pd.DataFrame], Iterable[Block]],
    *,
    if_empty: str = "There is nothing to show.",
) -> Section:
    """Make a section from an answer and its notes, or from the reason why there is no answer."""
    if answer.frame is None:
        return Section(title, guide, missing=answer.missing)
    shown = [block for block in blocks(answer.frame) if _has_content(block)]
    return Section(title, guide, shown, answer.notes, None if shown else if_empty, answer.warnings)


def tables(command: str, answers: Mapping[str, Answer], keyword: str = "by") -> list[TableBlock]:
    """Make a table of each grouping's answer. A question without groupings has the one key ""."""
    return [
        TableBlock(
            f"By {by.replace('op_type', 'operator type')}" if by else command.title(),
            answer.frame,
            _command(command, keyword, by),
            answer.notes,
            answer.warnings,
        )
        for by, answer in answers.items()
        if answer.frame is not None
    ]


def _command(command: str, keyword: str, by: str) -> str:
    grouping = f" --{keyword} {by.removeprefix(FOLDED)}" if by else ""
    return command + grouping + " --fold" * by.startswith(FOLDED)


def by_method(frame: pd.DataFrame, draw: Callable[[pd.DataFrame], Figure | None]) -> Chart:
    """Make a chart with a figure for each method and phase that has something to draw."""
    keys = timed_keys(frame)
    keys.sort(key=lambda key: (phase_order(key[1]), key[0] or ""))
    views = {}
    for key in keys:
        if figure := draw(rows_timed(frame, key)):
            where = dict(zip(("method", "phase"), key, strict=True))
            where = {column: value for column, value in where.items() if column in frame}
            views[timed_label(key)] = replace(figure, where={**where, **figure.where})
    return Chart(views)


def timed_keys(frame: pd.DataFrame) -> list[TimedKey]:
    """Return each method and phase once, in the order of the rows."""
    methods, *phases = column_values(frame.filter(["method", "phase"]).drop_duplicates())
    return list(zip(methods, phases[0] if phases else [None] * len(methods), strict=True))


def rows_timed(frame: pd.DataFrame, key: TimedKey) -> pd.DataFrame:
    """Return the rows of one method and phase."""
    is_own = pd.Series(True, frame.index)
    for name, value in zip(("method", "phase"), key, strict=True):
        if name in frame:
            is_own &= frame[name].isna() if value is None else frame[name].eq(value)
        elif value is not None:
            return frame.iloc[:0]
    return frame if is_own.all() else frame.loc[is_own]


def timed_label(key: TimedKey) -> str:
    method, phase = key
    return method_label(method, phase) if method else str(phase)


def _has_content(block: Block) -> bool:
    if isinstance(block, Chart):
        return bool(block.views)
    return not (isinstance(block, TableBlock) and block.frame.empty)
