"""Rows that queries return."""

from collections import defaultdict, namedtuple
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias, TypeVar

import sqlalchemy as sa

#: SQLAlchemy's `Row`, whose type parameters differ between the releases that etdb supports.
Row: TypeAlias = Any
K = TypeVar("K")
V = TypeVar("V")


def quick_rows(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    """Return the rows as named tuples, whose fields are far faster to read than a `Row`'s."""
    result = connection.execute(query)
    return list(map(_row_type(tuple(result.keys()))._make, result.all()))


@cache
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("Row", columns)


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Return each key's values, in order. Indexing by any other key gives an empty list."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
