"""Finding our row for one of theirs, when both databases hold the same thing under other ids."""

from __future__ import annotations

from collections import Counter
from typing import Any

import sqlalchemy as sa

from etdb.merge.references import owners, targets
from etdb.merge.sides import Ids
from etdb.store.schema.columns import Column
from etdb.store.writer import Writer

#: What tells a row from the others of its owner, in a table that has no hash.
_LABELS = ("name", "kind", "origin", "position")


class Counterparts:
    """A row's counterpart has the same labels, under the counterpart of its owner.

    Answers are remembered, so do not keep this beyond a change to the rows that were asked about.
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
            found |= self._pair_with_its_peers(table, their_id)
        return found.setdefault(their_id, None)

    def _pair_with_its_peers(self, table: sa.Table, their_id: int) -> dict[int, int | None]:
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
    """Rows whose labels are equal are told apart by their order."""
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
