"""Each kind of live object, as the graphs that it holds and the files that it would write."""

from __future__ import annotations

import copy
import io
import mmap
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from etdb.extras import require
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.export.etrecord import (
    ATEN_MEMBER,
    EDGE_MEMBER,
    main_method,
    stage_of_member,
)
from etdb.ingest.importers.export.record_cases import read_cases
from etdb.ingest.importers.live import survey
from etdb.ingest.importers.live.kinds import kind_of
from etdb.ingest.importers.live.maps import Maps, kernel_handles, maps_of
from etdb.ingest.importers.live.walker import module_of, walk
from etdb.ingest.importers.live.weights import attach_weights
from etdb.ingest.records.graph import Export, Record
from etdb.options import stage_order


@dataclass
class Holdings:
    class_name: str | None
    graphs: Record | None = None
    etrecord: Record | None = None
    files: list[Span] = field(default_factory=list)


def read_object(item: Any, beside: Sequence[Any]) -> Holdings:
    """`item` is of a kind that `kind_of` knows. `beside` is everything in the same load."""
    reader = _Reader()
    kind = kind_of(item)
    held = Holdings(survey.class_name(map(module_of, _programs(item).values())))
    if kind == "BundledProgram":
        held.files.append(_bundle_bytes(item))
    elif kind == "ETRecord":
        held.etrecord = reader.etrecord(item)
    elif kind == "ExecutorchProgramManager":
        data = getattr(item, "_tensor_data", None) or {}
        held.files += [_written(part.write_to_file) for part in (item, *data.values())]
        held.graphs = reader.graphs(_programs(item), maps_of(item), "final")
        if (record := getattr(item, "_etrecord", None)) is not None:
            held.etrecord = reader.etrecord(record)
    elif not _is_held_by_manager(item, beside):
        earliest = "edge" if kind == "EdgeProgramManager" else "aten"
        held.graphs = reader.graphs(_programs(item), {}, earliest)
    attach_weights(reader.walked)
    return held


def _programs(item: Any) -> dict[str | None, Any]:
    """An object's main graphs by method, `forward` first; None stands for a method unnamed."""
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
    """`to_executorch()` takes over an edge manager's graphs, and only its result has their maps."""
    managers = [other for other in beside if kind_of(other) == "ExecutorchProgramManager"]
    taken = {module_of(p).graph for manager in managers for p in _programs(manager).values()}
    return all(module_of(program).graph in taken for program in _programs(item).values())


class _Reader:
    def __init__(self) -> None:
        self.walked: list[tuple[Export, dict[str, torch.Tensor]]] = []

    def _export(self, program: Any, method: str | None, maps: Maps) -> Export:
        export, weights = walk(program, kernel_handles(maps.get(method or "", [])))
        export.method = method
        self.walked.append((export, weights))
        return export

    def graphs(self, programs: dict[str | None, Any], maps: Maps, earliest: str) -> Record:
        """The methods are all at one stage, though a backend may have taken nothing of some."""
        exports = [self._export(program, method, maps) for method, program in programs.items()]
        stages = [survey.stage_of(module_of(programs[e.method]), e.graph) for e in exports]
        for export in exports:
            export.stage = max([earliest, *stages], key=stage_order)
        return Record(exports, maps)

    def etrecord(self, source: Any) -> Record:
        """Methods and stages are named as they are when the record is saved and then read."""
        record = Record([], maps_of(source, prefix="_"))
        edge = source.edge_dialect_program
        held: dict[str, Any] = {}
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
                        held[named] = getattr(program, "example_inputs", None)
        examples = {method: f"{method}_example_inputs" for method in held}
        held = {examples[method]: inputs for method, inputs in held.items()}
        for name in ("reference_outputs", "representative_inputs"):
            held[name] = getattr(source, f"_{name}", None)
        record.cases = read_cases(
            lambda name: _saved(held[name]), main_method(record.maps), examples
        )
        return record


def _saved(values: Any) -> Span | None:
    """As the record would hold them, so that the same reader takes them."""
    buffer = io.BytesIO()
    try:
        torch.save(values, buffer)
    except Exception:  # Fake tensors have no bytes, and examples are not worth refusing a load for.
        return None
    return Span.of_bytes(buffer.getvalue())


def _written(write: Callable[[Any], None]) -> Span:
    """Through a file, as a manager's `buffer` would leave a copy of the program on the manager."""
    with tempfile.TemporaryFile() as file:
        write(file)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return Span(mapped, 0, len(mapped))


def _bundle_bytes(bundle: Any) -> Span:
    writer = require("executorch.devtools.bundled_program.serialize", "executorch")
    # Both objects cache what they serialize, so shallow copies do it in their place.
    twin = copy.copy(bundle)
    twin.executorch_program = copy.copy(bundle.executorch_program)
    return Span.of_bytes(writer.serialize_from_bundled_program_to_flatbuffer(twin))
