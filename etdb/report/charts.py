"""Build Plotly traces and layouts, as plain dicts for plotly.js 2.27 and later."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from etdb.output.cells import column_values
from etdb.output.readable import MISSING, readable_columns
from etdb.output.terminal import visible
from etdb.report.colours import BLUE, INK, pale
from etdb.text.numbers import number

Trace = dict[str, Any]

#: A figure with more points than this is slow to draw, and no easier to read.
MAX_POINTS = 3000
MAX_BARS = 20

#: Plotly drops a hover label that is taller than its figure.
_MIN_HEIGHT = 170
_MAX_LABEL = 48
_MAX_HOVER = 90
_MAX_FACT = 130
#: A part of a path with the index after it, as in `layers.3`.
_INSTANCE = re.compile(r"\b\w{1,16}\.\d{1,4}\b")
# Plotly reads tags, entities, %{templates} and $formulas$ in any text.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"}
_SPECIAL = re.compile(f"[{''.join(_ENTITIES)}]")


def text(name: object, longest: int = _MAX_HOVER) -> str:
    """Escape a name for Plotly. A long one is shortened."""
    shown = visible(str(name))
    return _with_entities(shown if len(shown) <= longest else _shortened(shown, longest))


def _with_entities(shown: str) -> str:
    return _SPECIAL.sub(lambda found: _ENTITIES[found[0]], shown)


def _shortened(name: str, longest: int) -> str:
    """Keep a name's end, which is the most specific, and which block's instance it is in."""
    start = "…"
    instance = _INSTANCE.search(name)
    if instance and instance.start() <= len(name) - longest and len(instance[0]) < longest // 2:
        start = f"{'…' * (instance.start() > 0)}{instance[0]}…"
    return start + name[len(start) - longest :]


def amount(value: float, unit: str) -> str:
    return f"{number(value if unit == 'ms' else round(value))} {unit}"


def hover(title: object, facts: Iterable[str]) -> str:
    return "<br>".join([f"<b>{text(title)}</b>", *map(_hover_line, facts)])


def _hover_line(fact: str) -> str:
    """Escape a `name: value` line. A long one is cut in the middle, so that it keeps its name."""
    shown = visible(fact)
    if len(shown) > _MAX_FACT:
        shown = shown[: _MAX_FACT // 2] + "…" + shown[1 - _MAX_FACT // 2 :]
    return _with_entities(shown)


def details(frame: pd.DataFrame, names: Sequence[str]) -> list[list[str]]:
    """Return each row's `name: value` lines for the columns `names`, formatted as in tables."""
    columns = readable_columns(frame[[name for name in names if name in frame]])
    facts = []
    for column in columns:
        known = {cell: _fact(column.name, cell) for cell in set(column.cells) - {MISSING}}
        facts.append(map(known.get, column.cells))
    rows = zip(*facts, strict=True) if facts else [()] * len(frame)
    return [list(filter(None, row)) for row in rows]


def _fact(name: str, cell: str) -> str:
    is_size = name.endswith("bytes") and cell.removeprefix("-").isdecimal()
    return f"{name}: {int(cell):,}" if is_size else f"{name}: {cell}"


def hovers(frame: pd.DataFrame, title: str, names: Sequence[str]) -> Trace:
    """Return a trace's hover fields. They use no template, so that names stay plain text."""
    texts = list(map(hover, frame[title], details(frame, names)))
    return {"hovertext": texts, "hoverinfo": "text"}


def values(frame: pd.DataFrame, name: str) -> list[Any]:
    return column_values(frame[[name]])[0]


def axis(title: str | None = None, **others: Any) -> dict[str, Any]:
    plain = {"automargin": True, "gridcolor": "#eceff2", "zerolinecolor": "#b9c0c8"}
    titled = {"title": {"text": text(title), "standoff": 8}} if title else {}
    return plain | {"exponentformat": "none", "separatethousands": True} | titled | others


def counting_axis(title: str, last: int, **others: Any) -> dict[str, Any]:
    """Make an axis of whole numbers. With few of them, Plotly would add ticks at halves."""
    return axis(title, zeroline=False, showgrid=False, dtick=1 if last < 12 else None, **others)


def layout(height: int, **others: Any) -> dict[str, Any]:
    return {
        "height": max(height, _MIN_HEIGHT),
        "margin": {"l": 8, "r": 12, "t": 10, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "hoverlabel": {"align": "left", "bgcolor": "white", "font": {"color": INK}},
        "hovermode": "closest",
        "showlegend": False,
        **others,
    }


def lines(x: Sequence[Any], y: Sequence[Any], **others: Any) -> Trace:
    """Make a line trace. It has no hover label unless `others` gives one."""
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "hoverinfo": "skip"} | others


def markers(rows: pd.DataFrame, x: str, y: str, **others: Any) -> Trace:
    """Make a trace with a point for each row, at its columns `x` and `y`."""
    return lines(values(rows, x), values(rows, y), mode="markers", **others)


def spread_band(rows: pd.DataFrame, x: str, unit: str) -> Trace:
    """Shade from each row's 10th percentile to its 90th, along the column `x`."""
    places = values(rows, x)
    return lines(
        places + places[::-1],
        values(rows, f"p10_{unit}") + values(rows, f"p90_{unit}")[::-1],
        fill="toself",
        fillcolor=pale(pale(BLUE)),
        line={"width": 0},
    )


def level(first: float, last: float, height: float) -> Trace:
    """Make a dotted horizontal reference line."""
    return lines([first, last], [height, height], line={"color": INK, "width": 1, "dash": "dot"})


def bars(lengths: Sequence[float | None], colour: str | Sequence[str], **others: Any) -> Trace:
    """Make horizontal bars, positioned by index so that equal or numeric names stay in order."""
    trace = {"type": "bar", "orientation": "h", "x": lengths, "y": list(range(len(lengths)))}
    return trace | {"marker": {"color": colour}} | others


def bar_layout(labels: Sequence[object], title: str, **others: Any) -> dict[str, Any]:
    names = axis(
        tickvals=list(range(len(labels))),
        ticktext=[text(label, _MAX_LABEL) for label in labels],
        range=[len(labels) - 0.5, -0.5],
        ticklen=6,
        ticks="outside",
        tickcolor="white",
        showgrid=False,
        zeroline=False,
        fixedrange=True,
    )
    lengths = axis(title, fixedrange=True)
    margin = {"l": 8, "r": 12, "t": 4, "b": 8}
    gap = max(0.2, 1 - len(labels) / 4)  # A lone bar would fill the whole height.
    height = 56 + 22 * len(labels)
    return layout(height, xaxis=lengths, yaxis=names, margin=margin, bargap=gap, **others)


def downsample(frame: pd.DataFrame, weights: pd.Series[Any]) -> pd.DataFrame:
    """Downsample to `MAX_POINTS` rows, keeping the heaviest of each run of adjacent rows."""
    if len(frame) <= MAX_POINTS:
        return frame
    ranked = weights.reset_index(drop=True).astype(float).fillna(float("-inf"))
    stretches = ranked.index * MAX_POINTS // len(frame)
    return frame.iloc[ranked.groupby(stretches).idxmax().tolist()]


def left_out(shown: int, total: int, which: str) -> list[str]:
    """Return a note if a figure shows only some of its data."""
    return [f"Showing {shown:,} of {total:,} {which}."] if shown < total else []
