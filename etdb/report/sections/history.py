"""The report's section on how latency changed across runs and builds."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from etdb.output.cells import Cells, rows_of
from etdb.report import charts
from etdb.report.colours import BLUE, GREEN, INK, ORANGE, RED, Mark, pale
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, VerdictBlock, section
from etdb.report.sections.columns import arranged
from etdb.results import Answer

_RUN, _STEP, _RECENT, _BUILD = "run", "lasting change", "unconfirmed change", "build changed"
_MARKS = {
    _RUN: Mark(BLUE, "circle"),
    _STEP: Mark(RED, "diamond"),
    _RECENT: Mark(ORANGE, "diamond-open"),
    _BUILD: Mark(GREEN, "square"),
}
_MAX_TICKS = 8
_FIRST_COLUMNS = ("series", "model", "run", "p50_.*", "change_pct", "change", "loaded_at")
_ABOUT_A_CHANGE = ["series", "model", "run", "method", "phase", "change", "loaded_at", "tags"]


def history(answer: Answer, own_run: str) -> Section:
    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        assert answer.with_kinds is not None
        chart = Chart(dict(_views(answer.with_kinds, own_run)), "Series")
        if chart.views or frame["change"].notna().any():
            yield VerdictBlock(frame.attrs["headline"], frame.attrs["lines"])
            yield chart
            changes = frame.dropna(subset="change").filter(_ABOUT_A_CHANGE)
            latest = frame.sort_values("loaded_at", ascending=False)
            yield arranged(TableBlock("Changes", changes, "history"), _FIRST_COLUMNS)
            yield arranged(TableBlock("Latest first", latest, "history"), _FIRST_COLUMNS)

    return section(
        "History",
        "The median time of each run, in the order of loading.",
        answer,
        blocks,
        if_empty="No series has two runs; load more, or name further builds with --history.",
    )


def _views(frame: pd.DataFrame, own_run: str) -> list[tuple[str, Figure]]:
    """Make a figure for each series of comparable times, those with the report's run first."""
    frame = frame.assign(name=frame["model"] + "@" + frame["run"].fillna("").astype(str))
    keys = [name for name in ("series", "_timed", "estimated", "logged") if name in frame]
    views = []
    for unit in ("ms", "cycles") if "p50_cycles" in frame else ("ms",):
        for _, rows in frame.dropna(subset=f"p50_{unit}").groupby(keys, dropna=False):
            if len(rows) > 1:
                is_own = own_run in set(rows["name"])
                views.append((is_own, _title(rows, unit), _figure(rows, unit, own_run)))
    return [(title, figure) for _, title, figure in sorted(views, key=lambda view: not view[0])]


def _title(rows: pd.DataFrame, unit: str) -> str:
    [first] = rows_of(rows.head(1))
    device = first.get("series")
    title: str = first["_timed"] if device is None else f"{first['_timed']} on {device}"
    title += ", estimated" * bool(first["estimated"])
    title += ", slowed by logging" * bool(first["logged"])
    return f"{title}, in cycles" if unit == "cycles" else title


def _kind(row: Cells) -> str:
    if row["change_pct"] is not None:
        return _STEP
    if row["unconfirmed_pct"] is not None:
        return _RECENT
    return _RUN if row["change"] is None else _BUILD


def _figure(rows: pd.DataFrame, unit: str, own_run: str) -> Figure:
    median = f"p50_{unit}"
    rows = rows.assign(position=range(1, len(rows) + 1))
    is_marked = rows[["change_pct", "unconfirmed_pct"]].notna().any(axis=1)
    weights = rows[median].mask(is_marked | (rows["name"] == own_run), float("inf"))
    shown = charts.downsample(rows, weights)
    kinds = [_kind(row) for row in rows_of(shown)]
    size = 8 if len(shown) < 200 else 4
    facts = [median, "workload", "change", "unconfirmed_pct", "loaded_at", "tags"]
    points = charts.markers(
        shown,
        "position",
        median,
        marker={
            "color": [_MARKS[kind].colour for kind in kinds],
            "symbol": [_MARKS[kind].shape for kind in kinds],
            "size": [12 if kind in (_STEP, _RECENT) else size for kind in kinds],
            "opacity": 1,
            "line": {"width": [2 * (kind == _RECENT) for kind in kinds]},
        },
        **charts.hovers(shown, "name", facts),
    )
    legend = {kind: mark for kind, mark in _MARKS.items() if kind in kinds}
    legend["10th to 90th percentile"] = Mark(pale(pale(BLUE)))
    traces = [charts.spread_band(shown, "position", unit), points]
    if not (own := rows[rows["name"] == own_run]).empty:
        traces.append(_ring(own, median))
        legend["this report's run"] = Mark(INK, "circle-open")
    return Figure(
        traces,
        _layout(rows, unit),
        legend,
        charts.left_out(len(shown), len(rows), "runs: the changes and the slowest of each stretch"),
        _where(rows),
        f"The median time of {len(rows):,} runs, from {charts.amount(rows[median].iloc[0], unit)} "
        f"in the first to {charts.amount(rows[median].iloc[-1], unit)} in the latest.",
    )


def _where(rows: pd.DataFrame) -> Cells:
    """Return what a series' rows share. One from runners' logs can span several methods."""
    keys = rows.filter(["series", "method", "phase"])
    [first] = rows_of(keys.head(1))
    return {name: value for name, value in first.items() if keys[name].nunique(dropna=False) == 1}


def _ring(row: pd.DataFrame, median: str) -> charts.Trace:
    return charts.markers(
        row,
        "position",
        median,
        marker={"color": INK, "symbol": "circle-open", "size": 20, "line": {"width": 2}},
    )


def _layout(rows: pd.DataFrame, unit: str) -> dict[str, Any]:
    ticks = rows.iloc[:: -(-len(rows) // _MAX_TICKS)]
    labels = ticks["run" if rows["model"].nunique() == 1 else "name"]
    runs = charts.axis(
        tickvals=charts.values(ticks, "position"),
        ticktext=[charts.text(label, 20) for label in labels],
        showgrid=False,
        zeroline=False,
    )
    # The axis follows the medians: a cold start in a run's p90 would flatten every step.
    low, high = (float(end) for end in rows[f"p50_{unit}"].agg(["min", "max"]))
    margin = max(high - low, high / 5) / 5
    heights = charts.axis(unit, range=[max(low - margin, 0), high + margin])
    steps = [
        {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
        | {"line": {"color": RED, "width": 1, "dash": "dot"}}
        for x in (rows["position"][rows["change_pct"].notna()] - 0.5).tolist()
    ]
    return charts.layout(280, xaxis=runs, yaxis=heights, shapes=steps)
