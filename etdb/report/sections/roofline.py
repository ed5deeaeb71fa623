"""The report's section on each layer's work, and the rate that it reached against the roofs."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from etdb.output.cells import Cells, rows_of
from etdb.queries.roofline.headline import FAR_BELOW, scaled
from etdb.queries.roofline.roofs import ARITHMETIC, MEMORY
from etdb.report import charts
from etdb.report.colours import BLUE, GREEN, GREY, INK, RED, SKY, Mark
from etdb.report.labelled_bars import LabelledBar, labelled_bars
from etdb.report.parts import (
    FOLDED,
    Block,
    Chart,
    Figure,
    Section,
    VerdictBlock,
    by_method,
    section,
    tables,
)
from etdb.results import Answer
from etdb.store.rows import grouped
from etdb.store.schema.work import ONE_PASS, UPPER_BOUND
from etdb.text.numbers import counted, number, quantity, whole_percent


class _Units(NamedTuple):
    #: The columns of the two rates.
    flop_rate: str
    byte_rate: str
    #: Their units, in words.
    flops: str
    bytes: str


_UNITS = {
    "ms": _Units("gflops_per_s", "gb_per_s", "GFLOP/s", "GB/s"),
    "cycles": _Units("flops_per_cycle", "bytes_per_cycle", "FLOPs a cycle", "bytes a cycle"),
}
_SLOW, _ESTIMATED, _UNJUDGED = f"under {FAR_BELOW:.0%} of its roof", "estimated", "not judged"
_MARKS = {
    f"bound by {ARITHMETIC}": Mark(BLUE, "circle"),
    f"bound by {MEMORY}": Mark(GREEN, "square"),
    _SLOW: Mark(RED, "triangle-down"),
    _UNJUDGED: Mark(GREY, "circle"),
    _ESTIMATED: Mark(GREY, "circle-open"),
}
_ROOF = "this run's best rate"
_ROOFS = " The roofs are not the device's peaks, which the files do not state."
#: The room around the points, in powers of ten.
_MARGIN = 0.35
_MOST_BARS = 10
_LIMITS = {UPPER_BOUND: "at most ", ONE_PASS: "about "}
_LEADING = (
    *("module", "method", "p50_ms", "p50_cycles", "typical_share_pct", "bound", "roof_pct"),
    *("gflops_per_s", "gb_per_s", "flops_per_cycle", "bytes_per_cycle", "flops_per_byte"),
)


def roofline(answers: Mapping[str, Answer]) -> Section:
    """Chart the answer by module, folded if there is such a one, and list every answer."""
    answer = answers.get(f"{FOLDED}module", answers["module"])

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        chart = by_method(frame, lambda rows: _rates(rows, frame.attrs["roofs"]) or _work(rows))
        said = grouped((_subject(line, chart), line) for line in frame.attrs["lines"])
        yield _verdict(frame.attrs["headline"], said.get(None, []))
        yield Chart(
            {
                name: replace(figure, notes=[*said.get(name, ()), *figure.notes])
                for name, figure in chart.views.items()
            }
        )
        for table in tables("roofline", answers):
            yield replace(table, frame=_for_reading(table.frame))

    guide = (
        "Each layer's arithmetic, and the rate at which it ran. One near a roof needs less work; "
        "one far below needs a better kernel."
    )
    return section("Roofline", guide, answer, blocks)


def _subject(line: str, chart: Chart) -> str | None:
    """Return the figure that a sentence is about, if there are several to choose from."""
    names = [name for name in chart.views if line.startswith((f"{name} ", f"{name},"))]
    return max(names, key=len) if names and len(chart.views) > 1 else None


def _verdict(headline: str, lines: Sequence[str]) -> VerdictBlock:
    """Move the shares of time, which make the headline long, to a line under it."""
    verdict, *shares = re.split(r": (?=(?:over )?[\d.]+% of its time)", headline, maxsplit=1)
    return VerdictBlock(verdict + ":" * bool(shares), [*shares, *lines])


def _for_reading(frame: pd.DataFrame) -> pd.DataFrame:
    """Put the time and the verdict first, and drop the caveats that hold for no row."""
    unused = [name for name in ("unknown_operators", "has_estimates") if not frame[name].any()]
    leading = [name for name in _LEADING if name in frame]
    return frame[[*leading, *frame.columns.drop([*leading, *unused])]]


def _rates(rows: pd.DataFrame, roofs: Sequence[Cells]) -> Figure | None:
    """Plot the layers' rates against their intensity. None if no layer has both."""
    rated = {
        unit: rows.dropna(subset=[units.flop_rate, "flops_per_byte"])
        for unit, units in _UNITS.items()
        if units.flop_rate in rows
    }
    unit = max(rated, key=lambda unit: len(rated[unit]))
    units, shown = _UNITS[unit], rated[unit].head(charts.MAX_POINTS)
    if shown.empty:
        return None
    used = " ".join(shown["precision"].dropna())
    own = [roof for roof in roofs if roof["unit"] == unit and (roof["precision"] or "") in used]
    flat = [roof for roof in own if roof["bound"] == ARITHMETIC]
    ridges = [roof["rate"] / other for roof in flat for other in _rates_meeting(roof, own)]
    x_range = _log_range([*shown["flops_per_byte"], *ridges])
    heights = [roof["rate"] for roof in flat]
    heights = heights or [roof["rate"] * shown["flops_per_byte"].max() for roof in own]
    y_range = _log_range([*shown[units.flop_rate], *heights])
    lines = [line for roof in own if (line := _roof_line(roof, own, units, x_range, y_range))]

    kinds = pd.Series(list(map(_kind, rows_of(shown))), shown.index)
    marks = {kind: mark for kind, mark in _MARKS.items() if kinds.eq(kind).any()}
    points = [_points(shown[kinds == kind], unit, mark) for kind, mark in marks.items()]
    slowest = rows_of(shown.head(1))[0]
    layout = charts.layout(
        400,
        xaxis=_log_axis("FLOPs for each byte moved", x_range),
        yaxis=_log_axis(units.flops, y_range),
        annotations=[*(label for _, label in lines), _name(slowest, units, x_range)],
    )
    return Figure(
        [*(trace for trace, _ in lines), *points],
        layout,
        marks | ({_ROOF: Mark(INK, "dash")} if lines else {}),
        [
            "A larger mark takes more of the time." + _ROOFS * bool(lines),
            *_not_drawn(rows.drop(shown.index)),
        ],
        description=(
            f"{units.flops} against FLOPs for each byte, on logarithmic axes, for "
            f"{counted(len(shown), 'layer')}. The slowest is {slowest['module']}, at "
            f"{quantity(slowest[units.flop_rate], units.flops)}."
        ),
    )


def _kind(row: Cells) -> str:
    if row["has_estimates"]:
        return _ESTIMATED
    if row["roof_pct"] is None:
        return _UNJUDGED
    return _SLOW if row["roof_pct"] < 100 * FAR_BELOW else f"bound by {row['bound']}"


def _points(rows: pd.DataFrame, unit: str, mark: Mark) -> charts.Trace:
    units = _UNITS[unit]
    shares = rows["typical_share_pct"].fillna(0).clip(upper=100)
    facts = [f"p50_{unit}", "typical_share_pct", *units[:2], "flops_per_byte", "bound", "roof_pct"]
    marker = {
        "color": mark.colour,
        "symbol": mark.shape,
        "size": [round(8 + 2.6 * math.sqrt(share), 1) for share in shares],
        "opacity": 0.8,
        "line": {"color": "white", "width": 1},
    }
    hovers = charts.hovers(rows, "module", [*facts, "precision"])
    return charts.markers(rows, "flops_per_byte", units.flop_rate, marker=marker, **hovers)


def _log_range(amounts: Sequence[float]) -> tuple[float, float]:
    return math.log10(min(amounts)) - _MARGIN, math.log10(max(amounts)) + _MARGIN


def _log_axis(title: str, bounds: tuple[float, float]) -> dict[str, Any]:
    """Make an axis with ticks at powers of ten, and at 2 and 5 times those if they are few."""
    low, high = bounds
    steps = (1, 2, 5) if high - low < 2.2 else (1,)
    ticks = [s * 10.0**power for power in range(math.floor(low), math.ceil(high)) for s in steps]
    labels = [number(tick, 1) for tick in ticks]
    return charts.axis(title, type="log", range=list(bounds), tickvals=ticks, ticktext=labels)


def _rates_meeting(roof: Cells, roofs: Sequence[Cells]) -> list[float]:
    """Return the rates of the same compute unit's roofs of the other kind."""
    return [
        each["rate"]
        for each in roofs
        if each["bound"] != roof["bound"] and each["compute_unit"] == roof["compute_unit"]
    ]


def _roof_line(
    roof: Cells,
    roofs: Sequence[Cells],
    units: _Units,
    x_range: tuple[float, float],
    y_range: tuple[float, float],
) -> tuple[charts.Trace, dict[str, Any]] | None:
    """Return a roof's line, up to where it meets the other kind, and its label.

    None if it lies outside the figure. All positions here are powers of ten.
    """
    rate, (left, right) = math.log10(roof["rate"]), x_range
    meeting = list(map(math.log10, _rates_meeting(roof, roofs)))
    if roof["bound"] == ARITHMETIC:
        ends = [(rate - meeting[0] if meeting else left, rate), (right, rate)]
        words = f"{quantity(roof['rate'], units.flops)} in {roof['precision']}"
        # The fastest layer's mark is on this line, and the label must clear it.
        place = {"x": right, "y": rate, "xanchor": "right", "yanchor": "bottom", "yshift": 10}
    else:
        left = max(left, y_range[0] - rate)
        right = min(right, max(meeting, default=y_range[1]) - rate)
        if left >= right:
            return None
        ends = [(left, left + rate), (right, right + rate)]
        words = quantity(roof["rate"], units.bytes)
        middle = (left + right) / 2
        place = {"x": middle, "y": middle + rate, "xanchor": "right", "yanchor": "bottom"}
    words += f" on {roof['compute_unit']}" if roof["compute_unit"] else ""
    line = charts.lines(
        [10**x for x, _ in ends],
        [10**y for _, y in ends],
        line={"color": INK, "width": 1, "dash": "dash"},
    )
    return line, {"text": charts.text(words), "showarrow": False, **place}


def _name(row: Cells, units: _Units, x_range: tuple[float, float]) -> dict[str, Any]:
    """Write a layer's name under its point, running towards the middle of the figure."""
    x = math.log10(row["flops_per_byte"])
    return {
        "text": charts.text(row["module"], 34),
        "x": x,
        "y": math.log10(row[units.flop_rate]),
        "xanchor": "left" if x < sum(x_range) / 2 else "right",
        "yanchor": "top",
        "yshift": -10,
        "showarrow": False,
    }


def _not_drawn(rows: pd.DataFrame) -> list[str]:
    timed = rows[rows["typical_share_pct"] > 0]
    if timed.empty:
        return []
    return [
        f"Not drawn: {counted(len(timed), 'layer')} with no convolution, matrix product or "
        f"attention, or with no rate, in {whole_percent(timed['typical_share_pct'].sum())} of "
        "the time. The table has them."
    ]


def _work(rows: pd.DataFrame) -> Figure | None:
    """Chart the FLOPs, which the graph gives without a run."""
    working = rows[rows["flops"].fillna(0) > 0].sort_values("flops", ascending=False, kind="stable")
    shown = working.head(_MOST_BARS)
    details = charts.details(shown, ["precision", "bytes", "flops_per_byte", "note"])
    bars = [
        LabelledBar(row["module"], row["flops"], _flops(row), SKY, facts)
        for row, facts in zip(rows_of(shown), details, strict=True)
    ]
    if not bars:
        return None
    return Figure(
        *labelled_bars({"Work in one call": bars}),
        notes=[
            "No layer has a rate, so this shows only their work.",
            *charts.left_out(len(bars), len(working), "layers with FLOPs: the largest"),
        ],
        description=f"Bars of FLOPs by layer. {bars[0].label} has the most, {bars[0].amount}.",
    )


def _flops(row: Cells) -> str:
    limit = "at least " if row["unknown_operators"] else _LIMITS.get(row["basis"], "")
    return limit + scaled(row["flops"], "FLOP")
