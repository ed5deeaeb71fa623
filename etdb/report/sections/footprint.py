"""The report's sections on the program's planned memory and file size."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from etdb.output.cells import Cells, rows_of
from etdb.queries.memory.answer import with_tensor_names
from etdb.report import charts
from etdb.report.colours import GREEN, GREY, INK, RED, SKY, Mark
from etdb.report.icicle import Leaf, icicle
from etdb.report.parts import (
    FOLDED,
    Block,
    Chart,
    Figure,
    Section,
    TableBlock,
    VerdictBlock,
    by_method,
    section,
    tables,
)
from etdb.report.sections.columns import arranged
from etdb.results import Answer
from etdb.store.labels import SHARED
from etdb.text.numbers import counted

_WEIGHTS, _OTHER = "named weights", "other content"
_TENSOR_COLUMNS = (
    *("name", "bytes", "share_pct", "module", "shape", "dtype", "at_peak"),
    *(".*_instruction", "kind"),
)
_MEMORY_MEANINGS = {
    "first_instruction": "to last_instruction is when the tensor is alive",
    "gap_bytes": "is what alignment and fragmentation add to the arena's peak",
    "peak_at": "is an instruction",
}


def memory(answers: Mapping[str, Answer]) -> Section:
    """Chart the answers by instruction and arena, and list what is alive at the peak."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        tensors = answers["tensor"].frame
        assert tensors is not None
        tensors = with_tensor_names(tensors)
        alive = tensors[tensors["at_peak"].astype(bool)]
        peaks = frame[frame["at_peak"].astype(bool)].drop_duplicates("method")
        peaks = peaks.sort_values("bytes", ascending=False, kind="stable")
        if lines := [_peak_line(peak, alive) for peak in rows_of(peaks)]:
            yield VerdictBlock(lines[0], lines[1:])
        views = by_method(frame, lambda rows: _live_bytes(rows, answers["arena"].frame)).views
        yield Chart({method: views[method] for method in peaks["method"]})
        yield from _memory_tables(
            {**answers, "tensor": replace(answers["tensor"], frame=tensors)}, alive
        )

    return section(
        "Memory",
        "The bytes of planned tensors that are live during each instruction. "
        "This is not all the RAM that the program needs: the section RAM adds that up.",
        answers["instruction"],
        blocks,
        if_empty="The program plans no memory.",
    )


def _peak_line(peak: Cells, alive: pd.DataFrame) -> str:
    count = counted(int(alive["method"].eq(peak["method"]).sum()), "tensor")
    place = peak["name"] + (f" in {peak['module']}" if peak["module"] else "")
    return (
        f"{peak['method']} peaks at {charts.amount(peak['bytes'], 'bytes')} in {count}, during "
        f"instruction {peak['instruction']}: {place}"
    )


def _memory_tables(answers: Mapping[str, Answer], alive: pd.DataFrame) -> Iterator[TableBlock]:
    """Yield the tables about the peak, and then those about the whole plan."""
    shares = 100 * alive["bytes"] / alive.groupby("method")["bytes"].transform("sum")
    at_peak = alive.assign(share_pct=shares.astype(float)).drop(columns="at_peak")
    found = [TableBlock("Alive at the peak", at_peak, "memory --by tensor")]
    for by in sorted(answers, key=lambda by: not by.endswith("module")):
        for table in tables("memory", {by: answers[by]}):
            found.append(replace(table, title=f"Peak by {by}") if by.endswith("module") else table)
    for table in found:
        first = _TENSOR_COLUMNS if "tensor" in table.frame else table.frame.columns[:1]
        yield arranged(table, list(first), _MEMORY_MEANINGS)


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
    most = charts.amount(rows["bytes"].max(), "bytes")
    legend = {"live": Mark(GREEN, "line"), f"peak, {most}": Mark(RED, "diamond")}
    if arenas is not None:
        planned = int(arenas.loc[arenas["method"] == rows["method"].iloc[0], "bytes"].sum())
        traces.append(charts.level(steps[0] - 0.5, steps[-1] + 0.5, planned))
        legend[f"arenas to allocate, {charts.amount(planned, 'bytes')}"] = Mark(INK, "dot")
    return Figure(
        traces,
        charts.layout(
            280,
            xaxis=charts.counting_axis("instruction", steps[-1]),
            yaxis=charts.axis("bytes", rangemode="tozero"),
        ),
        legend,
        charts.left_out(len(shown), len(rows), "instructions: the fullest of each stretch"),
        description=f"The live bytes at each instruction, which peak at {most}.",
    )


def size(answers: Mapping[str, Answer]) -> Section:
    """Chart the answer by tensor, folded if there is such a one, and list every answer."""
    tensors = answers.get(f"{FOLDED}tensor", answers["tensor"])

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        colours = {_WEIGHTS: SKY, _OTHER: GREY}
        if figure := icicle("all files", _leaves(tensors), "bytes", colours.__getitem__):
            yield Chart({"all files": figure})
        # The tables by module are those that the chart shows.
        groupings = sorted(answers, key=lambda by: not by.endswith("module"))
        yield from tables("size", {by: answers[by] for by in groupings})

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
