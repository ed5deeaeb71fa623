"""Follow the foreign keys, to find which rows own which, and our row for one of theirs."""

from collections import Counter
from collections.abc import Collection
from functools import cache
from typing import Any

import sqlalchemy as sa

from etdb.merge.pair import Ids
from etdb.store.schema.columns import Column, ordered_tables
from etdb.store.writer import Writer

#: For each table, a condition that selects some of its rows.
Selection = dict[sa.Table, sa.ColumnElement[bool]]
#: The columns that identify a row within its owner, in a table that has no hash.
_LABELS = ("name", "kind", "origin", "position")


@cache
def targets(table: sa.Table) -> dict[str, sa.Table]:
    """Return the table that each foreign key refers to, by column name."""
    return {column.name: key.column.table for column in table.c for key in column.foreign_keys}


def is_owner(column: Column) -> bool:
    """Return whether a row is deleted along with the row that this column refers to."""
    return any(key.ondelete == "CASCADE" for key in column.foreign_keys)


@cache
def owners(table: sa.Table) -> list[Column]:
    """Return the columns that refer to owners. With no id, only the key's first one counts."""
    columns = list(table.c) if "id" in table.c else list(table.primary_key)[:1]
    return [column for column in columns if is_owner(column) and not column.info.get("sibling")]


def owned_by(owner: sa.Table, row_id: int, skip: Collection[sa.Table] = ()) -> Selection:
    """Select the rows that a row owns directly, except in the `skip` tables."""
    return {
        table: column == row_id
        for table in ordered_tables()
        for column in owners(table)
        if targets(table)[column.name] is owner and table not in skip
    }


class Counterparts:
    """Maps their ids to ours. Two rows match if their owners match and their labels are equal.

    Results are cached, so make a new instance after changing rows that were looked up.
    """

    def __init__(self, source: sa.Connection, writer: Writer, given: Ids) -> None:
        self._source = source
        self._writer = writer
        self._given = given
        self._found: dict[sa.Table, dict[int, int | None]] = {}

    def __call__(self, table: sa.Table, their_id: int) -> int | None:
        if their_id in self._given.get(table, ()):
            return self._given[table][their_id]
        found = self._found.setdefault(table, {})
        if their_id not in found:
            found |= self._match_siblings(table, their_id)
        return found.setdefault(their_id, None)

    def _match_siblings(self, table: sa.Table, their_id: int) -> dict[int, int | None]:
        # The method comes first, as the same graph or test may have come from another file.
        columns = sorted(owners(table), key=lambda column: column.name != "method_id")
        query = sa.select(table.c.id, *columns).where(table.c.id == their_id)
        row = self._source.execute(query).first()
        owner = next((c for c in columns if row and getattr(row, c.name) is not None), None)
        if owner is None:
            return {}
        their_owner = getattr(row, owner.name)
        our_owner = self(targets(table)[owner.name], their_owner)
        ours = {} if our_owner is None else _by_label(self._writer.connection, owner, our_owner)
        theirs = _by_label(self._source, owner, their_owner)
        return {row_id: ours.get(label) for label, row_id in theirs.items()}


def _by_label(connection: sa.Connection, owner: Column, owner_id: int) -> dict[Any, int]:
    """Return the ids of an owner's rows by label. Equal labels are told apart by their order."""
    c = owner.table.c
    labels = [c.sha256] if "sha256" in c else [c[name] for name in _LABELS if name in c]
    query = sa.select(c.id, *labels).where(owner == owner_id).order_by(c.id)
    seen: Counter[Any] = Counter()
    ids = {}
    for row in connection.execute(query):
        label = row[1:]
        seen[label] += 1
        ids[label, seen[label]] = row.id
    return ids
