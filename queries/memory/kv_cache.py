"""Read a model's KV caches, and describe them."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from etdb.store.constant_methods import constant_integer, read_constants
from etdb.store.rows import Row
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.text.words import joined

#: State of a lower rank, such as a counter or a recurrent layer's vector, cannot be a KV cache.
_LEAST_AXES = 3


def read_kv_caches(connection: sa.Connection, model_id: int) -> list[Row]:
    """Return the model's rows of `kv_cache`, the largest first. Most LLMs have one."""
    c = view("kv_cache").c
    query = sa.select(*c).where(c.model_id == model_id).order_by(c.bytes.desc(), c.methods)
    return list(connection.execute(query))


def methods_of(cache: Row) -> list[str]:
    return str(cache.methods).split(", ")


def contents(cache: Row) -> str:
    """Describe a cache: `512 bytes a token, for a context of 256 tokens (2 layers, float32)`."""
    facts = [counted(cache.layers, "layer")] if cache.layers else []
    facts.append(cache.dtype + " with scales" * bool(cache.scale_bytes))
    made_of = f"({', '.join(facts)})"
    if cache.bytes_per_token is None:
        return f"the files do not show which of its axes is the context {made_of}"
    each = f"{cache.bytes_per_token:,} bytes a token"
    window = f"a sliding window of {cache.window_length or 0:,} slots"
    if cache.context_length is None:
        return f"{each}, for {window} {made_of}"
    context = f"{each}, for a context of {counted(cache.context_length, 'token')} {made_of}"
    if cache.window_bytes:
        return f"{context}, with {window} in {counted(cache.window_layers, 'layer')}"
    return context


def cache_notes(
    connection: sa.Connection, model_id: int, tensors: dict[str, Sequence[Row]]
) -> Iterator[str]:
    """Say what is known of the KV cache of some methods, given their rows of `memory_tensor`."""
    caches = read_kv_caches(connection, model_id)
    for cache in caches:
        users = methods_of(cache)
        if tensors.keys().isdisjoint(users):
            continue
        whose = f"that {joined(users)} share" if len(users) > 1 else f"of {users[0]}"
        where = "" if cache.is_planned else " outside the plan, in a delegate or the application"
        yield f"the KV cache {whose} takes {cache.bytes:,} bytes{where}: {contents(cache)}"
    if caches:
        return
    unnamed = {
        (method * (not tensor.is_shared), tensor.arena, tensor.offset_bytes): tensor.bytes or 0
        for method, own in tensors.items()
        for tensor in own
        if tensor.kind == "state" and not tensor.name and tensor.shape.count(",") + 1 >= _LEAST_AXES
    }
    if unnamed:
        yield (
            f"{sum(unnamed.values()):,} bytes are state that is kept between calls. Whether that "
            "is a KV cache is unknown, since the loaded files do not name it; "
            "names come from the ETRecord"
        )
    elif constant_integer(read_constants(connection, model_id), "use_kv_cache"):
        yield (
            "use_kv_cache is true, but the size of the KV cache is unknown, since no planned "
            "buffer is one: a delegate may hold it, or the application pass it in"
        )
