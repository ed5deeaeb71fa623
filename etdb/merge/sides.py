"""One model, as the two databases hold it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from etdb.ingest.rows.artifacts import Model
from etdb.merge.outcomes import Remarks
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer

#: For each table, our id by their id.
Ids = dict[sa.Table, dict[int, int]]


@dataclass
class Sides:
    """What is read from `source` is theirs; what `writer` writes is ours."""

    source: sa.Connection
    source_name: str
    theirs: Model
    writer: Writer
    ours: Model
    is_new: bool
    remarks: Remarks
    method_ids: dict[int, int] = field(default_factory=dict)

    def ids(self) -> Ids:
        """Those from which all others are found."""
        return {s.model: {self.theirs.id: self.ours.id}, s.method: self.method_ids}

    def their_rows(self, column: sa.Column[Any], value: int) -> Sequence[Row]:
        return rows_with(self.source, column, value)

    def our_rows(self, column: sa.Column[Any], value: int) -> Sequence[Row]:
        return rows_with(self.writer.connection, column, value)


def rows_with(connection: sa.Connection, column: sa.Column[Any], value: int) -> Sequence[Row]:
    query = sa.select(column.table).where(column == value).order_by(*column.table.primary_key)
    return connection.execute(query).all()
