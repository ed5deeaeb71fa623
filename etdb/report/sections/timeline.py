"""The report's timeline of one iteration."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from etdb.output.cells import column_values, time_unit
from etdb.report import charts
from etdb.report.colours import NO_BACKEND, Palette, ink_on, pale
from etdb.report.parts import Block, Figure, Section, TableBlock, by_method, section
from etdb.report.sections.columns import arranged
from etdb.report.sections.time import has_medians
from etdb.results import Answer
from etdb.text.numbers import counted

_LANE_HEIGHT = 34
#: Text is what makes a bar slow to draw, so only the longest bars get any.
_MAX_LABELS = 150
_FIRST_COLUMNS = ("name", "duration_.*", "start_.*", "backend", "module", "source")
_MEANINGS = {"depth": "counts the events around one, whose durations include its own"}


def timeline(answer: Answer, methods: Answer, palette: Palette) -> Section:
    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        yield by_method(frame, lambda rows: _slices(rows, palette))
        length = f"duration_{time_unit(frame, 'start')}"
        # An event that is not placed has no start, which says as much.
        events = frame.drop(columns="is_placed").sort_values(length, ascending=False, kind="stable")
        table = TableBlock("Longest events", events, "export --to perfetto")
        yield arranged(table, _FIRST_COLUMNS, _MEANINGS)

    which = "iteration nearest the median" if has_medians(methods) else "only iteration"
    guide = f"The {which}, from start to end. An event is drawn below those that it runs in."
    # What is said of a method's median holds for the iteration that was chosen by it.
    warnings = tuple(dict.fromkeys([*methods.warnings, *answer.warnings]))
    return section("Timeline", guide, replace(answer, warnings=warnings), blocks)


def _slices(rows: pd.DataFrame, palette: Palette) -> Figure | None:
    unit = time_unit(rows, "start")
    length = f"duration_{unit}"
    drawable = rows.dropna(subset=[length])
    if not drawable[length].any():
        return None
    drawable = drawable.assign(
        left=_lefts(drawable, unit), backend=drawable["backend"].fillna(NO_BACKEND)
    )
    shown = drawable.loc[drawable[length].nlargest(charts.MAX_POINTS).index].sort_index()
    lanes = shown.groupby(["depth", ~shown["is_placed"].astype(bool)]).ngroup()
    notes = charts.left_out(len(shown), len(drawable), "events: the longest")
    if not shown["is_placed"].all():
        notes.append("Faint events have a length but no known start, and are laid end to end.")
    if others := len(rows) - len(drawable):
        notes.append(f"Events that were timed in another unit are only in the table: {others:,}.")
    count = lanes.nunique()
    layout = charts.layout(
        _LANE_HEIGHT * count + 76,
        barmode="overlay",
        uniformtext={"minsize": 11, "mode": "hide"},
        xaxis=charts.axis(f"{unit} into iteration {rows['iteration'].iloc[0]}"),
        yaxis={"visible": False, "fixedrange": True, "range": [count - 0.5, -0.5]},
    )
    legend = {backend: palette(backend) for backend in sorted(set(shown["backend"]))}
    trace = _bars(shown, unit, palette) | {"y": lanes.tolist()}
    description = (
        f"{counted(len(shown), 'event')} of iteration {rows['iteration'].iloc[0]}, in order of "
        f"time. The longest takes {charts.amount(shown[length].max(), unit)}."
    )
    return Figure([trace], layout, legend, notes, description=description)


def _bars(rows: pd.DataFrame, unit: str, palette: Palette) -> charts.Trace:
    lengths = rows[f"duration_{unit}"]
    colours = [
        palette(backend) if is_placed else pale(palette(backend))
        for backend, is_placed in zip(rows["backend"], rows["is_placed"], strict=True)
    ]
    # An outline would swallow a thin bar.
    outlines = [0.5 if is_wide else 0 for is_wide in lengths > lengths.max() / 200]
    labelled = set(lengths.nlargest(_MAX_LABELS).index)
    facts = [f"duration_{unit}", f"start_{unit}", "backend", "module", "source", "instruction"]
    return charts.bars(
        lengths.tolist(),
        colours,
        base=rows["left"].tolist(),
        width=0.92,
        marker={"color": colours, "line": {"color": "white", "width": outlines}},
        text=[charts.text(name) if row in labelled else "" for row, name in rows["name"].items()],
        textfont={"color": list(map(ink_on, colours))},
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        **charts.hovers(rows, "name", facts),
    )


def _lefts(rows: pd.DataFrame, unit: str) -> list[float]:
    """Return each bar's start. Events with no start are laid end to end inside their parent."""
    lefts = []
    free: dict[int, float] = {}
    columns = column_values(rows[["depth", f"start_{unit}", f"duration_{unit}"]])
    for depth, start, duration in zip(*columns, strict=True):
        left = start
        if start is None:
            left = free.get(depth, 0.0)
            free[depth] = left + duration
        free[depth + 1] = left
        lefts.append(left)
    return lefts
