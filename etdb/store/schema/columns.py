"""Helpers for declaring tables and columns. Each one takes a comment."""

from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import SchemaItem

# Constraints are named so that a later migration can alter them on SQLite.
metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

Column = sa.Column[Any]


@cache
def ordered_tables() -> list[sa.Table]:
    """Return the tables in dependency order. Cached, as SQLAlchemy sorts on every call."""
    return metadata.sorted_tables


@cache
def with_indexes() -> sa.MetaData:
    """Return `metadata` with its foreign keys' indexes, which only creating a table needs."""
    for declared in metadata.tables.values():
        for column in (each for each in declared.columns if each.info.get("indexed")):
            # Most optional references are null, and indexing those would slow a load.
            is_sparse = column.nullable and "id" in declared.primary_key.columns
            where = sa.text(f"{column.name} IS NOT NULL") if is_sparse else None
            sa.Index(None, column, sqlite_where=where)
    return metadata


def table(name: str, comment: str, *items: SchemaItem) -> sa.Table:
    """Declare a table with an `id`. The writer assigns ids, so that it can insert in bulk."""
    key = sa.Column("id", sa.Integer, primary_key=True, autoincrement=False, comment="The key.")
    return sa.Table(name, metadata, key, *items, comment=comment)


def keyed_table(name: str, comment: str, key: tuple[str, ...], *items: SchemaItem) -> sa.Table:
    """Declare a table that has no `id`, and is stored in the order of the columns in `key`."""
    return sa.Table(
        name,
        metadata,
        *items,
        sa.PrimaryKeyConstraint(*key),
        comment=comment,
        sqlite_with_rowid=False,
    )


def owner(name: str, target: str, comment: str, null: bool = False, index: bool = True) -> Column:
    """Declare a foreign key. Deleting its target deletes this row too.

    Leave out the index only if the column leads the table's key or a unique constraint.
    """
    key = sa.ForeignKey(f"{target}.id", ondelete="CASCADE")
    return sa.Column(name, sa.Integer, key, nullable=null, comment=comment, info={"indexed": index})


def sibling(name: str, target: str, comment: str, null: bool = False, index: bool = True) -> Column:
    """Declare a foreign key whose target is only ever deleted together with this row."""
    column = owner(name, target, comment, null, index)
    column.info["sibling"] = True
    return column


def link(name: str, target: str, comment: str, closes_cycle: bool = False) -> Column:
    """Declare a foreign key that becomes null when its target is deleted.

    One that `closes_cycle` does not order the tables, so it is set only after both are written.
    """
    key = sa.ForeignKey(f"{target}.id", ondelete="SET NULL", use_alter=closes_cycle)
    return sa.Column(name, sa.Integer, key, comment=comment, info={"indexed": True})


def text(name: str, comment: str, null: bool = False) -> Column:
    return sa.Column(name, sa.Text, nullable=null, comment=comment)


def integer(name: str, comment: str, null: bool = False) -> Column:
    return sa.Column(name, sa.BigInteger, nullable=null, autoincrement=False, comment=comment)


def real(name: str, comment: str) -> Column:
    return sa.Column(name, sa.Double, comment=comment)


def flag(name: str, comment: str, null: bool = False) -> Column:
    return sa.Column(name, sa.Boolean, nullable=null, comment=comment)


def binary(name: str, comment: str) -> Column:
    return sa.Column(name, sa.LargeBinary, comment=comment)


def unique(*names: str) -> sa.UniqueConstraint:
    return sa.UniqueConstraint(*names)
