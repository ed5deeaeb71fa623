"""An ETRecord: a zip of exported graphs, their weights, and maps from instructions to nodes."""

from __future__ import annotations

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.archive import Archive
from etdb.ingest.decoding.layout import record_dtype
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.export.archives import RECORD_MARKER
from etdb.ingest.importers.export.graph_json import read_export
from etdb.ingest.importers.export.record_cases import read_cases
from etdb.ingest.importers.export.record_maps import read_maps
from etdb.ingest.importers.export.weights import add_saved_weights, warn_of_left_out
from etdb.ingest.records.graph import Export, Graph, MappedInstruction, Record, stage_of

ATEN_MEMBER = "exported_program"
EDGE_MEMBER = "edge_dialect_exported_program"
_STANDARD_STAGES = ("aten", "quantized", "edge", "lowered", "final")
_WEIGHTS = ("_state_dict", "_constants")
_COMPANIONS = (*_WEIGHTS, "_example_inputs")


def read_record(span: Span) -> Record:
    archive = Archive(span)
    folder = archive.folder_of(RECORD_MARKER)
    if folder is None:
        raise FormatError(f"not an ETRecord, or one that is cut short: it has no {RECORD_MARKER}")
    archive.enter(folder)
    record = Record([], read_maps(archive))
    allowance = Allowance(archive.unpacked_size, span.size)
    left_out: dict[str, str] = {}
    examples: dict[str, str] = {}
    for module, members in _graph_members(archive).items():
        for method, member in members.items():
            export = _read_graph(archive, member, module)
            # A lone graph is filed under "forward" or under nothing, whatever its method is.
            is_named = method not in ("", "forward") or len(members) > 1
            export.method = method if method and is_named else main_method(record.maps)
            weights = [member + end for end in _WEIGHTS]
            left_out |= add_saved_weights(export, archive, weights, allowance)
            record.exports.append(export)
            if module == EDGE_MEMBER and export.method:
                examples[export.method] = f"{member}_example_inputs"
    record.cases = read_cases(
        lambda name: archive.member(name) if name in archive else None,
        main_method(record.maps),
        examples,
        allowance,
    )
    warn_of_left_out("The ETRecord", left_out)
    return record


def _graph_members(archive: Archive) -> dict[str, dict[str, str]]:
    """Names of members by module and method, in an order that zipping again does not change."""
    modules: dict[str, dict[str, str]] = {ATEN_MEMBER: {}, EDGE_MEMBER: {}}
    for name in sorted(archive.names):
        # A method may itself be called `get_constants`; then it has companions of its own.
        if name.endswith(_COMPANIONS) and name + _WEIGHTS[0] not in archive:
            continue
        if name in (ATEN_MEMBER, EDGE_MEMBER):
            modules[name][""] = name
        elif "/" in name:
            module, _, method = name.rpartition("/")
            modules.setdefault(module, {})[method] = name
    return modules


def main_method(maps: dict[str, list[MappedInstruction]]) -> str | None:
    methods = [name for name, instructions in maps.items() if instructions] or list(maps)
    if "forward" in maps:
        return "forward"
    return methods[0] if len(methods) == 1 else None


def _read_graph(archive: Archive, member: str, module: str) -> Export:
    document = archive.document(member)
    try:
        export = read_export(document, module, record_dtype)
    except FormatError as error:
        raise FormatError(f"damaged graph {member!r}: {error}") from error
    export.stage = stage_of_member(module, export.graph)
    return export


def stage_of_member(module: str, graph: Graph) -> str:
    if module in (ATEN_MEMBER, EDGE_MEMBER):
        return stage_of(graph, is_edge=module == EDGE_MEMBER)
    return f"extra_{module}" if module in _STANDARD_STAGES or not module else module
