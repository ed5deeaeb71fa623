"""Stored tensors and computed arrays, as the comparator's values."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.queries.contents import array_of
from etdb.snapshots import Statistics, Value
from etdb.store.literals import parse_sizes, scalar_text
from etdb.store.rows import Row

#: Makes a value, given its name and its role.
Maker = Callable[[str, str], Value]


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
    if not array.size or array.dtype.kind == "c":
        return Statistics()
    with np.errstate(all="ignore"):
        numbers = array.astype(np.float64)
        norm = math.sqrt(np.square(numbers).sum())
        return Statistics(float(numbers.max()), float(numbers.min()), float(numbers.mean()), norm)


def signature(value: Value) -> tuple[object, ...]:
    """Enough to tell whether two recordings had the same input, even from statistics alone."""
    extremes = (None if n is None else f"{n:.5g}" for n in value.statistics[:2])
    return value.shape, value.literal, *extremes
