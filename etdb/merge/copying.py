"""Copy rows, and all that they own, under new ids. Only the foreign keys are consulted."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import Any

import numpy as np
import sqlalchemy as sa

from etdb.merge.references import Selection, is_owner, owners, targets
from etdb.merge.shared import SHARED, shared_ids
from etdb.store.rows import Row
from etdb.store.schema.columns import ordered_tables
from etdb.store.writer import Writer, batches

#: How many rows without an id are held at once. Samples are nearly all of them.
_ROWS_AT_ONCE = 20_000

#: Returns our id for a row of theirs that is not being copied, if we have such a row.
Lookup = Callable[[sa.Table, int], int | None]


@dataclass
class _IdMap:
    """The old and new ids of the rows copied from one table, both in ascending order."""

    old: Sequence[int]
    new: range
    left_out: set[int] = field(default_factory=set)

    def get(self, old_id: int) -> int | None:
        index = bisect_left(self.old, old_id)
        is_in = index < len(self.old) and self.old[index] == old_id
        return self.new[index] if is_in and old_id not in self.left_out else None


class Copy:
    """Copies rows. If we lack a row's owner it is skipped; any other lost reference is null."""

    def __init__(self, source: sa.Connection, writer: Writer, lookup: Lookup) -> None:
        self._source = source
        self._writer = writer
        self._lookup = lookup
        self._id_maps: dict[sa.Table, _IdMap] = {}

    def run(self, roots: Selection, skip: Collection[sa.Table] = ()) -> None:
        """Copy the `roots` and what they own, except in the `skip` tables. Call it only once."""
        for table in ordered_tables():
            if table in skip:
                continue
            conditions = chain([roots[table]] if table in roots else [], self._owned(table))
            if "id" in table.c:
                self._copy_with_ids(table, conditions)
            else:
                for condition in conditions:
                    self._copy_keyed(table, condition)

    def new_id(self, table: sa.Table, old_id: int) -> int | None:
        id_map = self._id_maps.get(table)
        return (id_map and id_map.get(old_id)) or self._lookup(table, old_id)

    def _owned(self, table: sa.Table) -> Iterator[sa.ColumnElement[bool]]:
        for column in owners(table):
            if id_map := self._id_maps.get(targets(table)[column.name]):
                yield from (column.in_(list(batch)) for batch in batches(id_map.old))

    def _copy_with_ids(self, table: sa.Table, conditions: Iterator[sa.ColumnElement[bool]]) -> None:
        found = array("q")
        for condition in conditions:
            found.extend(self._source.scalars(sa.select(table.c.id).where(condition)))
        if not found:
            return
        old = array("q", np.unique(found).tobytes())
        self._id_maps[table] = _IdMap(old, self._writer.new_ids(table, len(old)))
        for batch in batches(old):
            query = sa.select(table).where(table.c.id.in_(list(batch))).order_by(table.c.id)
            self._write(table, self._source.execute(query).all())

    def _copy_keyed(self, table: sa.Table, condition: sa.ColumnElement[bool]) -> None:
        query = sa.select(table).where(condition).order_by(*table.primary_key)
        is_matrix = all(isinstance(c.type, sa.Integer) and not c.nullable for c in table.c)
        write = self._write_matrix if is_matrix else self._write
        with self._source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)) as result:
            for rows in result.partitions():
                write(table, rows)

    def _write(self, table: sa.Table, rows: Sequence[Row]) -> None:
        columns: dict[str, Sequence[Any]] = dict(
            zip(table.c.keys(), zip(*rows, strict=True), strict=True)
        )
        is_kept = [True] * len(rows)
        for name, target in targets(table).items():
            old = columns[name]
            ids = self._new_ids(target, sorted(set(old) - {None}))
            columns[name] = [ids.get(old_id) for old_id in old]
            lacking = {old_id for old_id, new_id in ids.items() if new_id is None}
            if lacking and is_owner(table.c[name]):
                is_kept = [kept and i not in lacking for kept, i in zip(is_kept, old, strict=True)]
        if id_map := self._id_maps.get(table):
            id_map.left_out.update(compress(columns["id"], (not kept for kept in is_kept)))
            columns["id"] = [id_map.get(old_id) for old_id in columns["id"]]
        kept = {name: list(compress(cells, is_kept)) for name, cells in columns.items()}
        self._writer.add_columns(table, **kept)

    def _write_matrix(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Write integer-only rows in bulk. The new ids keep them in the order of their key."""
        matrix = np.fromiter(chain.from_iterable(rows), np.int64).reshape(len(rows), -1)
        for name, target in targets(table).items():
            index = table.c.keys().index(name)
            old, inverse = np.unique(matrix[:, index], return_inverse=True)
            ids = self._new_ids(target, old.tolist())
            matrix[:, index] = np.array([ids[i] or 0 for i in old.tolist()], np.int64)[inverse]
            matrix = matrix[matrix[:, index] != 0]
        self._writer.add_integers(table, matrix)

    def _new_ids(self, table: sa.Table, old_ids: Sequence[int]) -> dict[int, int | None]:
        if table in SHARED:
            return {**shared_ids(self._source, self._writer, table, old_ids)}
        return {old_id: self.new_id(table, old_id) for old_id in old_ids}
