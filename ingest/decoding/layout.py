"""Decode how files describe a tensor's bytes: dtype numbers, strides and dimension orders."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.values.dtypes import item_size

MAX_RANK = 32  # The most that every numpy supports. ExecuTorch's own limit is 16.
#: Strides of zero repeat elements. A tensor may grow that way to the larger of these two limits.
MAX_EXPANSION = 16
MAX_EXPANDED_BYTES = 16 << 20

#: The types that all three numberings start with.
_COMMON = (
    *("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"),
    *("complex32", "complex64", "complex128", "bool"),
)
_FLATBUFFER = dict(enumerate(_COMMON)) | {
    12: "qint8",
    13: "quint8",
    14: "qint32",
    15: "bfloat16",
    16: "quint4x2",
    17: "quint2x4",
    22: "bits16",
    23: "float8_e5m2",
    24: "float8_e4m3fn",
    25: "float8_e5m2fnuz",
    26: "float8_e4m3fnuz",
    27: "uint16",
    28: "uint32",
    29: "uint64",
}
_RECORD = dict(enumerate(_COMMON, 1)) | {
    13: "bfloat16",
    14: "uint16",
    15: "float8_e5m2",
    16: "float8_e4m3fn",
}
_PT2 = dict(enumerate(_COMMON, 1)) | {
    13: "bfloat16",
    28: "uint16",
    29: "float8_e4m3fn",
    30: "float8_e5m2",
    31: "float8_e4m3fnuz",
    32: "float8_e5m2fnuz",
    33: "float8_e8m0fnu",
    34: "uint32",
    35: "uint64",
}


def flatbuffer_dtype(number: int) -> str:
    """Return the dtype with this number in a .pte, .ptd, bundle or ETDump."""
    return _FLATBUFFER.get(number, f"unknown({number})")


def record_dtype(number: int) -> str:
    """Return the dtype with this number in an ETRecord's graphs."""
    return _RECORD.get(number, f"unknown({number})")


def pt2_dtype(number: int) -> str:
    """Return the dtype with this number in a .pt2's graphs."""
    return _PT2.get(number, f"unknown({number})")


def checked_shape(sizes: Sequence[int]) -> tuple[int, ...]:
    """Return `sizes` as a shape, or raise `FormatError` if no tensor can have it."""
    if len(sizes) > MAX_RANK:
        raise FormatError(f"a tensor has {len(sizes):,} dimensions; the limit is {MAX_RANK}")
    if min(sizes, default=0) < 0 or math.prod(filter(None, sizes)) >= 1 << 58:
        raise FormatError(f"damaged: a tensor has the impossible shape {list(sizes)}")
    return tuple(sizes)


def strides_of(shape: Sequence[int], dim_order: Sequence[int]) -> tuple[int, ...]:
    """Return a dense tensor's strides, in elements. `dim_order` is outermost first, or empty."""
    rank = len(checked_shape(shape))
    order = dim_order or range(rank)
    if sorted(order) != list(range(rank)):
        raise FormatError(f"damaged: a tensor of shape {list(shape)} has an impossible dim order")
    strides = [0] * rank
    step = 1
    for dimension in reversed(order):
        strides[dimension] = step
        step *= max(shape[dimension], 1)
    return tuple(strides)


@lru_cache(maxsize=256)
def _row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return strides_of(shape, ())


def strided_tensor(
    storage: Span,
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    offset_elements: int = 0,
) -> Tensor:
    """Return the tensor that `strides` select from `storage`, copied unless row-major or None."""
    width = item_size(dtype)
    if width is None:
        raise FormatError(f"a tensor has an element type that etdb does not know: {dtype}")
    shape = checked_shape(shape)
    row_major = _row_major_strides(shape)
    if strides is None:
        strides = row_major
    if len(strides) != len(shape) or min(strides, default=0) < 0:
        raise FormatError(f"damaged: a tensor of shape {list(shape)} has impossible strides")
    if 0 in shape:
        return Tensor(dtype, shape, Span.of_bytes(b""))
    if strides == row_major:
        data = storage.part(offset_elements * width, math.prod(shape) * width, "a tensor")
        return Tensor(dtype, shape, data)

    axes = [axis for axis, size in enumerate(shape) if size > 1]  # Other strides have no effect.
    extent = 1 + sum((shape[axis] - 1) * strides[axis] for axis in axes)
    data = storage.part(offset_elements * width, extent * width, "a tensor")
    if any(strides[axis] != row_major[axis] for axis in axes):
        sizes = [shape[axis] for axis in axes]
        data = _row_major_copy(data, width, sizes, [strides[axis] for axis in axes])
    return Tensor(dtype, shape, data)


def _row_major_copy(data: Span, width: int, shape: list[int], strides: list[int]) -> Span:
    size = math.prod(shape) * width
    if size > max(MAX_EXPANDED_BYTES, MAX_EXPANSION * data.size):
        raise FormatError(f"a tensor's strides would expand {data.size:,} bytes to {size:,}")
    byte_strides = [stride * width for stride in strides]
    copy = np.ndarray(shape, f"V{width}", data.view, strides=byte_strides).tobytes()
    data.release(0, data.size)
    return Span.of_bytes(copy)
