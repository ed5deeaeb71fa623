"""Read rows, in the ways that the link step, the queries and the merge have in common."""

from collections import defaultdict, namedtuple
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, repeat
from typing import Any, TypeAlias, TypeVar

import sqlalchemy as sa

from etdb.store import schema as s

#: SQLAlchemy's `Row`, whose type parameters differ between the releases that etdb supports.
Row: TypeAlias = Any
K = TypeVar("K")
V = TypeVar("V")
#: Rows are converted a few at a time, while they are still in the processor's cache.
_ROWS_AT_ONCE = 200


def quick_rows(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    """Return the rows as named tuples, whose fields are far faster to read than a `Row`'s."""
    result = connection.execute(query)
    rows = chain.from_iterable(result.partitions(_ROWS_AT_ONCE))
    return list(map(tuple.__new__, repeat(_row_type(tuple(result.keys()))), rows))


def driver_rows(connection: sa.Connection, query: sa.Executable) -> Iterator[tuple[Any, ...]]:
    """Yield the driver's own tuples, for a loop that unpacks very many rows.

    SQLAlchemy converts nothing in them, so SQLite gives a boolean as 0 or 1.
    """
    with connection.execute(query) as result:
        while rows := result.cursor.fetchmany(_ROWS_AT_ONCE):
            yield from rows


@cache
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("Row", columns)


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Return each key's values, in order. Indexing by any other key gives an empty list."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def rows_with(connection: sa.Connection, column: sa.Column[Any], value: int) -> Sequence[Row]:
    """Return the rows whose `column` holds `value`, in the order of their key."""
    query = sa.select(column.table).where(column == value).order_by(*column.table.primary_key)
    return connection.execute(query).all()


def operators_by_instruction(
    connection: sa.Connection, method_id: int | None
) -> dict[int, list[int]]:
    """Return the ids of each instruction's operators, in order, by the instruction's position."""
    i, link = s.instruction.c, s.instruction_operator.c
    query = sa.select(i.position, link.operator_id).join(s.instruction_operator)
    query = query.where(i.method_id == method_id).order_by(i.position, link.operator_id)
    return grouped((position, id_) for position, id_ in connection.execute(query))


def executions_of(connection: sa.Connection, run_id: int) -> list[Row]:
    """Return a run's iterations that executed a method, in order, each with that method's id."""
    query = sa.select(s.iteration, s.pattern.c.method_id).join(s.pattern)
    query = query.where(s.iteration.c.run_id == run_id, s.pattern.c.kind == "execute")
    return quick_rows(connection, query.order_by(s.iteration.c.id))
