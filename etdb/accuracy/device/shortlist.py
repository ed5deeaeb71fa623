"""Choose the few iterations of a reference that may have had the same inputs as a target's.

Comparing every iteration with every other would take quadratic time. Their stored statistics
say which are alike, in any order, without reading a tensor.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from etdb.values.snapshots import CallValue, Statistics

T = TypeVar("T")

#: The most iterations that are chosen by their values.
_LENGTH = 3
#: The most values that are looked at. Early ones tell most, as a fault changes all that follow it.
_PROBES = 8
#: Relative differences below this are rounding.
_SAME = 1e-7
_ABSENT = (np.nan,) * (len(Statistics._fields) + 1)


class Shortlist(Generic[T]):
    """Ranks `iterations`, which are keyed by position.

    `values_of` gives an iteration's values in order of completion. Values pair by name.
    """

    def __init__(
        self, iterations: Mapping[int, T], values_of: Callable[[T], Sequence[CallValue]]
    ) -> None:
        self._iterations = iterations
        self._positions = np.array(list(iterations), np.int64)
        self._values_of = values_of
        self._hashes: dict[str, int] = {}
        self._tables: dict[str, NDArray[np.float64] | None] = {}

    def __call__(self, target: T, position: int) -> Iterator[T]:
        """Yield the iteration at `position`, and then the likeliest others, the nearest first."""
        if position in self._iterations:
            yield self._iterations[position]
        distances = np.abs(self._positions - position)
        others = np.flatnonzero(distances)
        if len(others) > _LENGTH:
            ranking = np.lexsort((distances[others], self._unlikeness(target)[others]))
            others = others[ranking[:_LENGTH]]
        for index in sorted(others, key=lambda each: (distances[each], each)):
            yield self._iterations[int(self._positions[index])]

    def _unlikeness(self, target: T) -> NDArray[Any]:
        """Return a product, so that one close agreement outweighs the differences after a fault."""
        product = np.ones(len(self._iterations))
        tables = ((value, self._table_of(value.name)) for value in self._values_of(target))
        telling = ((value, table) for value, table in tables if table is not None)
        for value, table in islice(telling, _PROBES):
            product *= _differences(table, np.array(self._describe(value))).prod(axis=1)
        return product

    @cached_property
    def _described(self) -> list[dict[str, tuple[float, ...]]]:
        return [
            {value.name: self._describe(value) for value in self._values_of(iteration)}
            for iteration in self._iterations.values()
        ]

    def _describe(self, value: CallValue) -> tuple[float, ...]:
        """Return the statistics, and a number that stands for the elements. NaN is unknown."""
        known = value.content_hash
        content = self._hashes.setdefault(known, len(self._hashes)) if known else None
        return tuple(np.nan if each is None else each for each in (*value.statistics, content))

    def _table_of(self, name: str) -> NDArray[np.float64] | None:
        """Return a value's description in each iteration, or None if it is the same in all."""
        if name not in self._tables:
            table = np.array([each.get(name, _ABSENT) for each in self._described], np.float64)
            is_constant = np.array_equal(table[1:], table[:-1], equal_nan=True)
            self._tables[name] = None if is_constant else table
        return self._tables[name]


def _differences(table: NDArray[Any], own: NDArray[Any]) -> NDArray[Any]:
    """Return how far each entry is from `own`, from `_SAME` up to 1 for unlike or unknown."""
    with np.errstate(all="ignore"):
        relative = np.abs(table - own) / np.maximum(np.abs(table), np.abs(own))
    relative[:, -1] = 1  # Elements are the same or they are not.
    return np.where(table == own, _SAME, np.fmin(relative, 1).clip(_SAME))
