"""Rows that were read."""

from __future__ import annotations

from collections import namedtuple
from functools import cache
from typing import Any, TypeAlias

import sqlalchemy as sa

#: SQLAlchemy's `Row`, whose type parameters differ between the releases that etdb supports.
Row: TypeAlias = Any


def quick_rows(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    """As named tuples, for loops that read many fields: a `Row` is far slower to give one."""
    result = connection.execute(query)
    return list(map(_row_type(tuple(result.keys()))._make, result.all()))


@cache
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("Row", columns)
