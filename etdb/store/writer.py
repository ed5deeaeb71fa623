"""Write and delete rows in bulk, inside a transaction that holds the write lock."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from etdb.store import dialects
from etdb.store import schema as s
from etdb.store.passwords import safe_columns
from etdb.store.rows import Row
from etdb.store.schema.columns import ordered_tables

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Columns = dict[str, Any]
_LIST_OF_PIECES = s.blob_piece.c.blob_id


class Writer:
    """Queues new rows and sends them a table at a time, before anything else is executed."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._bulk = dialects.bulk(connection)
        self._last_ids: dict[sa.Table, int] = {}
        self._queued: dict[sa.Table, _RowQueue] = defaultdict(_RowQueue)
        #: Ids by hash, for the rows of `blob` that `peek` cannot see.
        self.queued_blobs: dict[str, int] = {}

    @property
    def connection(self) -> sa.Connection:
        """The connection, with every queued row written."""
        self.flush()
        return self._connection

    def add(self, table: sa.Table, /, **row: Any) -> int:
        """Queue a row of a table that has an `id`, and return that id. Omitted columns are null."""
        row_id = row["id"] = self._last_ids[table] = (
            self._last_ids.get(table) or self._last_id(table)
        ) + 1
        self._queued[table].append(row)
        return row_id

    def new_ids(self, table: sa.Table, count: int) -> range:
        """Reserve ids for `add_columns`."""
        last = self._last_id(table)
        self._last_ids[table] = last + count
        return range(last + 1, last + 1 + count)

    def _last_id(self, table: sa.Table) -> int:
        if table in self._last_ids:
            return self._last_ids[table]
        return self._connection.exec_driver_sql(f"SELECT max(id) FROM {table.name}").scalar() or 0

    def add_columns(self, table: sa.Table, /, **columns: Sequence[Any]) -> None:
        """Write many rows, given by column. Omitted columns are null."""
        self._bulk.insert(self.connection, table, safe_columns(table, columns))

    def add_keyed(self, table: sa.Table, /, **row: Any) -> None:
        """Queue a row of a table that is keyed by its own columns."""
        self._queued[table].append(row)

    def add_integers(self, table: sa.Table, rows: NDArray[np.int64]) -> None:
        """Write a matrix that has the table's columns, sorted by the table's key."""
        self._bulk.insert_integers(self.connection, table, rows)

    def ids_by_hash(self, table: sa.Table, hashes: Sequence[str]) -> dict[str, int]:
        """Return the ids of the rows of a shared table that are already stored."""
        known: dict[str, int] = {}
        for batch in batches(hashes) if self._last_id(table) else ():
            query = sa.select(table.c.sha256, table.c.id).where(table.c.sha256.in_(batch))
            known.update((sha256, id_) for sha256, id_ in self.connection.execute(query))
        return known

    def share(self, table: sa.Table, rows: Sequence[Columns]) -> list[int]:
        """Return each row's id in a shared table, queueing those whose `sha256` is new."""
        ids = self.ids_by_hash(table, [row["sha256"] for row in rows])
        for row in rows:
            if row["sha256"] not in ids:
                ids[row["sha256"]] = self.add(table, **row)
        return [ids[row["sha256"]] for row in rows]

    def peek(self, query: sa.Executable, **parameters: Any) -> Row | None:
        """Return a query's first row without flushing, so queued rows are not seen."""
        return self._connection.execute(query, parameters).first()

    def flush(self) -> None:
        if not self._queued:
            return
        self.queued_blobs.clear()
        for table in ordered_tables():
            if queue := self._queued.pop(table, None):
                self._bulk.insert(self._connection, table, safe_columns(table, queue.columns()))

    def update(self, table: sa.Table, row_id: int, /, **values: Any) -> None:
        self.update_many(table, [{"id": row_id, **values}])

    def update_many(
        self, table: sa.Table, rows: Iterable[Columns], cleared: Iterable[str] = ()
    ) -> None:
        """Set columns of rows by their key.

        Where a row omits a column that another names, or that is in `cleared`, it is set to null.
        """
        queue = _RowQueue()
        for row in rows:
            queue.append(row)
        if columns := queue.columns():
            columns = dict.fromkeys(cleared, [None] * len(queue)) | columns
            self._bulk.update(self.connection, table, safe_columns(table, columns))

    def delete(self, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> None:
        """Delete rows, and all that they own.

        The foreign keys declare these cascades too, but the database would follow them a row at a
        time, and `sample` has no index by iteration: it would be scanned for each one deleted.
        """
        connection = self.connection
        if connection.scalar(sa.select(1).select_from(table).where(*conditions).limit(1)) is None:
            return
        for column, rule in _references_to(table):
            refers = column.in_(sa.select(table.c.id).where(*conditions))
            if rule == "SET NULL":
                connection.execute(column.table.update().where(refers).values({column.name: None}))
            elif not column.info.get("sibling"):
                self.delete(column.table, refers)
        connection.execute(table.delete().where(*conditions))

    def delete_unused_shared_rows(self) -> None:
        """Delete the rows that models share, once no model refers to them."""
        for table in (s.blob, s.piece, s.source, s.operator_text):
            users = [column for column, _ in _references_to(table) if column is not _LIST_OF_PIECES]
            unused = sa.and_(*(~sa.exists().where(column == table.c.id) for column in users))
            if table is s.blob:
                gone = _LIST_OF_PIECES.in_(sa.select(table.c.id).where(unused))
                self.connection.execute(s.blob_piece.delete().where(gone))
            self.connection.execute(table.delete().where(unused))


class _RowQueue:
    """Holds rows by column, which takes a fraction of the memory of a dict for each."""

    #: So few rows stay in the processor's cache until all their columns are read.
    _BATCH = 200

    def __init__(self) -> None:
        self._columns: dict[str, list[Any]] = {}
        self._count = 0
        self._recent: list[Columns] = []

    def __len__(self) -> int:
        return self._count + len(self._recent)

    def append(self, row: Columns) -> None:
        self._recent.append(row)
        if len(self._recent) == self._BATCH:
            self._transpose()

    def columns(self) -> dict[str, list[Any]]:
        """Return the cells of each column, with None where a row has none."""
        self._transpose()
        return self._columns

    def _transpose(self) -> None:
        for name in set().union(*self._recent) - self._columns.keys():
            self._columns[name] = [None] * self._count
        for name, cells in self._columns.items():
            cells += map(dict.get, self._recent, repeat(name))
        self._count += len(self._recent)
        self._recent = []


def batches(items: Sequence[Any], size: int = 500) -> Iterator[Sequence[Any]]:
    """Yield slices that are short enough for an IN list."""
    for start in range(0, len(items), size):
        yield items[start : start + size]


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
