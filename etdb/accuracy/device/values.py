"""Turn stored tensors and computed arrays into unnamed snapshot values."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace
from numpy.typing import NDArray

from etdb.errors import EtdbError
from etdb.queries.catalog.contents import array_of
from etdb.store.rows import Row
from etdb.text.numbers import scientific
from etdb.values.literals import parse_sizes, scalar_text
from etdb.values.slices import in_slices
from etdb.values.snapshots import CallValue, Snapshot, Statistics

_NORM_RTOL = 1e-3  # A capture sums in the tensor's own precision.


def stored(connection: sa.Connection, row: Row) -> CallValue:
    """Make a value from a row of `tensor` that has its blob's sha256."""
    if row.literal is not None:
        return computed(array_of(connection, row).item(), row.dtype)
    read = partial(array_of, connection, row)
    finite = Statistics(row.max_value, row.min_value, row.mean_value, row.l2_norm)
    statistics = _statistics(read()) if row.nan_count or row.infinity_count else finite
    value = CallValue("", "output", row.dtype, parse_sizes(row.shape) or (), None, statistics)
    value.content_hash, value.read, value.tensor_id = row.sha256, read, row.id
    return value


def computed(numbers: Any, dtype: str) -> CallValue:
    """Make a value from an array or a scalar."""
    if isinstance(numbers, np.ndarray):
        statistics = _statistics(numbers)
        return CallValue("", "output", dtype, numbers.shape, None, statistics, read=lambda: numbers)
    statistics = Statistics() if isinstance(numbers, str) else Statistics(*[float(numbers)] * 4)
    return CallValue("", "output", type(numbers).__name__, None, scalar_text(numbers), statistics)


def dequantized(connection: sa.Connection, row: Row, scale: float, zero_point: int) -> CallValue:
    """Make a value from a quantized row. Like a stored one, it reads its elements each time."""

    def read() -> NDArray[np.float32]:
        numbers = array_of(connection, row).astype(np.float32)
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


def are_same_input(actual: CallValue, expected: CallValue) -> bool:
    """Return whether two inputs are the same, by their elements or else by their statistics.

    The max and min alone are not enough, since most images have the same ones.
    """
    if actual.shape != expected.shape or _extremes(actual) != _extremes(expected):
        return False
    norms = [value.statistics.norm or math.nan for value in (actual, expected)]
    if all(map(math.isfinite, norms)) and not math.isclose(*norms, rel_tol=_NORM_RTOL):
        return False
    is_identical = actual.content_hash and actual.content_hash == expected.content_hash
    if actual.read and expected.read and not is_identical:
        with suppress(EtdbError):  # Their file has moved.
            return all(
                np.allclose(left, right, rtol=1e-6, atol=0, equal_nan=True)
                for left, right in in_slices(actual.read(), expected.read())
            )
    return True


def _extremes(value: CallValue) -> list[str | None]:
    return [None if number is None else scientific(number, 5) for number in value.statistics[:2]]
