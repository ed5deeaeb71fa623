"""Fill in the types of the constants in delegates' blobs, which format 0001 did not keep."""

from contextlib import suppress

import sqlalchemy as sa

from etdb.errors import InputError, NoDataError
from etdb.ingest.backends import backend_named
from etdb.ingest.decoding.span import FormatError, Span
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.rows import Row, grouped
from etdb.store.writer import Writer
from etdb.values.literals import shape_text


def read_constant_types(writer: Writer) -> None:
    """Read the types from the stored programs. They stay unknown if a program's bytes are gone."""
    u, connection = s.byte_use.c, writer.connection
    query = (
        sa.select(s.byte_use, s.delegate.c.backend, s.delegate.c.size_bytes, s.program.c.blob_id)
        .select_from(s.byte_use.join(s.delegate).join(s.program))
        .where(u.role != "blob", u.dtype.is_(None))
    )
    for blob_id, uses in grouped((use.blob_id, use) for use in connection.execute(query)).items():
        with suppress(InputError, NoDataError, FormatError):
            program = read_blob(connection, blob_id)
            for own in grouped((use.delegate_id, use) for use in uses).values():
                _update_delegate(writer, program, own)


def _update_delegate(writer: Writer, program: bytes, uses: list[Row]) -> None:
    first = uses[0]
    start = sa.select(sa.func.min(s.byte_range.c.offset_bytes)).join(s.byte_use)
    start = start.where(s.byte_use.c.delegate_id == first.delegate_id)
    offset = writer.connection.execute(start).scalar_one()
    blob = Span(program, 0, len(program)).part(offset, first.size_bytes)
    types = {
        (found.op_position, found.role, shape_text(found.shape)): found.dtype
        for found in backend_named(first.backend).constants(blob)
    }
    rows = (
        {"id": use.id, "dtype": types.get((use.backend_op_position, use.role, use.shape))}
        for use in uses
    )
    writer.update_many(s.byte_use, rows)
