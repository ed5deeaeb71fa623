"""Turn stored tensors and computed arrays into unnamed snapshot values."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.errors import EtdbError
from etdb.queries.catalog.contents import array_of
from etdb.store.rows import Row
from etdb.text.numbers import scientific
from etdb.values.literals import parse_sizes, scalar_text
from etdb.values.snapshots import CallValue, Statistics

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


def _statistics(array: NDArray[Any]) -> Statistics:
    """Compute statistics over all elements. The stored ones cover only finite elements."""
    if not array.size or array.dtype.kind == "c":
        return Statistics()
    with np.errstate(all="ignore"):
        numbers = array.astype(np.float64)
        norm = math.sqrt(np.square(numbers).sum())
        return Statistics(float(numbers.max()), float(numbers.min()), float(numbers.mean()), norm)


def are_same_input(actual: CallValue, expected: CallValue) -> bool:
    """Return whether two inputs are the same, by their elements or else by their statistics.

    The max and min alone are not enough, since most images have the same ones.
    """
    if actual.shape != expected.shape or _extremes(actual) != _extremes(expected):
        return False
    norms = [value.statistics.norm or math.nan for value in (actual, expected)]
    if all(map(math.isfinite, norms)) and not math.isclose(*norms, rel_tol=_NORM_RTOL):
        return False
    if actual.read and expected.read:
        with suppress(EtdbError):  # Their file has moved.
            left, right = actual.read().ravel(), expected.read().ravel()
            return bool(np.allclose(left, right, rtol=1e-6, atol=0, equal_nan=True))
    return True


def _extremes(value: CallValue) -> list[str | None]:
    return [None if number is None else scientific(number, 5) for number in value.statistics[:2]]
