"""The report's section on quantization: the saved ranking and advice, or else the plain list."""

from collections.abc import Iterator, Mapping

import pandas as pd

from etdb.queries.quantization.saved import KINDS
from etdb.report import charts
from etdb.report.colours import BLUE, ORANGE
from etdb.report.parts import (
    FOLDED,
    Block,
    Chart,
    CodeBlock,
    Figure,
    Section,
    TableBlock,
    VerdictBlock,
    by_method,
    section,
    tables,
)
from etdb.results import Answer
from etdb.text.numbers import whole_percent

_TITLE = "Quantization"
_COLOURS = dict(zip(KINDS, (ORANGE, BLUE), strict=True))
_MOST_BARS = 12


def quantization(answers: Mapping[str, Answer], advice: Answer) -> Section:
    """Chart the saved harm by module, and list every answer. Without it, list the quantizers."""

    def listed(frame: pd.DataFrame) -> Iterator[Block]:
        if "headline" in frame.attrs:
            yield _verdict(frame)
        yield TableBlock("By quantizer", frame, "quantization --list")

    def ranked(frame: pd.DataFrame) -> Iterator[Block]:
        yield _verdict(frame)
        yield _chart(answers)
        yield from tables("quantization", answers)
        if advice.frame is not None:
            yield _verdict(advice.frame)
            yield TableBlock("Keep in float", advice.frame, "quantization --target")
            if code := advice.frame.attrs["code"]:
                yield CodeBlock(code)

    quantizers = answers["quantizer"]
    if quantizers.frame is None or "harm_pct" not in quantizers.frame:
        guide = (
            "Each quantized tensor. To see the harm that each does, run etdb quantization with "
            "real inputs and --save, and make the report again."
        )
        return section(_TITLE, guide, quantizers, listed)
    guide = "Each layer's estimated share of the squared error that quantization adds to outputs."
    return section(_TITLE, guide, quantizers, ranked)


def _verdict(frame: pd.DataFrame) -> VerdictBlock:
    return VerdictBlock(frame.attrs["headline"], frame.attrs.get("lines", ()))


def _chart(answers: Mapping[str, Answer]) -> Chart:
    """Make a figure for each method, after a folded one if the model has repeated blocks."""
    views: dict[str, Figure] = {}
    for by, suffix in ((f"{FOLDED}module", ", folded"), ("module", "")):
        if by in answers and (frame := answers[by].frame) is not None:
            chart = by_method(frame[frame["harm_pct"] > 0], _bars)
            views |= {name + suffix: figure for name, figure in chart.views.items()}
    return Chart(views)


def _bars(rows: pd.DataFrame) -> Figure:
    shown = rows.head(_MOST_BARS)
    parts = {kind: f"{kind}_harm_pct" for kind in KINDS if shown[f"{kind}_harm_pct"].gt(0).any()}
    facts = ["harm_pct", *parts.values(), "instances", "sqnr_db", "clipped_pct", "source"]
    traces = [
        charts.bars(
            charts.values(shown, column), _COLOURS[kind], **charts.hovers(shown, "module", facts)
        )
        for kind, column in parts.items()
    ]
    rest = whole_percent(rows["harm_pct"].iloc[len(shown) :].sum())
    worst = shown.iloc[0]
    return Figure(
        traces,
        charts.bar_layout(list(shown["module"]), "share of the error (%)", barmode="stack"),
        {f"{kind}s": _COLOURS[kind] for kind in parts},
        charts.left_out(len(shown), len(rows), f"layers that do harm; the rest have {rest}"),
        description=(
            f"Bars of each layer's share of the error. The largest is that of {worst['module']}, "
            f"{whole_percent(worst['harm_pct'])}."
        ),
    )
