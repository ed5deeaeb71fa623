"""Stored tensors and computed arrays, as the comparator's values."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.errors import EtdbError
from etdb.queries.catalog.contents import array_of
from etdb.store.rows import Row
from etdb.values.literals import parse_sizes, scalar_text
from etdb.values.snapshots import Statistics, Value

#: Makes a value, given its name and its role.
Maker = Callable[[str, str], Value]

_NORM_RTOL = 1e-3  # A capture sums in the tensor's own precision.


def stored(connection: sa.Connection, row: Row) -> Maker:
    """From a row of `tensor` that has its blob's sha256."""
    if row.literal is not None:
        return computed(array_of(connection, row).item(), row.dtype)
    read = partial(array_of, connection, row)
    finite = Statistics(row.max_value, row.min_value, row.mean_value, row.l2_norm)
    return partial(
        _tensor,
        dtype=row.dtype,
        shape=parse_sizes(row.shape) or (),
        statistics=_statistics(read()) if row.nan_count or row.infinity_count else finite,
        content_hash=row.sha256,
        read=read,
        tensor_id=row.id,
    )


def computed(numbers: Any, dtype: str) -> Maker:
    """From an array or a scalar."""
    if isinstance(numbers, np.ndarray):
        statistics = _statistics(numbers)
        return partial(
            _tensor, dtype=dtype, shape=numbers.shape, statistics=statistics, read=lambda: numbers
        )
    figures = Statistics() if isinstance(numbers, str) else Statistics(*[float(numbers)] * 4)
    return lambda name, role: Value(
        name, role, type(numbers).__name__, None, scalar_text(numbers), figures
    )


def _tensor(name: str, role: str, **fields: Any) -> Value:
    return Value(name, role, **fields)


def _statistics(array: NDArray[Any]) -> Statistics:
    """Over all elements, where the stored figures are over the finite ones."""
    if not array.size or array.dtype.kind == "c":
        return Statistics()
    with np.errstate(all="ignore"):
        numbers = array.astype(np.float64)
        norm = math.sqrt(np.square(numbers).sum())
        return Statistics(float(numbers.max()), float(numbers.min()), float(numbers.mean()), norm)


def are_alike(ours: Value, theirs: Value) -> bool:
    """Whether two recordings had the same input, by its elements or else by its statistics.

    The extremes alone do not tell: most images have the same.
    """
    if ours.shape != theirs.shape or _extremes(ours) != _extremes(theirs):
        return False
    norms = [value.statistics.norm or math.nan for value in (ours, theirs)]
    if all(map(math.isfinite, norms)) and not math.isclose(*norms, rel_tol=_NORM_RTOL):
        return False
    if ours.read and theirs.read:
        with suppress(EtdbError):  # Their file has moved.
            left, right = ours.read().ravel(), theirs.read().ravel()
            return bool(np.allclose(left, right, rtol=1e-6, atol=0, equal_nan=True))
    return True


def _extremes(value: Value) -> list[str | None]:
    return [None if number is None else f"{number:.5g}" for number in value.statistics[:2]]
