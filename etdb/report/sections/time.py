"""The report's sections on time by module, and on its spread across iterations."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from etdb.output.cells import Cells, rows_of, time_unit
from etdb.report import charts
from etdb.report.colours import BLUE, INK, NO_BACKEND, RED, Palette
from etdb.report.icicle import Leaf, icicle
from etdb.report.parts import Block, Figure, Section, by_method, section, tables
from etdb.results import Answer

#: Beyond this ratio of slowest to fastest, a linear axis flattens the ordinary iterations.
_WIDEST_LINEAR = 10
#: Beyond this ratio of mean to median, the means do not describe a typical iteration.
_SKEWED = 1.25


def time_by_module(latency: Mapping[str, Answer], palette: Palette) -> Section:
    """Chart the answers by operator and method, and list every answer as a table."""

    def draw(rows: pd.DataFrame) -> Figure | None:
        method, unit = rows["method"].iloc[0], time_unit(rows, "mean")
        figure = icicle(method, _leaves(rows, unit), unit, palette)
        skew = _skew(_method_row(latency["method"], method), unit)
        return figure and replace(figure, notes=[*skew, *figure.notes])

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        yield by_method(frame, draw)
        yield from tables("latency", latency)

    guide = (
        "Width is mean time per iteration, from the method down to its operators. Click a box to "
        "zoom in, and the bar above to zoom out."
    )
    return section("Time by module", guide, latency["operator"], blocks)


def _leaves(rows: pd.DataFrame, unit: str) -> list[Leaf]:
    details = charts.details(rows, ["backend", f"p50_{unit}", "source"])
    return [
        Leaf(
            row["module"],
            row["operator"],
            row[f"mean_{unit}"] or 0,
            row["backend"] or NO_BACKEND,
            lines,
        )
        for row, lines in zip(rows_of(rows), details, strict=True)
    ]


def _method_row(methods: Answer, method: str) -> Cells:
    rows = [] if methods.frame is None else rows_of(methods.frame)
    return next((row for row in rows if row["method"] == method), {})


def _skew(whole: Cells, unit: str) -> list[str]:
    mean, median = whole.get(f"mean_{unit}"), whole.get(f"p50_{unit}")
    if not mean or not median or mean < _SKEWED * median:
        return []
    return [
        f"Slow iterations pull the mean up to {charts.amount(mean, unit)}, against a median of "
        f"{charts.amount(median, unit)}, so a wide box may have been slow only once. The findings "
        "and the tables' p50 columns give medians."
    ]


def spread(iterations: Answer, methods: Answer) -> Section:
    def draw(rows: pd.DataFrame) -> Figure | None:
        return (
            _spread(rows, _method_row(methods, rows["method"].iloc[0])) if len(rows) > 1 else None
        )

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        chart = by_method(frame, draw)
        if chart.views:
            unit = time_unit(frame, "p50")
            # An iteration has one time, which all of its statistics repeat.
            brief = frame[["iteration", "method", f"p50_{unit}", "outlier"]]
            brief = brief.rename(columns={f"p50_{unit}": f"time_{unit}"})
            yield chart
            yield from tables("latency", {"iteration": replace(iterations, frame=brief)})

    return section(
        "Iterations",
        "The time of each execution of the method, in order.",
        iterations,
        blocks,
        if_empty="One iteration has no spread; load an ETDump that holds several.",
    )


def _spread(rows: pd.DataFrame, whole: Cells) -> Figure:
    unit = time_unit(rows, "p50")
    rows = rows.sort_values("iteration")
    shown = charts.downsample(rows, rows[f"p50_{unit}"])
    numbers, times = charts.values(shown, "iteration"), charts.values(shown, f"p50_{unit}")
    outliers = charts.values(shown, "outlier")
    points = charts.markers(
        shown,
        "iteration",
        f"p50_{unit}",
        marker={
            "color": [RED if is_far else BLUE for is_far in outliers],
            "symbol": ["diamond" if is_far else "circle" for is_far in outliers],
            "size": 8 if len(shown) < 200 else 4,
            "line": {"width": 0},
        },
        hovertext=[
            charts.hover(f"iteration {number}", [charts.amount(time, unit)])
            for number, time in zip(numbers, times, strict=True)
        ],
        hoverinfo="text",
    )
    legend = {"iteration": BLUE} | ({"outlier": RED} if any(outliers) else {})
    traces = [points]
    if (median := whole.get(f"p50_{unit}")) is not None:
        traces.insert(0, charts.level(numbers[0], numbers[-1], median))
        legend[f"median, {charts.amount(median, unit)}"] = INK
    if 0 < _WIDEST_LINEAR * min(times) < max(times):
        heights = charts.axis(f"{unit}, log scale", type="log", tickvals=_round_numbers(times))
    else:
        heights = charts.axis(unit, rangemode="tozero")
    return Figure(
        traces,
        charts.layout(260, xaxis=charts.counting_axis("iteration", numbers[-1]), yaxis=heights),
        legend,
        charts.left_out(len(shown), len(rows), "iterations: the slowest of each stretch"),
    )


def _round_numbers(times: list[float]) -> list[float]:
    """Return ticks for a log axis, since Plotly's own would label 20 as 2."""
    powers = range(math.floor(math.log10(min(times))), math.ceil(math.log10(max(times))) + 1)
    steps = (1, 2, 5) if len(powers) < 6 else (1,)
    return [float(f"{step}e{power}") for power in powers for step in steps]
