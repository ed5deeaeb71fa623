"""Turn stored tensors and computed arrays into unnamed snapshot values."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from etdb.errors import EtdbError
from etdb.queries.catalog.contents import ArrayReader
from etdb.store.rows import Row
from etdb.text.numbers import scientific
from etdb.values.literals import parse_sizes, scalar_text
from etdb.values.slices import SLICE_ELEMENTS, in_slices
from etdb.values.snapshots import CallValue, Snapshot, Statistics, as_statistics

_NORM_RTOL = 1e-3  # A capture sums in the tensor's own precision.


def stored(arrays: ArrayReader, row: Row) -> CallValue:
    """Make a value from a row of `tensor` that has its blob's sha256."""
    if row.literal is not None:
        return computed(arrays(row).item(), row.dtype)
    read = partial(arrays, row)
    finite = as_statistics((row.max_value, row.min_value, row.mean_value, row.l2_norm))
    statistics = _statistics(read()) if row.nan_count or row.infinity_count else finite
    value = CallValue("", "output", row.dtype, parse_sizes(row.shape) or (), None, statistics)
    value.content_hash, value.read, value.tensor_id = row.sha256, read, row.id
    return value


def stored_once(arrays: ArrayReader) -> Callable[[Row], CallValue]:
    """Return a `stored` that makes each row's value once: a call's output is the next's input."""
    made: dict[int, CallValue] = {}
    return lambda row: made.get(row.id) or made.setdefault(row.id, stored(arrays, row))


def computed(numbers: Any, dtype: str) -> CallValue:
    """Make a value from an array or a scalar."""
    if isinstance(numbers, np.ndarray):
        value = CallValue("", "output", dtype, numbers.shape, None, _statistics(numbers))
        value.read = lambda: numbers
        if 0 < numbers.size <= SLICE_ELEMENTS:  # As a blob's hash, so that equal ones are known.
            value.content_hash = hashlib.sha256(numbers.tobytes()).hexdigest()
        return value
    statistics = Statistics() if isinstance(numbers, str) else Statistics(*[float(numbers)] * 4)
    return CallValue("", "output", type(numbers).__name__, None, scalar_text(numbers), statistics)


def dequantized(arrays: ArrayReader, row: Row, scale: float, zero_point: int) -> CallValue:
    """Make a value from a quantized row. Like a stored one, it reads its elements each time."""

    def read() -> NDArray[np.float32]:
        numbers = arrays(row).astype(np.float32)
        numbers -= zero_point
        numbers *= np.float32(scale)
        return numbers

    return replace(computed(read(), "float32"), read=read)


def centred(value: CallValue, zero_point: int) -> CallValue:
    """Subtract a quantized value's zero point, which would distort its relative error."""
    read = value.read
    if not (zero_point and read):
        return value
    wider = np.int16 if value.dtype.endswith("int8") else np.int64
    content = value.content_hash and f"{value.content_hash} - {zero_point}"
    return replace(
        value, content_hash=content, read=lambda: np.subtract(read(), zero_point, dtype=wider)
    )


def drop_computed(snapshot: Snapshot) -> None:
    """Free the arrays of a snapshot that has been compared. Its stored values can still be read."""
    for node in snapshot.root.children:
        for value in node.values:
            if value.tensor_id is None:
                value.read = None


def _statistics(array: NDArray[Any]) -> Statistics:
    """Compute statistics over all elements. The stored ones cover only finite elements."""
    if not array.size or array.dtype.kind == "c":
        return Statistics()
    total = squares = 0.0
    with np.errstate(all="ignore"):
        for [part] in in_slices(array):
            numbers = part.astype(np.float64)
            total += float(numbers.sum())
            squares += float(np.square(numbers).sum())
        top, bottom = float(array.max()), float(array.min())
    return Statistics(top, bottom, total / array.size, math.sqrt(squares))


def are_identical(actual: CallValue, expected: CallValue) -> bool:
    """Return whether two tensors are known to be equal bit for bit, without reading them."""
    own, other = ((each.content_hash, each.dtype, each.shape) for each in (actual, expected))
    return actual.content_hash is not None and own == other


def are_same_input(actual: CallValue, expected: CallValue) -> bool:
    """Return whether two inputs are the same, by their elements or else by their statistics.

    The max and min alone are not enough, since most images have the same ones.
    """
    if actual.shape != expected.shape or _extremes(actual) != _extremes(expected):
        return False
    norms = [value.statistics.norm or math.nan for value in (actual, expected)]
    if all(map(math.isfinite, norms)) and not math.isclose(*norms, rel_tol=_NORM_RTOL):
        return False
    if actual.read and expected.read and not are_identical(actual, expected):
        with suppress(EtdbError):  # Their file has moved.
            return all(
                np.allclose(left, right, rtol=1e-6, atol=0, equal_nan=True)
                for left, right in in_slices(actual.read(), expected.read())
            )
    return True


def _extremes(value: CallValue) -> list[str | None]:
    return [None if number is None else scientific(number, 5) for number in value.statistics[:2]]
