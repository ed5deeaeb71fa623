"""Rows that queries return."""

from collections import namedtuple
from functools import cache
from typing import Any, TypeAlias

import sqlalchemy as sa

#: SQLAlchemy's `Row`, whose type parameters differ between the releases that etdb supports.
Row: TypeAlias = Any


def quick_rows(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    """Return the rows as named tuples, whose fields are far faster to read than a `Row`'s."""
    result = connection.execute(query)
    return list(map(_row_type(tuple(result.keys()))._make, result.all()))


@cache
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("Row", columns)
