"""Find the type in which a .pte or .ptd stores each of its weights."""

import re
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.ranges import Range
from etdb.store.rows import grouped
from etdb.store.sharing import shared

#: These kernels' first argument has the type uint8, but holds several integers in each byte.
_PACKED = re.compile(r"quantized_decomposed::embedding_(\d)bit\b")


def stored_types(
    connection: sa.Connection, model_id: int, ranges: Sequence[Range]
) -> dict[int, str]:
    """Return the dtype of each range whose type the files state, by the range's id."""
    stated = grouped(shared(_stated, connection, model_id))
    entries = dict(_of_data_files(connection, model_id))
    types = {}
    for item in ranges:
        keys = [use.data_key for use in item.uses if use.data_key]
        found = [dtype for key in (item.id, *keys) for dtype in stated.get(key, ())]
        found = found or [entries[key] for key in keys if key in entries]
        if found:  # Tensors with equal bytes share a range, whatever their types.
            types[item.id] = " | ".join(sorted(set(found)))
    return types


def types_by_key(connection: sa.Connection, model_id: int) -> dict[str, str]:
    """Return the dtype that the program states for each weight that it looks up by key."""
    stated = shared(_stated, connection, model_id)
    return {key: dtype for key, dtype in stated if isinstance(key, str)}


def _stated(connection: sa.Connection, model_id: int) -> list[tuple[int | str, str]]:
    """Return what the program says of its tensors and its blobs' constants, by range id or key."""
    u, packed = s.byte_use.c, _packed_tensors(connection, model_id)
    dtype = sa.func.coalesce(u.dtype, s.program_tensor.c.dtype)
    query = (
        sa.select(u.byte_range_id, u.data_key, u.program_tensor_id, dtype)
        .select_from(s.byte_use.join(s.method))
        .outerjoin(s.program_tensor, s.program_tensor.c.id == u.program_tensor_id)
        .where(s.method.c.model_id == model_id, dtype.is_not(None))
    )
    return [
        (key if range_id is None else range_id, packed.get(tensor_id, name))
        for range_id, key, tensor_id, name in connection.execute(query).all()
    ]


def _packed_tensors(connection: sa.Connection, model_id: int) -> dict[int, str]:
    read = s.instruction_tensor.c
    query = (
        sa.select(read.program_tensor_id, s.instruction.c.kernel)
        .select_from(s.instruction_tensor.join(s.instruction).join(s.method))
        .where(s.method.c.model_id == model_id, read.position == 0)
        .where(s.instruction.c.kernel.like("%embedding%"))
    )
    matches = ((id_, _PACKED.match(kernel)) for id_, kernel in connection.execute(query))
    return {id_: f"int{match[1]}" for id_, match in matches if match}


def _of_data_files(connection: sa.Connection, model_id: int) -> Iterator[tuple[str, str]]:
    query = (
        sa.select(s.named_data.c.name, s.named_data.c.dtype)
        .select_from(s.named_data.join(s.data_file).join(s.artifact))
        .where(s.artifact.c.model_id == model_id, s.named_data.c.dtype.is_not(None))
    )
    return ((name, dtype) for name, dtype in connection.execute(query))
