"""Delete rows together with the rows that they own.

The foreign keys declare these cascades too, but the database would follow them a row at a time, and
`sample` has no index by iteration: it would be scanned once for each iteration deleted.
"""

from functools import cache

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.schema.columns import ordered_tables

_LIST_OF_PIECES = s.blob_piece.c.blob_id


def delete(connection: sa.Connection, table: sa.Table, condition: sa.ColumnElement[bool]) -> None:
    if connection.scalar(sa.select(1).select_from(table).where(condition).limit(1)) is None:
        return
    for column, rule in _references_to(table):
        refers = column.in_(sa.select(table.c.id).where(condition))
        if rule == "SET NULL":
            connection.execute(column.table.update().where(refers).values({column.name: None}))
        elif not column.info.get("sibling"):
            delete(connection, column.table, refers)
    connection.execute(table.delete().where(condition))


@cache
def _references_to(table: sa.Table) -> list[tuple[sa.Column[int], str | None]]:
    """Return the columns that refer to `table`, dependants first, with their delete rules."""
    return [
        (column, key.ondelete)
        for other in reversed(ordered_tables())
        for column in other.columns
        for key in column.foreign_keys
        if key.column.table is table
    ]


def delete_unused_shared_rows(connection: sa.Connection) -> None:
    """Delete the rows that models share, once no model refers to them."""
    for table in (s.blob, s.piece, s.source, s.operator_text):
        users = [column for column, _ in _references_to(table) if column is not _LIST_OF_PIECES]
        unused = sa.and_(*(~sa.exists().where(column == table.c.id) for column in users))
        if table is s.blob:
            gone = _LIST_OF_PIECES.in_(sa.select(table.c.id).where(unused))
            connection.execute(s.blob_piece.delete().where(gone))
        connection.execute(table.delete().where(unused))
