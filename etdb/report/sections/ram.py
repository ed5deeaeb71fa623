"""The report's section on all the RAM that a program needs, part by part."""

from collections.abc import Iterator
from textwrap import wrap

import pandas as pd

from etdb.findings.finding import rounded_bytes
from etdb.output.cells import Cells, rows_of
from etdb.report.colours import GREEN, GREY, PURPLE, SKY
from etdb.report.labelled_bars import LabelledBar, labelled_bars
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, VerdictBlock, section
from etdb.results import Answer
from etdb.store.ram import ESTIMATED, MEASURED, STATED, UNKNOWN
from etdb.text.numbers import percent

_COLOURS = {STATED: GREEN, ESTIMATED: SKY, MEASURED: PURPLE}
_MEANINGS = {STATED: "stated by the files", ESTIMATED: "estimated", MEASURED: "measured in a run"}
_HOVER_WIDTH = 44


def ram(answer: Answer) -> Section:
    """Chart and list the answer of `memory --by part`."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        yield VerdictBlock(frame.attrs["headline"], ())
        yield Chart({"all methods": _parts(frame)})
        yield TableBlock("By part", frame, "memory --by part")

    guide = (
        "The peak of loading the program and calling it. "
        "Code, stacks and the application's own data are not counted."
    )
    return section("RAM", guide, answer, blocks)


def _parts(frame: pd.DataFrame) -> Figure:
    # A measured peak that is within the estimate leaves a row of 0 bytes.
    parts = [row for row in rows_of(frame) if row["basis"] != MEASURED or row["bytes"]]
    measured = frame.attrs["measured_bytes"]
    groups = {"In all": [_estimate(parts), _peak(measured)], "By part": list(map(_part, parts))}
    drawn = {row["basis"] for row in parts} | ({MEASURED} if measured else set())
    legend = {_MEANINGS[basis]: colour for basis, colour in _COLOURS.items() if basis in drawn}
    return Figure(
        *labelled_bars(groups, share_scale=True),
        legend | {"stated and estimated together": GREY},
        description=f"Bars of the bytes in each part of the RAM. {frame.attrs['headline']}",
    )


def _estimate(parts: list[Cells]) -> LabelledBar:
    known = sum(row["bytes"] for row in parts if row["basis"] in (STATED, ESTIMATED))
    unknown = [f"without {row['part']}" for row in parts if row["basis"] == UNKNOWN]
    amount = f"{'at least' if unknown else 'about'} {rounded_bytes(known)}"
    return LabelledBar("estimate", known, amount, GREY, [f"{known:,} bytes", *unknown])


def _peak(measured: int | None) -> LabelledBar:
    if measured is None:
        return LabelledBar("measured peak", None, "not measured", PURPLE, ["etdb run measures it"])
    return LabelledBar(
        "measured peak", measured, rounded_bytes(measured), PURPLE, [f"{measured:,} bytes"]
    )


def _part(row: Cells) -> LabelledBar:
    reason = wrap(row["reason"], _HOVER_WIDTH)
    if row["bytes"] is None:
        return LabelledBar(row["part"], None, UNKNOWN, GREY, reason)
    facts = [f"{row['bytes']:,} bytes, {percent(row['share_pct'])} of the total", *reason]
    amount = f"{rounded_bytes(row['bytes'])}, {row['basis']}"
    return LabelledBar(row["part"], row["bytes"], amount, _COLOURS[row["basis"]], facts)
