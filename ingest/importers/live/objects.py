"""Read each kind of live object into the graphs that it holds and the files that it would write."""

import copy
import io
import mmap
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from etdb.errors import is_out_of_memory
from etdb.extras import require
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.export.etrecord import (
    ATEN_MEMBER,
    EDGE_MEMBER,
    main_method,
    read_cases,
    stage_of_member,
)
from etdb.ingest.importers.live import kind_of
from etdb.ingest.importers.live.walker import module_of, stage_of_module, traced_class, walk
from etdb.ingest.importers.live.weights import attach_weights
from etdb.ingest.records.graph import Export, MappedInstruction, Record
from etdb.values.stages import stage_order

Maps = dict[str, list[MappedInstruction]]


@dataclass
class ObjectContents:
    class_name: str | None
    graphs: Record | None = None
    etrecord: Record | None = None
    files: list[Span] = field(default_factory=list)


def read_object(item: Any, beside: Sequence[Any]) -> ObjectContents:
    """Read an object that `kind_of` recognises. `beside` is everything in the same load."""
    reader = _ObjectReader()
    kind = kind_of(item)
    contents = ObjectContents(traced_class(map(module_of, _programs(item).values())))
    if kind == "BundledProgram":
        contents.files.append(_bundle_bytes(item))
    elif kind == "ETRecord":
        contents.etrecord = reader.etrecord(item)
    elif kind == "ExecutorchProgramManager":
        data = getattr(item, "_tensor_data", None) or {}
        contents.files += [_write_to_span(part.write_to_file) for part in (item, *data.values())]
        contents.graphs = reader.graphs(_programs(item), _maps_of(item), "final")
        if (record := getattr(item, "_etrecord", None)) is not None:
            contents.etrecord = reader.etrecord(record)
    elif not _is_held_by_manager(item, beside):
        earliest = "edge" if kind == "EdgeProgramManager" else "aten"
        contents.graphs = reader.graphs(_programs(item), {}, earliest)
    attach_weights(reader.walked)
    return contents


def _programs(item: Any) -> dict[str | None, Any]:
    """Return an object's main graphs by method, `forward` first. None is an unnamed method."""
    match kind_of(item):
        case "ExportedProgram" | "GraphModule":
            return {None: item}
        case "EdgeProgramManager" | "ExecutorchProgramManager":
            methods = sorted(item.methods, key=lambda method: (method != "forward", method))
            return {method: item.exported_program(method) for method in methods}
        case "BundledProgram":
            return _programs(item.executorch_program)
        case "ETRecord" if isinstance(edge := item.edge_dialect_program, dict):
            return {m: edge[m] for m in sorted(edge, key=lambda m: (m != "forward", m))}
        case "ETRecord":
            return _programs(item.edge_dialect_program or item.exported_program)
    return {}


def _is_held_by_manager(item: Any, beside: Sequence[Any]) -> bool:
    """Return whether an `ExecutorchProgramManager` in the load has these graphs, with maps."""
    managers = [other for other in beside if kind_of(other) == "ExecutorchProgramManager"]
    taken = {module_of(p).graph for manager in managers for p in _programs(manager).values()}
    return all(module_of(program).graph in taken for program in _programs(item).values())


class _ObjectReader:
    def __init__(self) -> None:
        self.walked: list[tuple[Export, dict[str, torch.Tensor]]] = []

    def _export(self, program: Any, method: str | None, maps: Maps) -> Export:
        export, weights = walk(program, _kernel_handles(maps.get(method or "", [])))
        export.method = method
        self.walked.append((export, weights))
        return export

    def graphs(self, programs: dict[str | None, Any], maps: Maps, earliest: str) -> Record:
        """Read the methods, all at one stage, even if a backend delegated nothing of some."""
        exports = [self._export(program, method, maps) for method, program in programs.items()]
        stages = [stage_of_module(module_of(programs[e.method]), e.graph) for e in exports]
        for export in exports:
            export.stage = max([earliest, *stages], key=stage_order)
        return Record(exports, maps)

    def etrecord(self, source: Any) -> Record:
        """Read an `ETRecord`, naming its methods and stages as its saved file would."""
        record = Record([], _maps_of(source, prefix="_"))
        edge = source.edge_dialect_program
        contents: dict[str, Any] = {}
        groups: dict[str, dict[str, Any]] = {
            ATEN_MEMBER: {"forward": getattr(source, "exported_program", None)},
            EDGE_MEMBER: edge if isinstance(edge, dict) else {"forward": edge},
        }
        for name, program in sorted((source.graph_map or {}).items()):
            group, _, method = (name if "/" in name else f"{name}/forward").rpartition("/")
            groups.setdefault(group, {})[method] = program
        for group, programs in groups.items():
            for method, program in sorted(programs.items()):
                if program is not None:
                    is_named = method != "forward" or len(programs) > 1
                    named = method if is_named else main_method(record.maps)
                    export = self._export(program, named, record.maps)
                    export.stage = stage_of_member(group, export.graph)
                    record.exports.append(export)
                    if group == EDGE_MEMBER and named:
                        contents[named] = getattr(program, "example_inputs", None)
        examples = {method: f"{method}_example_inputs" for method in contents}
        contents = {examples[method]: inputs for method, inputs in contents.items()}
        for name in ("reference_outputs", "representative_inputs"):
            contents[name] = getattr(source, f"_{name}", None)
        record.cases = read_cases(
            lambda name: _serialize(contents[name]), main_method(record.maps), examples
        )
        return record


def _serialize(values: Any) -> Span | None:
    """Serialize values as an ETRecord would, so that the same reader can read them."""
    buffer = io.BytesIO()
    try:
        torch.save(values, buffer)
    except Exception as error:  # Fake tensors have no bytes, which is no reason to refuse a load.
        if is_out_of_memory(error):
            raise
        return None
    return Span.of_bytes(buffer.getvalue())


def _write_to_span(write: Callable[[Any], None]) -> Span:
    """Serialize through a file, since a manager's `buffer` would keep a copy of the program."""
    with tempfile.TemporaryFile() as file:
        write(file)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return Span(mapped, 0, len(mapped))


def _bundle_bytes(bundle: Any) -> Span:
    writer = require("executorch.devtools.bundled_program.serialize", "executorch")
    # Both objects cache what they serialize, so serialize shallow copies instead.
    clone = copy.copy(bundle)
    clone.executorch_program = copy.copy(bundle.executorch_program)
    return Span.of_bytes(writer.serialize_from_bundled_program_to_flatbuffer(clone))


def _maps_of(holder: Any, prefix: str = "") -> Maps:
    """Return the maps of a manager, or of an `ETRecord`, whose attributes have the `prefix` "_"."""
    handles, delegates, outputs = (
        getattr(holder, prefix + name, None) or {}
        for name in ("debug_handle_map", "delegate_map", "instruction_id_to_num_outs_map")
    )
    return {
        method: _steps(*(table.get(method) or {} for table in (handles, delegates, outputs)))
        for method in {**handles, **delegates}
    }


def _kernel_handles(steps: list[MappedInstruction]) -> dict[int, int]:
    return {s.position: s.handles[0] for s in steps if s.handles and s.backend is None}


def _steps(*tables: dict[Any, Any]) -> list[MappedInstruction]:
    # A record that was read back from a file has its positions as text.
    handles, delegates, outputs = ({int(k): v for k, v in table.items()} for table in tables)
    steps = []
    for position in sorted({*handles, *delegates, *outputs}):
        delegate = delegates.get(position, {})
        events = delegate.get("delegate_map") or {}
        steps.append(
            MappedInstruction(
                position,
                _handles(handles.get(position)),
                delegate.get("name"),
                outputs.get(position),
                {str(event): _handles(covered) for event, covered in events.items()},
            )
        )
    return steps


def _handles(entry: Any) -> list[int]:
    listed = entry if isinstance(entry, list | tuple) else [entry]
    return [int(handle) for handle in listed if handle is not None]
