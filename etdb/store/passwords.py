"""Keep the passwords in URLs out of a database, and take out those that an earlier release stored.

The writer passes all text through here, so that no importer has to think of it. Text by which a
row is found again, such as a model's name, cannot be changed on its way in: `LoadOptions` refuses
such a name.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from etdb.store.schema.columns import Column, ordered_tables
from etdb.text.paths import without_passwords


def safe_columns(
    table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> Mapping[str, Sequence[Any]]:
    """Return rows that are given by column, without the passwords in their text."""
    safe = {
        name: [cell and without_passwords(cell) for cell in columns[name]]
        for name in _free_text(table) & columns.keys()
        if _may_hold_url(columns[name])
    }
    return {**columns, **safe}


def _may_hold_url(cells: Sequence[str | None]) -> bool:
    return ":/" in "".join(filter(None, cells))


@cache
def _free_text(table: sa.Table) -> frozenset[str]:
    return frozenset(c.name for c in _text_columns(table) if not _unique_with(c))


def _text_columns(table: sa.Table) -> list[Column]:
    return [column for column in table.c if isinstance(column.type, sa.Text)]


def _unique_with(column: Column) -> list[Column]:
    """Return the columns of the key or the unique constraint that a column is part of."""
    kinds = (sa.PrimaryKeyConstraint, sa.UniqueConstraint)
    keys = (each.columns for each in column.table.constraints if isinstance(each, kinds))
    return next((list(key) for key in keys if column.name in key), [])


def remove_stored_passwords(connection: sa.Connection) -> list[str]:
    """Take the password out of every stored URL. Return the columns that held one."""
    return [
        f"{table.name}.{column.name}"
        for table in ordered_tables()
        for column in _text_columns(table)
        if _remove_from(connection, column)
    ]


def _remove_from(connection: sa.Connection, column: Column) -> bool:
    table, is_changed = column.table, False
    query = sa.select(table).where(column.contains(":/")).order_by(*table.primary_key)
    for row in connection.execute(query).mappings().all():
        safe = without_passwords(row[column.name])
        if safe != row[column.name]:
            this_row = [key == row[key.name] for key in table.primary_key]
            safe = _free_spelling(connection, column, row, safe)
            connection.execute(table.update().where(*this_row).values({column.name: safe}))
            is_changed = True
    return is_changed


def _free_spelling(connection: sa.Connection, column: Column, row: sa.RowMapping, text: str) -> str:
    """Return the text, with a number if it is a name that differed only in its password."""
    key = _unique_with(column)
    if (column.table.name, column.name) == ("tag", "name"):
        key = list(column.table.c["model_id", "run_id", "name"])
    if not key:
        return text
    same_owner = [each == row[each.name] for each in key if each is not column]
    taken = set(connection.scalars(sa.select(column).where(*same_owner)))
    choices = [text, *(f"{text}-{number}" for number in range(2, len(taken) + 2))]
    return next(choice for choice in choices if choice not in taken)
