"""What ran when, within one iteration."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from etdb.present.report import charts
from etdb.present.report.colours import NO_BACKEND, Palette
from etdb.present.report.parts import Block, Figure, Section, Table, by_method, section
from etdb.results import Answer

_LANE_HEIGHT = 34
#: Text is what makes a bar slow to draw, so only the longest bars get any.
_MOST_LABELS = 150


def timeline(answer: Answer, palette: Palette) -> Section:
    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        yield by_method(frame, lambda rows: _slices(rows, palette))
        yield Table("Events", frame, "export --to perfetto")

    guide = (
        "The iteration nearest the median. Each row runs inside the one above it. Drag to zoom "
        "in, and double-click to zoom out."
    )
    return section("Timeline", guide, answer, blocks)


def _slices(rows: pd.DataFrame, palette: Palette) -> Figure | None:
    unit = "ms" if "start_ms" in rows else "cycles"
    length = f"duration_{unit}"
    drawable = rows.dropna(subset=[length])
    if drawable.empty:
        return None
    drawable = drawable.assign(left=_lefts(drawable, unit))
    shown = drawable.loc[drawable[length].nlargest(charts.MOST_POINTS).index].sort_index()
    is_placed = charts.values(shown, "is_placed")
    keys = [(depth, not ok) for depth, ok in zip(shown["depth"], is_placed, strict=True)]
    lanes = sorted(set(keys))
    backends = [backend or NO_BACKEND for backend in charts.values(shown, "backend")]
    labelled = set(shown[length].nlargest(_MOST_LABELS).index)
    facts = [length, f"start_{unit}", "backend", "module", "source", "instruction"]
    trace = charts.bars(
        charts.values(shown, length),
        list(map(palette, backends)),
        y=[lanes.index(key) for key in keys],
        base=charts.values(shown, "left"),
        width=0.92,
        text=[charts.text(name) if i in labelled else "" for i, name in shown["name"].items()],
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        **charts.hovers(shown, "name", facts),
    )
    trace["marker"]["line"] = {"color": "white", "width": 0.5 if len(shown) < 500 else 0}
    remarks = charts.left_out(len(shown), len(drawable), "events: the longest")
    if not all(is_placed):
        trace["marker"]["opacity"] = [1 if ok else 0.55 for ok in is_placed]
        remarks.append("Pale events have a length but no known start, and are laid end to end.")
    if others := len(rows) - len(drawable):
        remarks.append(f"Events that were timed in another unit are only in the table: {others:,}.")
    layout = charts.layout(
        _LANE_HEIGHT * len(lanes) + 76,
        barmode="overlay",
        uniformtext={"minsize": 11, "mode": "hide"},
        xaxis=charts.axis(f"{unit} into iteration {rows['iteration'].iloc[0]}"),
        yaxis={"visible": False, "fixedrange": True, "range": [len(lanes) - 0.5, -0.5]},
    )
    return Figure([trace], layout, {name: palette(name) for name in sorted(set(backends))}, remarks)


def _lefts(rows: pd.DataFrame, unit: str) -> list[float]:
    """Where each bar begins. Those with no start queue up from the start of what holds them."""
    lefts = []
    free: dict[int, float] = {}
    for row in charts.rows_of(rows):
        depth, left = row["depth"], row[f"start_{unit}"]
        if left is None:
            left = free.get(depth, 0.0)
            free[depth] = left + row[f"duration_{unit}"]
        free[depth + 1] = left
        lefts.append(left)
    return lefts
