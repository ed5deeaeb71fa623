"""Copy the rows that models share and that a hash identifies, such as blobs and stack traces."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import Row, rows_with
from etdb.store.schema.columns import ordered_tables
from etdb.store.writer import Writer, batches

SHARED = [table for table in ordered_tables() if "sha256" in table.c and not table.foreign_keys]

_BYTES_AT_ONCE = 16 << 20
_PIECES_AT_ONCE = 100
_IS_OUTSIDE = s.blob.c.content.is_(None) & ~s.blob.c.is_in_pieces


def shared_ids(
    source: sa.Connection, writer: Writer, table: sa.Table, old_ids: Sequence[int]
) -> dict[int, int]:
    """Return our id for each of their ids, copying the rows that we lack."""
    ids: dict[int, int] = {}
    size = table.c.get("size_bytes", sa.literal(0)).label("size_bytes")
    for batch in batches(old_ids):
        query = sa.select(table.c.id, table.c.sha256, size).where(table.c.id.in_(batch))
        theirs = source.execute(query.order_by(table.c.id)).all()
        ours = writer.ids_by_hash(table, [row.sha256 for row in theirs])
        for group in _small_groups([row for row in theirs if row.sha256 not in ours]):
            ours |= _copy(source, writer, table, group)
        ids |= {row.id: ours[row.sha256] for row in theirs}
    return ids


def _small_groups(rows: Sequence[Row]) -> Iterator[list[int]]:
    group: list[int] = []
    total = 0
    for row in rows:
        if group and total + row.size_bytes > _BYTES_AT_ONCE:
            yield group
            group, total = [], 0
        group.append(row.id)
        total += row.size_bytes
    if group:
        yield group


def _copy(source: sa.Connection, writer: Writer, table: sa.Table, ids: list[int]) -> dict[str, int]:
    """Copy rows, and return their new ids by hash."""
    added = {}
    query = sa.select(table).where(table.c.id.in_(ids)).order_by(table.c.id)
    for row in source.execute(query).all():
        added[row.sha256] = writer.add(table, **row._asdict())
        if table is s.blob and row.is_in_pieces:
            _copy_pieces(source, writer, row.id, added[row.sha256])
    writer.flush()
    return added


def _copy_pieces(source: sa.Connection, writer: Writer, their_blob: int, our_blob: int) -> None:
    for batch in batches(rows_with(source, s.blob_piece.c.blob_id, their_blob), _PIECES_AT_ONCE):
        ids = shared_ids(source, writer, s.piece, [row.piece_id for row in batch])
        for row in batch:
            references = {"blob_id": our_blob, "piece_id": ids[row.piece_id]}
            writer.add_keyed(s.blob_piece, **row._asdict() | references)


def fill_in_blobs(source: sa.Connection, writer: Writer) -> int:
    """Give our blobs the content, or else the path, that only they have. Return how many."""
    count = 0
    query = sa.select(s.blob).where(_IS_OUTSIDE).order_by(s.blob.c.id)
    for batch in batches(writer.connection.execute(query).all()):
        ours = {row.sha256: row for row in batch}
        theirs = sa.select(s.blob.c.id, s.blob.c.sha256, s.blob.c.path, _IS_OUTSIDE)
        found = source.execute(theirs.where(s.blob.c.sha256.in_(ours)).order_by(s.blob.c.id))
        for their_id, sha256, path, is_outside in found.all():
            if not is_outside or (path is not None and ours[sha256].path is None):
                [better] = rows_with(source, s.blob.c.id, their_id)
                writer.update_many(s.blob, [better._asdict() | {"id": ours[sha256].id}])
                _copy_pieces(source, writer, their_id, ours[sha256].id)
                count += 1
    return count
