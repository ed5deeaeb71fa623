"""Tell a KV cache's buffers from other state, and find how many positions each holds."""

import math
import re
from collections.abc import Sequence

from msgspec import Struct

from etdb.ingest.link.derived.kv_cache.buffers import MutableBuffer
from etdb.values.dtypes import item_size

ENTRIES, SCALES, ZERO_POINTS = "entries", "scales", "zero points"
#: Strongest first.
BASES = ("kernels", "names", "graph", "metadata")

#: Such as `k_cache`, `v_cache_scales`, `past_k_caches`, `key_cache_3`, `cache_v` and `kv_cache.k`.
_NAME = re.compile(
    r"(^|[._])((k|v|kv|keys?|values?)_?caches?(_(\d+|scales?|zero_points?))*"
    r"|cached?_(k|v|keys?|values?)(_\d+)?|kv_?caches?(\.\d+)?\.(k|v|keys?|values?))(\.\d+)?$",
    re.IGNORECASE,
)
#: The buffer in which a ring cache notes the position that each of its slots holds.
_RING_POSITIONS = ".cache_positions_manager.cache_positions"
_LEAST_RANK = 3


class CacheTensor(Struct):
    buffer: MutableBuffer
    part: str
    basis: str
    size_bytes: int
    length: int | None  # The positions that it holds.
    is_ring: bool


def cache_tensors(
    buffers: Sequence[MutableBuffer], states_a_cache: bool, stated_length: int | None
) -> list[CacheTensor]:
    """Return the buffers that are part of a KV cache. The rest comes from constant methods."""
    found = []
    for buffer in buffers:
        width, basis = item_size(buffer.dtype), _basis(buffer, buffers, states_a_cache)
        if width and basis and all(buffer.shape):
            length = _length(buffer, stated_length)
            size, is_ring = width * math.prod(buffer.shape), _is_ring(buffer, length, buffers)
            found.append(CacheTensor(buffer, _part(buffer, buffers), basis, size, length, is_ring))
    return found


def _basis(
    buffer: MutableBuffer, buffers: Sequence[MutableBuffer], states_a_cache: bool
) -> str | None:
    if len(buffer.shape) < _LEAST_RANK:
        return None
    if buffer.has_llm_kernel:
        return "kernels"
    if buffer.name and _NAME.search(buffer.name):
        return "names"
    # A recurrent layer replaces its state whole. A cache gets a few positions, and has a partner.
    has_partner = any(b is not buffer and b.shape[:-1] == buffer.shape[:-1] for b in buffers)
    if _written_axis(buffer) is None or not has_partner:
        return None
    if buffer.feeds_attention:
        return "graph"
    return "metadata" if states_a_cache and buffer.name is None else None


def _written_axis(buffer: MutableBuffer) -> int | None:
    """Return the one axis along which what is written is shorter than the buffer."""
    rank = len(buffer.shape)
    # Export drops an update's leading axes of size 1, and lets them broadcast.
    padded = ((1,) * (rank - len(shape)) + shape for shape in buffer.updates if len(shape) <= rank)
    axes = {axis for shape in padded for axis in range(rank) if shape[axis] != buffer.shape[axis]}
    return axes.pop() if len(axes) == 1 else None


def _length(buffer: MutableBuffer, stated_length: int | None) -> int | None:
    axis = 1 if buffer.has_llm_kernel else _written_axis(buffer)
    if axis is not None:
        return buffer.shape[axis]
    return stated_length if stated_length in buffer.shape[1:] else None


def _part(buffer: MutableBuffer, buffers: Sequence[MutableBuffer]) -> str:
    """A quantized cache has one scale and one zero point for each head at each position."""
    qualifies_another = buffer.shape[-1] == 1 and any(
        "int" in other.dtype and other.shape[:-1] == buffer.shape[:-1] and other.shape[-1] > 1
        for other in buffers
        if other.shape
    )
    if not qualifies_another:
        return ENTRIES
    return SCALES if "float" in buffer.dtype else ZERO_POINTS


def _is_ring(buffer: MutableBuffer, length: int | None, buffers: Sequence[MutableBuffer]) -> bool:
    if buffer.name:
        positions = buffer.name.rpartition(".")[0] + _RING_POSITIONS
        return buffer.is_indexed or any(other.name == positions for other in buffers)
    return buffer.is_indexed or any(b.wraps and b.shape == (length,) for b in buffers)
