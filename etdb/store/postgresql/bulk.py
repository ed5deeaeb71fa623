"""Insert and update many rows at once, on PostgreSQL."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.dialects.postgresql import aggregate_order_by

#: COPY's binary header (a signature, no flags, no extension) and trailer (a field count of -1).
_BINARY_HEADER, _BINARY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def insert(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Insert columns of equal length with COPY."""
    if not any(map(len, columns.values())):
        return
    names = ", ".join(table.c[name].name for name in columns)
    cells = [_without_nan(table.c[name], column) for name, column in columns.items()]
    cursor: Any = connection.connection.cursor()
    with cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
        for row in zip(*cells, strict=True):
            copy.write_row(row)


def update(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Set columns of equal length, finding each row by its key, which is one of them."""
    [key] = table.primary_key.columns.keys()
    names = [name for name in columns if name != key]
    cells = [_without_nan(table.c[name], columns[name]) for name in names]
    changes = ", ".join(f"{table.c[name].name} = %s" for name in names)
    connection.connection.cursor().executemany(
        f"UPDATE {table.name} SET {changes} WHERE {key} = %s",
        list(zip(*cells, columns[key], strict=True)),
    )


def _without_nan(column: sa.Column[Any], cells: Sequence[Any]) -> Sequence[Any]:
    """Replace NaN with null, as SQLite does, so that both engines give the same answers."""
    if isinstance(column.type, sa.Double):
        return [None if cell != cell else cell for cell in cells]
    return cells


def insert_integers(connection: sa.Connection, table: sa.Table, rows: NDArray[np.int64]) -> None:
    """Insert a matrix that has the table's columns. numpy builds COPY's binary format."""
    sizes = {c.name: 8 if isinstance(c.type, sa.BigInteger) else 4 for c in table.columns}
    layout = [("field count", ">i2")]
    for name, size in sizes.items():
        layout += [(f"{name} size", ">i4"), (name, f">i{size}")]
    tuples = np.empty(len(rows), layout)
    tuples["field count"] = len(sizes)
    for position, (name, size) in enumerate(sizes.items()):
        tuples[f"{name} size"], tuples[name] = size, rows[:, position]
    cursor: Any = connection.connection.cursor()
    with cursor.copy(f"COPY {table.name} ({', '.join(sizes)}) FROM STDIN (FORMAT binary)") as copy:
        for chunk in (_BINARY_HEADER, tuples.tobytes(), _BINARY_TRAILER):
            copy.write(chunk)


def joined(column: sa.Column[Any]) -> sa.ColumnElement[str]:
    """Join a group's integers with commas, in the order of their table's key."""
    in_order: Any = aggregate_order_by(sa.literal_column("','"), *column.table.primary_key)
    return sa.func.string_agg(sa.cast(column, sa.Text), in_order)
