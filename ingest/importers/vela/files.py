"""Recognise Vela's files, and gather those of one load into an estimate."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from etdb.errors import InputError
from etdb.ingest.backends.arm.tosa_reader import read_tosa
from etdb.ingest.decoding.span import Span, named
from etdb.ingest.importers.vela import origins
from etdb.ingest.importers.vela.tables import LAYERS, SUMMARY, csv_kind, read_layers, read_summary
from etdb.ingest.records.vela import Estimate, Partition
from etdb.notes import note, warn
from etdb.store.rows import grouped
from etdb.text.decoding import decode_text

XML, JSON, TOSA = "debug XML", "debug.json", "tosa"
CSV_KINDS = (LAYERS, SUMMARY)
_SUFFIXES = (".csv", ".tsv", ".txt", ".xml", ".json", ".tosa")

_HEAD_BYTES = 16384
_ROLE = re.compile(r"(_per-layer.*|_summary_.*|_debug)$")
_READERS = {
    LAYERS: read_layers,
    SUMMARY: read_summary,
    XML: origins.read_debug_xml,
    JSON: origins.read_debug_json,
}


class VelaFile(Struct, frozen=True, eq=False):
    """One of Vela's files, parsed."""

    name: str  # As the user wrote it.
    folder: str | None  # The name of the folder, if the user named that and not the file.
    kind: str
    span: Span
    content: Any

    @property
    def path(self) -> Path:
        return self.span.path or Path(self.name)

    @property
    def network(self) -> str:
        """The name of the .tosa file that was compiled, after which Vela names its files."""
        return _ROLE.sub("", self.path.stem)


def kind_of(span: Span) -> str | None:
    if span.read(4, 4) == b"TOSA":
        return TOSA
    head = decode_text(span.read(0, _HEAD_BYTES))
    if re.match(r'\s*\[\s*\{.*"(aten|tosa)_info"', head, re.DOTALL):
        return JSON
    if head.lstrip().startswith("<") and re.search(r"<debug\s+source=", head):
        return XML
    return csv_kind(head)


def read_file(name: str, folder: str | None, kind: str, span: Span) -> VelaFile:
    content = read_tosa(span) if kind == TOSA else _READERS[kind](span.read())
    return VelaFile(name, folder, kind, span, content)


def find_in_subfolders(folder: Path) -> list[VelaFile]:
    """Read Vela's files one level below a folder, if its CSV files are among them."""
    found, unread = [], []
    for path in sorted(folder.glob("[!.]*/[!.]*")):
        if path.suffix.lower() in _SUFFIXES and path.is_file():
            with suppress(OSError):  # The user did not name it, so an unreadable file is no error.
                span = Span.of_file(path)
                if kind := kind_of(span):
                    found.append((str(path), kind, span))
                elif path.name == JSON or (
                    path.suffix in (".csv", ".xml") and _ROLE.search(path.stem)
                ):
                    unread.append(path)
    files = []
    if any(kind in CSV_KINDS for _, kind, _ in found):
        for path in unread:
            warn(f"skipped {path}: it is named like one of Vela's files, but is empty or damaged")
        for name, kind, span in found:
            with named(name):
                files.append(read_file(name, folder.resolve().name, kind, span))
    return files


def gather(files: Sequence[VelaFile]) -> Estimate:
    unique = {file.span.path or file.span.sha256: file for file in files}.values()
    graphs = [file for file in unique if file.kind == TOSA]
    partitions = []
    for by_kind in _group_by_partition([file for file in unique if file.kind not in (TOSA, JSON)]):
        first = by_kind.get(SUMMARY) or by_kind[LAYERS]
        partition = first.content if SUMMARY in by_kind else Partition(first.network, {}, [])
        partition.layers = by_kind[LAYERS].content if LAYERS in by_kind else []
        if SUMMARY not in by_kind and not partition.layers:
            raise InputError(first.name, "it lists no layer")
        graph = _nearest(first, [g for g in graphs if g.path.stem == partition.name])
        if graph is not None and not _is_graph_of(graph, partition):
            note(f"{graph.name} is not the graph that {first.name} was compiled from")
            graph = None
        trace(partition, graph, by_kind[XML].content if XML in by_kind else (), files)
        partitions.append(partition)
    return as_estimate(partitions)


def trace(
    partition: Partition,
    graph: VelaFile | None,
    scheduled: Sequence[origins.XmlLayer],
    files: Sequence[VelaFile],
) -> None:
    """Set the origins of a partition's layers. `files` are all those of the load."""
    described = _description(graph, files) if graph else ()
    origins.trace_layers(partition.layers, graph.content if graph else None, scheduled, described)


def as_estimate(partitions: Sequence[Partition]) -> Estimate:
    return Estimate(sorted(partitions, key=lambda p: (p.name, _identity(p))))


def span_of(estimate: Estimate) -> Span:
    """Return bytes that identify the estimate, however it was saved and with whichever extras."""
    return Span.of_bytes("\n".join(map(_identity, estimate.partitions)).encode())


def _identity(partition: Partition) -> str:
    # A spreadsheet rounds fractions.
    exact = {key: value for key, value in partition.figures.items() if not isinstance(value, float)}
    layers = [(layer.name, layer.source_op, layer.op, layer.figures) for layer in partition.layers]
    return json.dumps([exact, layers], sort_keys=True)


def _group_by_partition(files: Sequence[VelaFile]) -> list[dict[str, VelaFile]]:
    """Group the files by partition, then kind. A partition has its own folder, or else name."""
    folders = grouped((file.path.parent, file) for file in files)
    sets: dict[tuple[Path, str], dict[str, VelaFile]] = defaultdict(dict)
    for folder, own in folders.items():
        is_one_set = len({file.kind for file in own}) == len(own)
        is_one_set &= len({p.network for p in own if _ROLE.search(p.path.stem)}) < 2
        for file in own:
            by_kind = sets[folder, "" if is_one_set else file.network]
            if (other := by_kind.setdefault(file.kind, file)) is not file:
                cause = f"{other.name} is that partition's {file.kind} file too; name only one"
                raise InputError(file.name, cause)
    return [by_kind for by_kind in sets.values() if by_kind.keys() & CSV_KINDS]


def _nearest(file: VelaFile, others: Sequence[VelaFile]) -> VelaFile | None:
    """Return the file that shares most parent folders with `file`, or None if that is a tie."""
    shared = [len({*file.path.parents} & {*other.path.parents}) for other in others]
    nearest = [other for other, count in zip(others, shared, strict=True) if count == max(shared)]
    return nearest[0] if len({other.span.sha256 for other in nearest}) == 1 else None


def _is_graph_of(graph: VelaFile, partition: Partition) -> bool:
    """Return whether any layer is named after a tensor of the graph, as Vela names most."""
    tensors = {tensor.name for op in graph.content.operators for tensor in op.outputs}
    return not partition.layers or any(layer.name in tensors for layer in partition.layers)


def _description(graph: VelaFile, files: Sequence[VelaFile]) -> Sequence[origins.JsonOperator]:
    """Return the debug.json beside the graph, unless it fits another partition's too."""
    graphs = [file for file in files if file.kind == TOSA]
    for description in (file for file in files if file.kind == JSON):
        beside = [other for other in graphs if other.path.parent == description.path.parent]
        fitting = [g for g in beside if origins.describes(description.content, g.content)]
        if {other.span.sha256 for other in fitting} == {graph.span.sha256}:
            return list(description.content)
    return ()
