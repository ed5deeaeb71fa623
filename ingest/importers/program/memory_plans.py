"""Rows for a method's signature, its arenas, and the tensors that are planned in them."""

from __future__ import annotations

from etdb.ingest.importers.program.lifetimes import lifetimes, size_of
from etdb.ingest.records.program import Method
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.literals import shape_text


def write_signature(writer: Writer, owners: dict[str, int], method: Method) -> None:
    for kind, indices in (("input", method.inputs), ("output", method.outputs)):
        for position, index in enumerate(indices):
            tensor = method.tensors.get(index)
            writer.add(
                s.signature,
                **owners,
                kind=kind,
                position=position,
                dtype=tensor.dtype if tensor else method.scalar_types.get(index, "unknown"),
                shape=shape_text(tensor.shape) if tensor else None,
                is_dynamic=bool(tensor and tensor.is_dynamic),
            )


def write_plan(
    writer: Writer, owners: dict[str, int], method: Method, tensor_ids: dict[int, int]
) -> None:
    arena_ids: dict[int | None, int] = {
        number: writer.add(s.arena, **owners, position=number, size_bytes=size)
        for number, size in enumerate(method.arena_sizes)
        if number or size  # Arena 0 is reserved, and empty.
    }
    for index, life in lifetimes(method).items():
        tensor = method.tensors[index]
        if tensor.arena in arena_ids:
            writer.add_keyed(
                s.planned_tensor,
                arena_id=arena_ids[tensor.arena],
                program_tensor_id=tensor_ids[index],
                kind=life.kind,
                offset_bytes=tensor.arena_offset,
                size_bytes=size_of(tensor),
                first_instruction=life.first,
                last_instruction=life.last,
            )
