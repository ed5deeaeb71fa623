"""Draw a few horizontal bars with their amounts written on them, in groups under headings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from etdb.report import charts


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
    labels: list[str] = []
    places, lengths, headings = [], [], []
    for heading, bars in groups.items():
        if not bars:
            continue
        headings.append(_heading(heading, len(labels)))
        labels.append("")
        longest = max(bar.length or 0 for bar in (every if share_scale else bars))
        for bar in bars:
            places.append(len(labels))
            labels.append(bar.label)
            lengths.append(bar.length / longest if bar.length else 0)
    trace = charts.bars(
        lengths,
        [bar.colour for bar in every],
        y=places,
        text=[charts.text(bar.amount) for bar in every],
        textposition="auto",
        textangle=0,
        constraintext="none",
        cliponaxis=False,
        hovertext=[charts.hover(bar.label, [bar.amount, *bar.facts]) for bar in every],
        hoverinfo="text",
    )
    layout = charts.bar_layout(labels, "", annotations=headings)
    layout["xaxis"] |= {"visible": False, "range": [0, 1]}
    return [trace], layout


def _heading(words: str, place: int) -> dict[str, Any]:
    return {
        "text": f"<b>{charts.text(words)}</b>",
        "x": 0,
        "y": place,
        "xanchor": "left",
        "yshift": -2,
        "showarrow": False,
    }
