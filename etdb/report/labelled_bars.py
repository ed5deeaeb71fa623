"""Draw a few horizontal bars with their amounts written after them, in groups under headings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from etdb.report import charts

#: The part of a phone's chart that a letter takes, and the most that is kept free for an amount.
_LETTER, _MOST_ROOM = 0.022, 0.6


class LabelledBar(NamedTuple):
    label: str
    #: None draws no bar, only the words in `amount`.
    length: float | None
    amount: str
    colour: str
    #: The further lines of its hover label.
    facts: Sequence[str] = ()


def labelled_bars(
    groups: Mapping[str, Sequence[LabelledBar]], *, share_scale: bool = False
) -> tuple[list[charts.Trace], dict[str, Any]]:
    """Return a figure's data and layout. Each group has its own scale, unless `share_scale`."""
    every = [bar for bars in groups.values() for bar in bars]
    places, lengths, texts = [], [], []
    row, width = 0, 1.0
    for heading, bars in groups.items():
        texts.append(_text(f"<b>{charts.text(heading)}</b>", 0, row, yshift=-2))
        longest = max(bar.length or 0 for bar in (every if share_scale else bars))
        for place, bar in enumerate(bars, row + 1):
            length = bar.length / longest if bar.length and longest else 0
            places.append(place)
            lengths.append(length)
            # Plotly leaves out a bar's own text if the bar is too short to see.
            texts.append(_text(charts.text(bar.amount), length, place, xshift=3 * bool(length)))
            width = max(width, length / (1 - min(_LETTER * (len(bar.amount) + 1), _MOST_ROOM)))
        row += len(bars) + 1
    trace = charts.bars(
        lengths,
        [bar.colour for bar in every],
        y=places,
        hovertext=[charts.hover(bar.label, [bar.amount, *bar.facts]) for bar in every],
        hoverinfo="text",
    )
    layout = charts.bar_layout([bar.label for bar in every], "", annotations=texts)
    layout["xaxis"] |= {"visible": False, "range": [0, width]}
    layout["yaxis"] |= {"tickvals": places, "range": [row - 0.5, -0.5]}
    return [trace], layout | {"height": 16 + 24 * row, "bargap": 0.3}


def _text(text: str, x: float, y: int, **others: Any) -> dict[str, Any]:
    return {"text": text, "x": x, "y": y, "xanchor": "left", "showarrow": False, **others}
