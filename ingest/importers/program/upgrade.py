"""Read the stored programs again in an upgrade, for what an earlier release did not understand."""

import sqlalchemy as sa

from etdb.errors import InputError, NoDataError
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.program.byte_ranges import write_program_ranges
from etdb.ingest.importers.program.constants import constant_outputs
from etdb.ingest.importers.program.delegates import overused_backends, rewrite_delegate
from etdb.ingest.importers.program.needs import memory_columns, write_needs
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.records.program import Method, Program
from etdb.store import gaps
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.writer import Writer


def reread_programs(connection: sa.Connection) -> None:
    """Fill in the methods' signatures, what they need, and what the delegates' blobs hold."""
    writer = Writer(connection)
    for stored in connection.execute(sa.select(s.program).order_by(s.program.c.id)).all():
        try:
            data = read_blob(connection, stored.blob_id)
            program = read_program(Span(data, 0, len(data)))
        except (InputError, NoDataError, FormatError):
            # A program whose bytes are gone keeps the rows that it has.
            writer.update(s.artifact, stored.artifact_id, upgrade_gap=gaps.PROGRAM)
        else:
            complete_program(writer, stored.artifact_id, program)
    writer.flush()


def complete_program(writer: Writer, artifact_id: int, program: Program) -> None:
    """Write what an earlier release left out of the rows of this file's program."""
    connection, m = writer.connection, s.method.c
    stored = sa.select(s.program.c.id).where(s.program.c.artifact_id == artifact_id)
    program_id = connection.scalar(stored)
    if program_id is None:  # Another file has since supplied it.
        return
    query = sa.select(m.name, m.id).where(m.program_id == program_id)
    method_ids = {row.name: row.id for row in connection.execute(query)}
    unread = overused_backends(program)
    for method in program.methods:
        _complete_signature(writer, method_ids[method.name], method)
        _rewrite_delegates(writer, method_ids[method.name], method, unread)
    writer.delete(s.program_need, s.program_need.c.program_id == program_id)
    write_needs(writer, program_id, program, method_ids)
    if any(method.delegates for method in program.methods):
        writer.delete(s.byte_use, s.byte_use.c.method_id.in_(method_ids.values()))
        writer.delete(s.byte_range, s.byte_range.c.program_id == program_id)
        write_program_ranges(writer, program_id, program, unread)


def _complete_signature(writer: Writer, method_id: int, method: Method) -> None:
    c, literals = s.signature.c, constant_outputs(method)
    query = sa.select(c.id, c.kind, c.position).where(c.method_id == method_id)
    for row in writer.connection.execute(query).all():
        index = (method.inputs if row.kind == "input" else method.outputs)[row.position]
        columns = memory_columns(method, index, row.kind)
        writer.update(s.signature, row.id, literal=literals.get(row.position), **columns)


def _rewrite_delegates(writer: Writer, method_id: int, method: Method, unread: set[str]) -> None:
    c = s.delegate.c
    query = sa.select(c.id).where(c.method_id == method_id).order_by(c.position)
    called = [method.delegates[i.delegate] for i in method.instructions if i.delegate is not None]
    for delegate_id, delegate in zip(writer.connection.scalars(query).all(), called, strict=True):
        rewrite_delegate(writer, delegate_id, delegate, delegate.backend not in unread)
