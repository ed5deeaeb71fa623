"""Read an ETRecord: a zip of graphs, weights, test cases, and maps from instructions to nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.archive import Archive
from etdb.ingest.decoding.layout import record_dtype
from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.decoding.torch_pickle import read_saved
from etdb.ingest.importers.export.archives import RECORD_MARKER
from etdb.ingest.importers.export.graph_json import read_member
from etdb.ingest.importers.export.weights import add_saved_weights, warn_of_left_out
from etdb.ingest.records.graph import Graph, MappedInstruction, Record, stage_of
from etdb.ingest.records.program import TestCase
from etdb.ingest.records.weight_names import plain_name
from etdb.notes import warn
from etdb.values.dtypes import Scalar

ATEN_MEMBER = "exported_program"
EDGE_MEMBER = "edge_dialect_exported_program"
_STANDARD_STAGES = ("aten", "quantized", "edge", "lowered", "final")
_WEIGHTS = ("_state_dict", "_constants")
_COMPANIONS = (*_WEIGHTS, "_example_inputs")
#: Returns what `torch.save` wrote under a name, if there is any.
Saved = Callable[[str], Span | None]
_Methods = dict[str, dict[int, MappedInstruction]]


def read_record(span: Span) -> Record:
    archive = Archive(span)
    folder = archive.folder_of(RECORD_MARKER)
    if folder is None:
        raise FormatError(f"not an ETRecord, or one that is cut short: it has no {RECORD_MARKER}")
    archive.enter(folder)
    modules = _graph_members(archive)
    graphs = [member for members in modules.values() for member in members.values()]
    archive.check_ahead(graph + end for graph in graphs for end in ("", *_WEIGHTS))
    record = Record([], _read_maps(archive))
    allowance = Allowance(archive.unpacked_size, span.size)
    left_out: dict[str, str] = {}
    examples: dict[str, str] = {}
    for module, members in modules.items():
        for method, member in members.items():
            export = read_member(member, archive.document(member), record_dtype)
            export.stage = stage_of_member(module, export.graph)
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
    # A weight of torchao's cannot be read whole, but the edge graph has its integers and scales.
    in_parts = {
        plain_name(name)
        for each in record.exports
        for name in each.weights
        if left_out and plain_name(name) != name
    }
    warn_of_left_out("The ETRecord", {n: why for n, why in left_out.items() if n not in in_parts})
    return record


def _graph_members(archive: Archive) -> dict[str, dict[str, str]]:
    """Return the graphs' member names by module and method, whatever the zip's order."""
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


def stage_of_member(module: str, graph: Graph) -> str:
    if module in (ATEN_MEMBER, EDGE_MEMBER):
        return stage_of(graph, is_edge=module == EDGE_MEMBER)
    return f"extra_{module}" if module in _STANDARD_STAGES or not module else module


def read_cases(
    saved: Saved, main: str | None, examples: dict[str, str], allowance: Allowance | None = None
) -> dict[str, list[TestCase]]:
    """Return the cases by origin. `examples` names each method's inputs; `main` is the default."""
    read = partial(_read_saved_values, saved, allowance)
    references = read("reference_outputs")
    outputs = references if isinstance(references, dict) else {}
    recorded = [
        TestCase(main if method == "forward" and main else method, position, [], _leaves(values))
        for method, cases in outputs.items()
        if isinstance(method, str) and isinstance(cases, list | tuple)
        for position, values in enumerate(cases)
    ]
    if main and (inputs := _leaves(read("representative_inputs"))):
        first = next((case for case in recorded if case.method == main), None)
        if first is None:
            recorded.append(TestCase(main, 0, inputs, []))
        else:
            first.inputs = inputs
    traced = [TestCase(method, 0, _leaves(read(name)), []) for method, name in examples.items()]
    by_origin = {"record": recorded, "example": [case for case in traced if case.inputs]}
    return {origin: cases for origin, cases in by_origin.items() if cases}


def _read_saved_values(saved: Saved, allowance: Allowance | None, name: str) -> object:
    span = saved(name)
    try:
        return read_saved(span, allowance) if span is not None and span.size else None
    except FormatError as error:
        warn(f"The ETRecord's {name} were left out: {error}")
        return None


def _leaves(saved: object) -> list[Tensor | Scalar]:
    if isinstance(saved, dict | list | tuple):
        items = saved.values() if isinstance(saved, dict) else saved
        return [leaf for item in items for leaf in _leaves(item)]
    return [saved] if isinstance(saved, Tensor | bool | int | float | str) else []


def _read_maps(archive: Archive) -> dict[str, list[MappedInstruction]]:
    """Return each method's instructions, in order. A constant method may be listed with none."""
    methods: _Methods = {}
    for name, add in _MAPS.items():
        if name in archive:
            document = archive.document(name).read()
            try:
                _read_map(js.parse(document), add, methods)
            except FormatError as error:
                raise FormatError(f"damaged {name}: {error}") from error
    return {name: [found[key] for key in sorted(found)] for name, found in methods.items()}


def _read_map(
    saved: object, add: Callable[[MappedInstruction, Any], None], methods: _Methods
) -> None:
    for method, entries in js.optional_mapping(saved, "a table of methods").items():
        instructions = methods.setdefault(js.text(method), {})
        for key, entry in js.optional_mapping(entries, "a table of instructions").items():
            position = js.decimal(key, "an instruction's position")
            if position < 0:
                raise FormatError("an instruction's position is negative")
            add(instructions.setdefault(position, MappedInstruction(position, [])), entry)


def _handles(saved: object) -> list[int]:
    """Return the debug handles. Some releases write null for a node that has none."""
    handles = saved if isinstance(saved, list) else [saved]
    return [js.integer(handle, "a debug handle") for handle in handles if handle is not None]


def _add_handles(instruction: MappedInstruction, saved: object) -> None:
    instruction.handles = _handles(saved)


def _add_delegate(instruction: MappedInstruction, saved: object) -> None:
    delegate = js.mapping(saved, "a delegate")
    instruction.backend = js.text(delegate.get("name"), "a backend's name")
    events = js.optional_mapping(delegate.get("delegate_map"), "a backend's events")
    instruction.event_handles = {js.text(key): _handles(found) for key, found in events.items()}


def _add_output_count(instruction: MappedInstruction, saved: object) -> None:
    instruction.output_count = js.integer(saved, "a count of outputs")
    if instruction.output_count < 0:
        raise FormatError("a count of outputs is negative")


_MAPS = {
    "debug_handle_map": _add_handles,
    "delegate_map": _add_delegate,
    "instruction_id_to_num_outs_map": _add_output_count,
}
