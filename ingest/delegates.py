"""Rows for a delegate."""

from __future__ import annotations

from etdb.ingest.backends import backend_named
from etdb.ingest.formats.records.program import Delegate
from etdb.ingest.formats.span import FormatError
from etdb.store import schema as s
from etdb.store.literals import shape_text
from etdb.store.writer import Writer


def write_delegate(
    writer: Writer, owners: dict[str, int], position: int, delegate: Delegate
) -> int:
    # A blob is the backend's business: one that etdb cannot read does not stop the load.
    try:
        ops, note = backend_named(delegate.backend).read_ops(delegate.blob), None
    except FormatError as error:
        ops, note = [], f"its blob cannot be read: {error}"
    delegate_id = writer.add(
        s.delegate,
        **owners,
        position=position,
        backend=delegate.backend,
        size_bytes=delegate.blob.size,
        note=note,
    )
    for number, op in enumerate(ops):
        columns = op._asdict() | {"shape": shape_text(op.shape)}
        writer.add(s.backend_op, delegate_id=delegate_id, position=number, **columns)
    return delegate_id
