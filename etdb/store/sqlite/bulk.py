"""Insert and update many rows at once, on SQLite."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MAX_PARAMETERS = 999  # The limit of SQLite before 3.32.
_WORD_BITS = 63
_BOOLEANS = {None: math.nan, False: 0, True: 1}
#: With more rows per statement, compiling takes longer than the batching saves.
_BATCH_ROWS = 16


def insert(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Insert columns of equal length, without SQLAlchemy's work on each parameter."""
    filled = {name: cells for name, cells in columns.items() if not _is_constant(cells, None)}
    if not filled:
        return
    # Binding is most of the work, so an integer that every row has goes into the statement.
    marks = {
        name: str(cells[0]) if _is_one_integer(cells) else "?" for name, cells in filled.items()
    }
    bound = [_quick_to_bind(table.c[name], filled[name]) for name in filled if marks[name] == "?"]
    row = ",".join(marks.values())
    # OR FAIL spares SQLite a journal per statement: an error undoes the transaction anyway.
    names = ", ".join(table.c[name].name for name in filled)
    head = f"INSERT OR FAIL INTO {table.name} ({names}) VALUES "
    count, width = len(next(iter(filled.values()))), len(bound)
    flat: list[Any] = [None] * (count * width)
    for position, column in enumerate(bound):
        flat[position::width] = column
    batch = min(_BATCH_ROWS, MAX_PARAMETERS // len(filled))
    cursor, done = connection.connection.cursor(), 0
    for size in (batch, 1):
        starts = range(done, count - size + 1, size)
        if starts:
            parameters = [flat[start * width : (start + size) * width] for start in starts]
            cursor.executemany(head + ",".join([f"({row})"] * size), parameters)
            done += len(starts) * size


def _is_constant(cells: Sequence[Any], value: object) -> bool:
    return not cells or (cells[0] is value is cells[-1] and cells.count(value) == len(cells))


def _is_one_integer(cells: Sequence[Any]) -> bool:
    return type(cells[0]) is int and _is_constant(cells, cells[0])


def _quick_to_bind(column: sa.Column[Any], cells: Sequence[Any]) -> Sequence[Any]:
    """Replace booleans with integers, and None with NaN, which SQLite stores as null.

    The driver looks for an adapter for each cell that is not exactly a number or a string.
    """
    if isinstance(column.type, sa.Boolean):
        return list(map(_BOOLEANS.__getitem__, cells))
    return [math.nan if cell is None else cell for cell in cells] if column.nullable else cells


def update(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Set columns of equal length, finding each row by its key, which is one of them."""
    [key] = table.primary_key.columns.keys()
    marks = {name: "NULL" if _is_constant(cells, None) else "?" for name, cells in columns.items()}
    del marks[key]
    bound = [_quick_to_bind(table.c[name], columns[name]) for name in marks if marks[name] == "?"]
    changes = ", ".join(f"{table.c[name].name} = {mark}" for name, mark in marks.items())
    statement = f"UPDATE OR FAIL {table.name} SET {changes} WHERE {key} = ?"
    connection.connection.cursor().executemany(
        statement, list(zip(*bound, columns[key], strict=True))
    )


def insert_integers(connection: sa.Connection, table: sa.Table, rows: NDArray[np.int64]) -> None:
    """Insert a matrix that has the table's columns, with many rows per statement for speed."""
    if not len(rows):
        return
    words, fields = _packed(rows)
    width = words.shape[1]
    batch = min(10 * _BATCH_ROWS, MAX_PARAMETERS // width)
    whole = len(rows) // batch * batch
    head = f"INSERT OR FAIL INTO {table.name} SELECT {', '.join(fields)} FROM (VALUES "
    cursor = connection.connection.cursor()
    for part, size in ((words[:whole], batch), (words[whole:], len(rows) - whole)):
        if len(part):
            values = ",".join([f"({','.join('?' * width)})"] * size)
            cursor.executemany(f"{head}{values})", part.reshape(-1, size * width).tolist())


def _packed(rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], list[str]]:
    """Pack each row into as few integers as possible. Also return the SQL to unpack each column.

    Python takes longer to bind a number than SQLite does to shift one.
    """
    import numpy as np

    words: list[NDArray[np.int64]] = []
    fields, used = [], _WORD_BITS + 1
    for column in rows.T:
        minimum = int(column.min())
        bits = (int(column.max()) - minimum).bit_length()
        if words and not bits:
            fields.append(str(minimum))
            continue
        if bits > _WORD_BITS:
            words.append(column)
            fields.append(f"column{len(words)}")
            used = _WORD_BITS + 1
            continue
        if used + bits > _WORD_BITS:
            words.append(np.zeros(len(rows), np.int64))
            used = 0
        words[-1] |= (column - minimum) << used
        shift = f" >> {used}" if used else ""
        offset = f" + {minimum}" if minimum else ""
        fields.append(f"(column{len(words)}{shift} & {2**bits - 1}){offset}")
        used += bits
    return np.column_stack(words), fields


def joined(column: sa.Column[Any]) -> sa.ColumnElement[str]:
    """Join a group's integers with commas. A table without rowid yields them in key order."""
    return sa.func.group_concat(column)
