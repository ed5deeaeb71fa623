"""What the schema's foreign keys say about who owns a row."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache

import sqlalchemy as sa

from etdb.store.schema.columns import Column, ordered_tables

#: Some rows of each of some tables.
Selection = dict[sa.Table, sa.ColumnElement[bool]]


@cache
def targets(table: sa.Table) -> dict[str, sa.Table]:
    """The table that each of its references points into, by the column's name."""
    return {column.name: key.column.table for column in table.c for key in column.foreign_keys}


def is_owner(column: Column) -> bool:
    """Whether a row cannot exist without what this column refers to."""
    return any(key.ondelete == "CASCADE" for key in column.foreign_keys)


@cache
def owners(table: sa.Table) -> list[Column]:
    """The columns by which its rows are reached. One without an id goes with its key's first."""
    columns = list(table.c) if "id" in table.c else list(table.primary_key)[:1]
    return [column for column in columns if is_owner(column) and not column.info.get("sibling")]


def owned_by(owner: sa.Table, row_id: int, but: Collection[sa.Table]) -> Selection:
    """What a row owns directly, apart from that in some tables."""
    return {
        table: column == row_id
        for table in ordered_tables()
        for column in owners(table)
        if targets(table)[column.name] is owner and table not in but
    }
