"""The report's section on where the outputs diverge from the reference's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from etdb.accuracy.compare.results import AGREES, CAUSE, DIFFERS, NOT_COMPARED, REAL_DATA, SUSPECT
from etdb.output.cells import Cells, rows_of
from etdb.output.readable import readable_columns
from etdb.report import charts
from etdb.report.colours import BLUE, GREY, INK, ORANGE, RED, Mark
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, VerdictBlock, section
from etdb.report.sections.columns import arranged
from etdb.results import Answer
from etdb.text.numbers import counted

_MAX_VIEWS = 12
_VIEW_KEYS = ["method", "iteration", "rank"]
#: Each has a shape as well as a colour. The last is drawn on top.
_MARKS: dict[str, dict[str, Any]] = {
    NOT_COMPARED: {"color": GREY, "symbol": "x-thin-open", "size": 7},
    AGREES: {"color": BLUE, "symbol": "circle", "size": 7},
    DIFFERS: {"color": ORANGE, "symbol": "square", "size": 7},
    SUSPECT: {"color": RED, "symbol": "diamond-open", "size": 11},
    CAUSE: {"color": RED, "symbol": "star", "size": 17, "line": {"color": INK, "width": 1}},
}
#: The rows of the chart that its log scale has no place for. The last two stand above it.
_NO_FIGURE, _ZERO, _UNMEASURED, _NON_FINITE = "no figure", "0", "differs, no figure", "NaN or ∞"
_FIRST_COLUMNS = (
    *("node", "verdict", "output_error", "own_error", "overflow"),
    *("module", "source", "position"),
)
_MEANINGS = {
    "output_error": "is relative, and inf where one side has NaN or infinity",
    "own_error": "is what the node adds to its inputs' error",
    "overflow": "is critical where NaN or infinity first appears",
    "precision_index": "is msprobe's score, 0 for a pass and 1 for an error, by limits of its own, "
    "so it can disagree with the verdict",
    "position": "is the node's place in the chart",
}
_HUGE = 1e300


def accuracy(answer: Answer) -> Section:
    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        assert answer.with_kinds is not None
        yield VerdictBlock(frame.attrs["headline"], _with_short_sources(frame))
        nodes = frame.assign(
            output_error=frame["output_error"].mask(answer.with_kinds["_is_non_finite"], math.inf),
            position=frame.groupby(_VIEW_KEYS, dropna=False).cumcount(),
        )
        yield _chart(nodes)
        yield arranged(
            TableBlock("By node", _worst_first(nodes), "accuracy"), _FIRST_COLUMNS, _MEANINGS
        )

    guide = (
        "The relative error of each node's output, in order of completion: higher is worse. A "
        "node is marked as the cause only on evidence about that node, and leads the table."
    )
    return section("Accuracy", guide, answer, blocks, if_empty="Nothing could be compared.")


def _worst_first(nodes: pd.DataFrame) -> pd.DataFrame:
    """List the blamed nodes, those that differ, those that agree, then the rest, each in order."""
    ranks = nodes["verdict"].map({DIFFERS: 2, AGREES: 3}).fillna(4)
    ranks = ranks.mask(nodes["blame"].notna(), 1).mask(nodes["cause"], 0)
    verdicts = nodes["verdict"].mask(nodes["blame"].notna(), nodes["blame"])
    table = nodes.assign(verdict=verdicts).drop(columns=["cause", "blame"])
    if table["matched"].equals(table["node"]):
        del table["matched"]
    return table.loc[ranks.sort_values(kind="stable").index]


def _with_short_sources(frame: pd.DataFrame) -> list[str]:
    (short,) = readable_columns(frame[["source"]])
    pairs = zip(frame["source"], short.cells, strict=True)
    shorter = {f"source: {source}": f"source: {cell}" for source, cell in pairs}
    return [shorter.get(line, line) for line in frame.attrs["lines"]]


def _chart(frame: pd.DataFrame) -> Chart:
    """Make a figure for each method, iteration and rank, those that diverge first."""
    groups = [rows for _, rows in frame.groupby(_VIEW_KEYS, dropna=False, sort=False)]
    groups.sort(key=lambda rows: not rows["blame"].notna().any())
    shown = groups[:_MAX_VIEWS]
    notes = charts.left_out(len(shown), len(groups), "iterations, those that diverge first")
    return Chart({_view_name(rows): _errors(rows, notes) for rows in shown}, "Show")


def _where(rows: pd.DataFrame) -> Cells:
    (first,) = rows_of(rows.head(1)[_VIEW_KEYS])
    return {name: value for name, value in first.items() if value is not None}


def _view_name(rows: pd.DataFrame) -> str:
    return ", ".join(f"{name} {value}" for name, value in _where(rows).items())


def _errors(rows: pd.DataFrame, notes: Sequence[str]) -> Figure:
    errors = rows["output_error"].clip(upper=_HUGE)
    errors = errors.mask(errors.fillna(0).eq(0) & rows["verdict"].eq(DIFFERS), _HUGE)
    shown = charts.downsample(rows, errors.mask(rows["blame"].notna(), math.inf))
    places = list(map(_place, charts.values(shown, "output_error"), shown["verdict"]))
    heights, scale, dividers = _scale(places)
    marks = shown["verdict"].where(shown["verdict"].isin(list(_MARKS)), NOT_COMPARED)
    marks = marks.mask(shown["blame"].isin([CAUSE, SUSPECT]), shown["blame"])
    shown = shown.assign(height=heights, mark=marks)
    present = {mark: shown[shown["mark"] == mark] for mark in _MARKS if mark in set(shown["mark"])}
    is_exact = rows["mode"].eq(REAL_DATA).all()
    return Figure(
        [_points(group, mark) for mark, group in present.items()],
        charts.layout(
            320,
            xaxis=charts.counting_axis("position of the node", len(rows)),
            yaxis=charts.axis(
                "relative L2 error" if is_exact else "least relative L2 error",
                zeroline=False,
                **scale,
            ),
            annotations=[_arrow(row, len(rows)) for row in rows_of(shown[shown["cause"]])],
            shapes=list(map(_divider, dividers)),
        ),
        {mark: Mark(_MARKS[mark]["color"], _MARKS[mark]["symbol"]) for mark in present},
        [*notes, *charts.left_out(len(shown), len(rows), "nodes: the worst of each stretch")],
        _where(rows),
        _description(rows),
    )


def _description(rows: pd.DataFrame) -> str:
    differing = int(rows["verdict"].eq(DIFFERS).sum())
    words = f"The error of {counted(len(rows), 'node')}, in order. Differing: {differing:,}."
    return words + "".join(f" The cause is {node}." for node in rows["node"][rows["cause"]])


def _place(error: float | None, verdict: str) -> float | str:
    """Return an error's power of ten, or else the name of the row that it is drawn in."""
    if not error and verdict == DIFFERS:  # With equal statistics, checksums can still differ.
        return _UNMEASURED
    if not error:
        return _NO_FIGURE if error is None else _ZERO
    return math.log10(error) if math.isfinite(error) else _NON_FINITE


def _scale(places: Sequence[float | str]) -> tuple[list[float], dict[str, Any], list[float]]:
    """Return the heights, the axis, and the heights of lines that set apart rows off the scale."""
    logs = [place for place in places if not isinstance(place, str)]
    low, high = (math.floor(min(logs)), math.ceil(max(logs))) if logs else (0, -1)
    step = max(1, math.ceil((high - low) / 6))
    powers = range(low, high + step, step)
    below = [row for row in (_NO_FIGURE, _ZERO) if row in places]
    above = [row for row in (_UNMEASURED, _NON_FINITE) if row in places]
    labels = [*below, *(f"1e{power}" if power else "1" for power in powers), *above]
    ticks = {label: low + step * (index - len(below)) for index, label in enumerate(labels)}
    heights = [ticks[place] if isinstance(place, str) else place for place in places]
    dividers = [ticks[_NO_FIGURE] + step / 2] if _NO_FIGURE in ticks else []
    dividers += [ticks[row] - step / 2 for row in above[:1]]
    span = [ticks[labels[0]] - step / 2, ticks[labels[-1]] + step]
    return heights, {"tickvals": list(ticks.values()), "ticktext": labels, "range": span}, dividers


def _divider(height: float) -> dict[str, Any]:
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": height, "y1": height}
    return line | {"line": {"color": GREY, "width": 1, "dash": "dash"}, "layer": "below"}


def _points(rows: pd.DataFrame, mark: str) -> charts.Trace:
    facts = ["verdict", "output_error", "own_error", "overflow", "module", "source"]
    return charts.markers(
        rows, "position", "height", marker=_MARKS[mark], **charts.hovers(rows, "node", facts)
    )


def _arrow(cause: Cells, count: int) -> dict[str, Any]:
    return {
        "x": cause["position"],
        "y": cause["height"],
        "text": "cause: " + charts.text(cause["node"], 40),
        "xanchor": "left" if cause["position"] < count / 2 else "right",
        "ax": 0,
        "ay": -30,
        "standoff": 9,
        "arrowwidth": 1,
        "bgcolor": "white",
    }
