"""The report's sections on the program's planned memory and file size."""

from collections.abc import Iterator, Mapping

import pandas as pd

from etdb.output.cells import rows_of
from etdb.report import charts
from etdb.report.colours import GREEN, GREY, INK, RED, SKY
from etdb.report.icicle import Leaf, icicle
from etdb.report.parts import FOLDED, Block, Chart, Figure, Section, by_method, section, tables
from etdb.results import Answer
from etdb.store.labels import SHARED

_WEIGHTS, _OTHER = "named weights", "other content"


def memory(answers: Mapping[str, Answer]) -> Section:
    """Chart the answers by instruction and arena, and list every answer as a table."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        yield by_method(frame, lambda rows: _live_bytes(rows, answers["arena"].frame))
        yield from tables("memory", answers)

    return section(
        "Memory",
        "The bytes of planned tensors that are live during each instruction. "
        "This is not all the RAM that the program needs: the section RAM adds that up.",
        answers["instruction"],
        blocks,
        if_empty="The program plans no memory.",
    )


def _live_bytes(rows: pd.DataFrame, arenas: pd.DataFrame | None) -> Figure:
    shown = charts.downsample(rows, rows["bytes"])
    steps = charts.values(shown, "instruction")
    facts = ["instruction", "module", "bytes"]
    peak = shown[shown["at_peak"].astype(bool)].head(1)
    live = charts.lines(
        steps,
        charts.values(shown, "bytes"),
        line={"shape": "hvh", "color": GREEN, "width": 1.5},
        fill="tozeroy",
        fillcolor=f"{GREEN}33",
        **charts.hovers(shown, "name", facts),
    )
    mark = charts.markers(
        peak,
        "instruction",
        "bytes",
        marker={"color": RED, "size": 11, "symbol": "diamond"},
        **charts.hovers(peak, "name", facts),
    )
    traces = [live, mark]
    legend = {"live": GREEN, f"peak, {charts.amount(rows['bytes'].max(), 'bytes')}": RED}
    if arenas is not None:
        planned = int(arenas.loc[arenas["method"] == rows["method"].iloc[0], "bytes"].sum())
        traces.append(charts.level(steps[0] - 0.5, steps[-1] + 0.5, planned))
        legend[f"arenas, {charts.amount(planned, 'bytes')}"] = INK
    return Figure(
        traces,
        charts.layout(
            280,
            xaxis=charts.counting_axis("instruction", steps[-1]),
            yaxis=charts.axis("bytes", rangemode="tozero"),
        ),
        legend,
        charts.left_out(len(shown), len(rows), "instructions: the fullest of each stretch"),
    )


def size(answers: Mapping[str, Answer]) -> Section:
    """Chart the answer by tensor, folded if there is such a one, and list every answer."""
    tensors = answers.get(f"{FOLDED}tensor", answers["tensor"])

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        colours = {_WEIGHTS: SKY, _OTHER: GREY}
        if figure := icicle("all files", _leaves(tensors), "bytes", colours.__getitem__):
            yield Chart({"all files": figure})
        yield from tables("size", answers)

    guide = "Every byte of the program's files, with each weight under the module that owns it."
    return section("Size", guide, tensors, blocks)


def _leaves(tensors: Answer) -> list[Leaf]:
    frame = tensors.with_kinds
    assert frame is not None
    details = charts.details(frame, ["shape", "shared_by"])
    leaves = []
    for row, lines in zip(rows_of(frame), details, strict=True):
        kind, is_shared = _WEIGHTS if row["_is_named"] else _OTHER, row["_kind"] == SHARED
        leaves.append(Leaf(row["module"], row["tensor"], row["bytes"], kind, lines, is_shared))
    return leaves
