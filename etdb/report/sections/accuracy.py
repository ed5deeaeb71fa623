"""The report's section on where the outputs diverge from the reference's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from etdb.output.cells import Cells, rows_of
from etdb.output.readable import readable_columns
from etdb.report import charts
from etdb.report.colours import BLUE, GREY, INK, ORANGE, RED
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, VerdictBlock, section
from etdb.results import Answer

_MAX_VIEWS = 12
_VIEW_KEYS = ["method", "iteration", "rank"]
#: Each has a shape as well as a colour. The last is drawn on top.
_MARKS = {
    "not compared": {"color": GREY, "symbol": "x-thin-open", "size": 7},
    "agrees": {"color": BLUE, "symbol": "circle", "size": 7},
    "differs": {"color": ORANGE, "symbol": "square", "size": 7},
    "suspect": {"color": RED, "symbol": "diamond-open", "size": 11},
    "cause": {"color": RED, "symbol": "star", "size": 17, "line": {"color": INK, "width": 1}},
}
_FIRST_COLUMNS = ("node", "verdict", "blame", "output_error", "own_error", "module", "source")


def accuracy(answer: Answer) -> Section:
    guide = (
        "The relative error of each node's output, in order of completion. A node is marked as "
        "the cause only on evidence about that node."
    )
    return section("Accuracy", guide, answer, _blocks, if_empty="Nothing could be compared.")


def _blocks(frame: pd.DataFrame) -> Iterator[Block]:
    yield VerdictBlock(frame.attrs["headline"], _with_short_sources(frame))
    yield _chart(frame)
    table = frame[[*_FIRST_COLUMNS, *frame.columns.drop([*_FIRST_COLUMNS, "cause"])]]
    verdicts = frame["verdict"].mask(frame["cause"], "cause")
    yield TableBlock("By node", table.assign(verdict=verdicts), "accuracy")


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


def _view_name(rows: pd.DataFrame) -> str:
    (first,) = rows_of(rows.head(1))
    return ", ".join(f"{name} {first[name]}" for name in _VIEW_KEYS if first[name] is not None)


def _errors(rows: pd.DataFrame, notes: Sequence[str]) -> Figure:
    rows = rows.assign(position=range(len(rows)))
    errors = rows["output_error"].astype(float).clip(upper=1e300)
    shown = charts.downsample(rows, errors.mask(rows["blame"].notna(), math.inf))
    heights, scale = _scale(charts.values(shown, "output_error"))
    marks = shown["verdict"].where(shown["verdict"].isin(list(_MARKS)), "not compared")
    marks = marks.mask(shown["blame"].isin(["cause", "suspect"]), shown["blame"])
    shown = shown.assign(height=heights, mark=marks)
    present = {mark: shown[shown["mark"] == mark] for mark in _MARKS if mark in set(shown["mark"])}
    is_exact = rows["mode"].eq("real_data").all()
    return Figure(
        [_points(group, mark) for mark, group in present.items()],
        charts.layout(
            320,
            xaxis=charts.counting_axis("node", len(rows)),
            yaxis=charts.axis(
                "relative L2 error" if is_exact else "least relative L2 error",
                zeroline=False,
                **scale,
            ),
            annotations=[_arrow(row, len(rows)) for row in rows_of(shown[shown["cause"]])],
        ),
        {mark: str(_MARKS[mark]["color"]) for mark in present},
        [*notes, *charts.left_out(len(shown), len(rows), "nodes: the worst of each stretch")],
    )


def _scale(errors: Sequence[float | None]) -> tuple[list[float], dict[str, Any]]:
    """Return heights and ticks on a log scale, with extra rows for zero, infinity and unknown."""
    logs = [math.log10(error) for error in errors if error and math.isfinite(error)]
    low, high = (math.floor(min(logs)), math.ceil(max(logs))) if logs else (0, -1)
    step = max(1, math.ceil((high - low) / 6))
    ticks = {power: f"1e{power}" if power else "1" for power in range(low, high + step, step)}
    top = max(ticks, default=high)
    extras = {
        0: (low - step, "0"),
        None: (low - 2 * step, "no figure"),
        math.inf: (top + step, "∞"),
    }
    ticks |= {extras[error][0]: extras[error][1] for error in errors if error in extras}
    heights = [extras[e][0] if e is None or e in extras else math.log10(e) for e in errors]
    span = [min(ticks) - step / 2, max(ticks) + step]
    return heights, {"tickvals": list(ticks), "ticktext": list(ticks.values()), "range": span}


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
