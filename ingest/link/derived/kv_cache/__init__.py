"""Find a model's KV caches and total them. Only a model that keeps state imports this."""

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.ingest.link.derived.kv_cache.buffers import buffers_of
from etdb.ingest.link.derived.kv_cache.recognition import BASES, ENTRIES, CacheTensor, cache_tensors
from etdb.store import names
from etdb.store import schema as s
from etdb.store.constant_methods import constant_integer, read_constants
from etdb.store.rows import Row
from etdb.store.writer import Columns, Writer

#: A tensor of a higher rank stacks layers, or keys and values.
_RANK_OF_ONE_LAYER = 4


def derive_kv_caches(writer: Writer, model_id: int) -> None:
    connection = writer.connection
    constants = read_constants(connection, model_id)
    stated_length = constant_integer(constants, "get_max_context_len")
    is_stated = bool(constant_integer(constants, "use_kv_cache"))
    methods = sorted(names.methods_of(connection, model_id), key=lambda method: method.name)
    ids, t = [method.id for method in methods], s.program_tensor.c
    writer.delete(s.attention_cache, s.attention_cache.c.method_id.in_(ids))
    connection.execute(
        sa.update(s.program_tensor).where(t.method_id.in_(ids)).values(kv_cache_part=None)
    )
    buffers = {method: buffers_of(connection, method.id) for method in methods}
    found = {m: cache_tensors(own, is_stated, stated_length) for m, own in buffers.items()}
    shared = {c.buffer.shared_offset: c for own in found.values() for c in own}
    shared.pop(None, None)
    sharers: list[Row] = []
    parts: dict[int | None, CacheTensor] = {}
    for method, tensors in found.items():
        if own := [tensor for tensor in tensors if tensor.buffer.shared_offset is None]:
            _write(writer, [method], own)
        # A method may only read or clear the shared cache, and so not show what it is.
        used = {
            b.tensor_id: shared[b.shared_offset]
            for b in buffers[method]
            if b.shared_offset in shared
        }
        sharers += [method] if used else []
        parts |= used | {tensor.buffer.tensor_id: tensor for tensor in own}
    if shared:
        _write(writer, sharers, list(shared.values()))
    rows = ({"id": id_, "kv_cache_part": tensor.part} for id_, tensor in parts.items() if id_)
    writer.update_many(s.program_tensor, rows)


def _write(writer: Writer, methods: Sequence[Row], tensors: Sequence[CacheTensor]) -> None:
    entries = [tensor for tensor in tensors if tensor.part == ENTRIES]
    writer.add(
        s.attention_cache,
        method_id=methods[0].id,
        methods=", ".join(method.name for method in methods),
        size_bytes=_size(tensors),
        scale_bytes=_size(tensors) - _size(entries),
        dtype=", ".join(sorted({tensor.buffer.dtype for tensor in entries})),
        layer_count=_layer_count(entries),
        is_planned=all(tensor.buffer.is_planned for tensor in tensors)
        if methods[0].program_id
        else None,
        basis=max((tensor.basis for tensor in tensors), key=BASES.index),
        **_lengths(tensors),
    )


def _lengths(tensors: Sequence[CacheTensor]) -> Columns:
    """Return the columns about positions. A layer that holds fewer than others has a window."""
    is_known = all(tensor.length for tensor in tensors)
    longest = max((t.length or 0 for t in tensors if not t.is_ring), default=0)
    windows = [t for t in tensors if t.is_ring or (is_known and (t.length or 0) < longest)]
    per_token = sum(t.size_bytes // (t.length or 1) for t in tensors)
    return {
        "bytes_per_token": per_token if is_known else None,
        "context_length": longest if is_known and longest else None,
        "window_layer_count": sum(tensor.part == ENTRIES for tensor in windows) // 2,
        "window_length": max((tensor.length or 0 for tensor in windows), default=0) or None,
        "window_bytes": _size(windows),
    }


def _layer_count(entries: Sequence[CacheTensor]) -> int | None:
    shapes = [tensor.buffer.shape for tensor in entries]
    # The first axis of a single pair may be its layers as well as its batch.
    may_stack = max(map(len, shapes), default=0) > _RANK_OF_ONE_LAYER or (
        len(shapes) == 2 and shapes[0][0] > 1
    )
    return None if may_stack or len(shapes) % 2 else len(shapes) // 2


def _size(tensors: Sequence[CacheTensor]) -> int:
    return sum(tensor.size_bytes for tensor in tensors)
