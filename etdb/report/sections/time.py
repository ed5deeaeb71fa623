"""The report's sections on time by module, and on its spread across iterations."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from etdb.output.cells import Cells, column_values, rows_of, time_unit
from etdb.output.readable import MISSING, readable_columns
from etdb.output.times import times_for_people
from etdb.output.wide_table import wide_table
from etdb.report import charts
from etdb.report.colours import BLUE, INK, NO_BACKEND, RED, Mark, Palette
from etdb.report.icicle import Leaf, icicle
from etdb.report.parts import (
    FOLDED,
    Block,
    Chart,
    Figure,
    Section,
    TableBlock,
    TimedKey,
    by_method,
    rows_timed,
    section,
    tables,
    timed_keys,
    timed_label,
)
from etdb.report.sections.columns import arranged
from etdb.results import Answer

#: Beyond this ratio of slowest to fastest, a linear axis flattens the ordinary iterations.
_WIDEST_LINEAR = 10
_FIRST_COLUMNS = (
    "(own_)?(p50|time)_(ms|cycles)",
    "(own_|typical_)?share_pct",
    "total_.*",
    "instances|module|backend|source|code",
)
_MEANINGS = {
    "p50_.*": "is the median",
    "typical_share_pct": "is its share of the method's median",
    "own_(p50|time)_.*": "leaves out the module's submodules, as does its share",
    "total_.*": "includes them, and the unattributed time of delegates inside it",
}


def time_by_module(
    latency: Mapping[str, Answer], unattributed: Answer, folded: Answer | None, palette: Palette
) -> Section:
    """Chart the answers by operator and method, and list every answer as a table.

    The `folded` operators, if there are any, are drawn first.
    """

    merged = folded.frame if folded else None

    def draw(rows: pd.DataFrame, merged: pd.DataFrame | None = None) -> Figure | None:
        key, unit = timed_keys(rows)[0], time_unit(rows, "p50")
        whole = _method_row(latency["method"], key).get(f"p50_{unit}")
        leaves = _leaves(rows if merged is None else rows_timed(merged, key), unit)
        if merged is None and unattributed.frame is not None:
            placed = _leaves(rows_timed(unattributed.frame, key), unit)
            names = {leaf.name for leaf in placed}
            leaves = [leaf for leaf in leaves if leaf.name not in names] + placed
        remarks = _remarks(rows, sum(leaf.amount for leaf in leaves), whole, unit)
        modules = _own_and_total(latency[f"{FOLDED * (merged is not None)}module"], key, unit)
        figure = icicle(timed_label(key), leaves, unit, palette, whole, modules)
        return figure and replace(figure, notes=[*remarks, *figure.notes])

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        chart = by_method(frame, draw)
        if merged is not None:
            unfolded = {f"{label}, each instance": own for label, own in chart.views.items()}
            chart = Chart({**by_method(frame, lambda rows: draw(rows, merged)).views, **unfolded})
        yield chart
        yield from map(_times_table, tables("latency", latency))

    time = "median time" if has_medians(latency["method"]) else "time"
    guide = (
        f"An operator's width is its {time}. A module's is its total: the sum of the boxes in it, "
        "submodules included."
    )
    guide += " A * stands for all the instances of a repeated block." * (merged is not None)
    return section("Time by module", guide, latency["operator"], blocks)


def _times_table(table: TableBlock) -> TableBlock:
    """Lead with what a row is and its time. Beside a total, say that the share is of own time."""
    frame = wide_table(table.frame)
    if frame.columns.str.startswith("total_").any():
        shares = dict.fromkeys(("typical_share_pct", "share_pct"), "own_share_pct")
        frame = frame.rename(columns=shares)
    return arranged(replace(table, frame=frame), [*frame.columns[:1], *_FIRST_COLUMNS], _MEANINGS)


def _own_and_total(modules: Answer, key: TimedKey, unit: str) -> dict[str, list[str]]:
    """Return each module's two times as the table has them, for the label of its box."""
    if modules.frame is None:
        return {}
    rows = times_for_people(rows_timed(modules.frame, key))
    times = readable_columns(rows.filter(regex=f"^(own|total)_(p50|time)_{unit}$"))
    return {
        module: [
            f"{time.name.partition('_')[0]} time: {time.cells[row]} {unit}"
            for time in times
            if time.cells[row] != MISSING
        ]
        for row, module in enumerate(rows["module"].tolist())
    }


def has_medians(methods: Answer) -> bool:
    """Return whether any method ran more than once."""
    return methods.frame is not None and bool(methods.frame["count"].gt(1).any())


def _leaves(rows: pd.DataFrame, unit: str) -> list[Leaf]:
    details = charts.details(rows, ["backend", "source"])
    columns = column_values(rows[["module", "operator", f"p50_{unit}", "backend"]])
    return [
        Leaf(module, operator, time or 0, backend or NO_BACKEND, lines)
        for module, operator, time, backend, lines in zip(*columns, details, strict=True)
    ]


def _remarks(rows: pd.DataFrame, drawn: float, whole: float | None, unit: str) -> Iterator[str]:
    """Say what the chart leaves out, and how far it is from the method's own time."""
    if below := int((rows[f"p50_{unit}"].eq(0) & rows[f"resolution_{unit}"].notna()).sum()):
        yield f"Operators below the timer's resolution have no box: {below:,} of them."
    if whole and charts.amount(drawn, unit) != charts.amount(whole, unit):
        yield (
            f"Medians do not add up exactly: these come to {charts.amount(drawn, unit)}, "
            f"and the method's is {charts.amount(whole, unit)}. Shares are of the method's. "
            "A module's total in the table and in the graph can differ from its box likewise."
        )


def _method_row(methods: Answer, key: TimedKey) -> Cells:
    rows = [] if methods.frame is None else rows_of(rows_timed(methods.frame, key))
    return rows[0] if rows else {}


def spread(iterations: Answer, methods: Answer) -> Section:
    def draw(rows: pd.DataFrame) -> Figure | None:
        return _spread(rows, _method_row(methods, timed_keys(rows)[0])) if len(rows) > 1 else None

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        chart = by_method(frame, draw)
        if chart.views:
            unit = time_unit(frame, "p50")
            # An iteration has one time, which all of its statistics repeat.
            of_llm = ["tokens", "position", "is_warmup", "phase"]
            brief = frame.filter(["iteration", "method", f"p50_{unit}", "outlier", *of_llm])
            brief = brief.rename(columns={f"p50_{unit}": f"time_{unit}"})
            yield chart
            (table,) = tables("latency", {"iteration": replace(iterations, frame=brief)})
            yield arranged(replace(table, title="Slowest first"), ("iteration", "time_.*"))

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
    legend = {"iteration": Mark(BLUE, "circle")}
    if any(outliers):
        legend["outlier"] = Mark(RED, "diamond")
    traces = [points]
    if (median := whole.get(f"p50_{unit}")) is not None:
        traces.insert(0, charts.level(numbers[0], numbers[-1], median))
        legend[f"median, {charts.amount(median, unit)}"] = Mark(INK, "dot")
    if 0 < _WIDEST_LINEAR * min(times) < max(times):
        heights = charts.axis(f"{unit}, log scale", type="log", tickvals=_round_numbers(times))
    else:
        heights = charts.axis(unit, rangemode="tozero")
    title = f"iteration, in {whole['phase']}" if whole.get("phase") else "iteration"
    return Figure(
        traces,
        charts.layout(260, xaxis=charts.counting_axis(title, numbers[-1]), yaxis=heights),
        legend,
        charts.left_out(len(shown), len(rows), "iterations: the slowest of each stretch"),
        description=f"The time of {len(rows):,} iterations, in order: from "
        f"{charts.amount(rows[f'p50_{unit}'].min(), unit)} to {charts.amount(max(times), unit)}.",
    )


def _round_numbers(times: list[float]) -> list[float]:
    """Return ticks for a log axis, since Plotly's own would label 20 as 2."""
    powers = range(math.floor(math.log10(min(times))), math.ceil(math.log10(max(times))) + 1)
    steps = (1, 2, 5) if len(powers) < 6 else (1,)
    return [float(f"{step}e{power}") for power in powers for step in steps]
