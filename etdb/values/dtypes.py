"""Element types, under torch's names, and their decoding with numpy alone."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: A value that is not a tensor.
Scalar = bool | int | float | str

#: How numpy reads one element's bytes. For a type that numpy lacks, this gives its bits.
_STORED_AS = {
    "bool": "u1",
    "uint8": "u1",
    "uint16": "<u2",
    "uint32": "<u4",
    "uint64": "<u8",
    "int8": "i1",
    "int16": "<i2",
    "int32": "<i4",
    "int64": "<i8",
    "float16": "<f2",
    "float32": "<f4",
    "float64": "<f8",
    "complex32": "<u4",
    "complex64": "<c8",
    "complex128": "<c16",
    "bfloat16": "<u2",
    "float8_e5m2": "u1",
    "float8_e4m3fn": "u1",
    "float8_e5m2fnuz": "u1",
    "float8_e4m3fnuz": "u1",
    "float8_e8m0fnu": "u1",
    "qint8": "i1",
    "quint8": "u1",
    "qint32": "<i4",
    "quint4x2": "u1",
    "quint2x4": "u1",
    "bits16": "<u2",
}


class _Float8(NamedTuple):
    mantissa_bits: int
    bias: int
    nans: tuple[int, ...]
    infinities: tuple[int, ...] = ()


_FLOAT8 = {
    "float8_e5m2": _Float8(2, 15, (0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF), (0x7C, 0xFC)),
    "float8_e4m3fn": _Float8(3, 7, (0x7F, 0xFF)),
    "float8_e5m2fnuz": _Float8(2, 16, (0x80,)),
    "float8_e4m3fnuz": _Float8(3, 8, (0x80,)),
}


@lru_cache(maxsize=64)
def item_size(dtype: str) -> int | None:
    """Return the bytes in one element, or None for a type that etdb does not know."""
    stored_as = _STORED_AS.get(dtype)
    return None if stored_as is None else np.dtype(stored_as).itemsize


def to_array(data: bytes | memoryview, dtype: str) -> NDArray[Any]:
    """Decode little-endian `data` to a flat array, which may be read-only.

    Floats that numpy lacks are widened, exactly, to float32 or complex64. Quantized types give
    their integers, still packed. Raises ValueError for an unknown type or a partial element.
    """
    if dtype not in _STORED_AS:
        raise ValueError(f"cannot decode elements of type {dtype}")
    stored = np.frombuffer(data, _STORED_AS[dtype])
    if dtype == "bool":
        return stored.astype(np.bool_)
    if dtype == "bfloat16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    if dtype == "complex32":
        return stored.view("<f2").astype(np.float32).view(np.complex64)
    if dtype.startswith("float8_"):
        return _float8_values(dtype).take(stored)
    return stored


@cache
def _float8_values(dtype: str) -> NDArray[np.float32]:
    """Return the value of each of the 256 bit patterns."""
    if dtype == "float8_e8m0fnu":  # An exponent and nothing else.
        return np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32)
    kind = _FLOAT8[dtype]
    steps = 1 << kind.mantissa_bits
    exponent, mantissa = np.divmod(np.arange(128), steps)
    leading_one = exponent > 0  # Subnormals lack it, and share the least exponent.
    magnitudes = (leading_one + mantissa / steps) * 2.0 ** (np.maximum(exponent, 1) - kind.bias)
    values = np.concatenate([magnitudes, -magnitudes])
    values[list(kind.nans)] = np.nan
    values[list(kind.infinities)] *= np.inf
    return np.asarray(values, np.float32)
