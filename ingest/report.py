"""Telling the user what a load stored."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from etdb.ingest.identity import Model
from etdb.ingest.importers.etdump.patterns import find_patterns
from etdb.ingest.inputs import Input
from etdb.ingest.records.content import Content
from etdb.ingest.records.dump import Dump
from etdb.ingest.records.partition_log import PartitionLog
from etdb.ingest.records.program import Bundle, DataFile, Program
from etdb.ingest.records.recording import Snapshots
from etdb.ingest.records.vela import Estimate
from etdb.ingest.runs import StoredRun
from etdb.results import LoadedFile, LoadResult
from etdb.text.numbers import counted


def describe(
    model: Model,
    inputs: Sequence[Input],
    known: Collection[str],
    runs: Sequence[StoredRun],
    answers: tuple[str, ...],
) -> LoadResult:
    """`known` has the hashes of the files that the model held before."""
    files = tuple(
        LoadedFile(item.name, item.kind, _contents(item.content), item.span.sha256 not in known)
        for item in inputs
    )
    names = tuple(run.name for run in runs)
    return LoadResult(model.name, files, names, answers)


def _contents(content: Content) -> str:
    if isinstance(content, Dump):
        executions = sum(len(p.blocks) for p in find_patterns(content) if p.kind == "execute")
        logged = f", {counted(len(content.logged), 'logged value')}" if content.logged else ""
        return (
            f"{counted(executions, 'iteration')}, {counted(len(content.start), 'sample')}{logged}"
        )
    if isinstance(content, Snapshots):
        return f"the values of {counted(len(content.snapshots), 'iteration')}"
    if isinstance(content, Estimate):
        layers = counted(sum(len(partition.layers) for partition in content.partitions), "layer")
        return f"an estimate of {counted(len(content.partitions), 'partition')}, {layers}"
    if isinstance(content, PartitionLog):
        nodes = {rejection.node for rejection in content.rejections}
        return f"reasons for {counted(len(nodes), 'node')}" if nodes else "no node rejected"
    if isinstance(content, Bundle):
        return f"{counted(len(content.cases), 'test case')}, {_contents(content.program)}"
    if isinstance(content, DataFile):
        size = sum(entry.span.size for entry in content.entries)
        return f"{counted(len(content.entries), 'item')} of data, {counted(size, 'byte')}"
    if isinstance(content, Program):
        steps = [step for method in content.methods for step in method.instructions]
        counts = {
            "method": len(content.methods),
            "instruction": len(steps),
            "delegate": sum(step.kind == "delegate" for step in steps),
        }
        return ", ".join(counted(number, noun) for noun, number in counts.items())
    sizes: dict[str, int] = {}
    for export in content.exports:
        sizes[export.stage] = sizes.get(export.stage, 0) + len(export.graph.nodes)
    stages = [f"{counted(size, 'operator')} at {stage}" for stage, size in sizes.items()]
    return ", ".join(stages) or "no graph"
