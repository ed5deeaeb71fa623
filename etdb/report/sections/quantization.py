"""The report's section on quantization: the saved ranking and advice, or else the plain list."""

from collections.abc import Iterator

import pandas as pd

from etdb.report import charts
from etdb.report.colours import BLUE, ORANGE
from etdb.report.parts import (
    Block,
    Chart,
    CodeBlock,
    Figure,
    Section,
    TableBlock,
    VerdictBlock,
    by_method,
    section,
)
from etdb.results import Answer
from etdb.store.labels import TOP_LEVEL

_TITLE = "Quantization"
_COLOURS = {"activation": BLUE, "weight": ORANGE}


def quantization(listing: Answer, ranking: Answer, outputs: Answer, advice: Answer) -> Section:
    """Make the section. The last three answers are what `quantization --save` stored."""

    def listed(frame: pd.DataFrame) -> Iterator[Block]:
        if "headline" in frame.attrs:
            yield _verdict(frame)
        yield TableBlock("By quantizer", frame, "quantization --list")

    def ranked(frame: pd.DataFrame) -> Iterator[Block]:
        yield _verdict(frame)
        yield _chart(frame)
        yield TableBlock("By quantizer", frame, "quantization")
        if outputs.frame is not None:
            yield TableBlock("By output", outputs.frame, "quantization --by output")
        if advice.frame is not None:
            yield _verdict(advice.frame)
            yield TableBlock("Keep in float", advice.frame, "quantization --target")
            if code := advice.frame.attrs["code"]:
                yield CodeBlock(code)

    if ranking.frame is None:
        guide = (
            "Each quantized tensor. To see the harm that each does, run etdb quantization with "
            "real inputs and --save, and make the report again."
        )
        return section(_TITLE, guide, listing, listed)
    guide = "Each quantizer's estimated share of the outputs' squared error."
    return section(_TITLE, guide, ranking, ranked)


def _verdict(frame: pd.DataFrame) -> VerdictBlock:
    return VerdictBlock(frame.attrs["headline"], frame.attrs.get("lines", ()))


def _chart(frame: pd.DataFrame) -> Chart:
    return by_method(frame[frame["harm_pct"] > 0], _bars)


def _bars(rows: pd.DataFrame) -> Figure:
    shown = rows.head(charts.MAX_BARS)
    labels = shown["module"].mask(shown["module"].eq(TOP_LEVEL), shown["name"])
    facts = ["module", "kind", "harm_pct", "sqnr_db", "clipped_pct", "source"]
    bars = charts.bars(
        charts.values(shown, "harm_pct"),
        [_COLOURS[kind] for kind in shown["kind"]],
        **charts.hovers(shown, "name", facts),
    )
    return Figure(
        [bars],
        charts.bar_layout(list(labels), "share of the error (%)"),
        {kind: colour for kind, colour in _COLOURS.items() if kind in set(shown["kind"])},
        charts.left_out(len(shown), len(rows), "quantizers that do harm"),
    )
