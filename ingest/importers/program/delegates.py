"""Write a delegate: its compile specs, and what etdb can read of its blob."""

from collections import Counter

import sqlalchemy as sa

from etdb.ingest.backends import backend_named
from etdb.ingest.backends.base import MemoryUse
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.graph import Export, Graph
from etdb.ingest.records.program import BackendOp, Delegate, Program
from etdb.ingest.rows.graphs import write_export
from etdb.store import schema as s
from etdb.store.writer import Columns, Writer
from etdb.values.literals import shape_text
from etdb.values.stages import TOSA_STAGE

#: A blob is decoded for each call of it, up to so many times the program's size, or so many bytes.
DECODED_RATIO, DECODED_ALWAYS = 16, 4 << 20
_MOST_BYTES = 1 << 48
_OVERUSED = "its blob is not read: the program calls its backend's blobs too often for its size"


def compiled_model(delegate: Delegate) -> Span:
    """Return what its backend's methods read: its blob, or the named data that this refers to."""
    return backend_named(delegate.backend).locate(delegate.blob, delegate.named_data)


def overused_backends(program: Program) -> set[str]:
    """Return the backends whose blobs would decode to far more than the program holds."""
    totals: Counter[str] = Counter()
    limit = max(DECODED_ALWAYS, DECODED_RATIO * program.data.size)
    for method in program.methods:
        for index, calls in Counter(step.delegate for step in method.instructions).items():
            if index is None or totals[name := method.delegates[index].backend] > limit:
                continue
            blob = compiled_model(method.delegates[index])
            try:
                totals[name] += calls * backend_named(name).decoded_bytes(blob)
            except FormatError:
                totals[name] += calls * blob.size
    return {name for name, total in totals.items() if total > limit}


def write_delegate(
    writer: Writer, owners: dict[str, int], position: int, delegate: Delegate, is_read: bool
) -> int:
    columns, ops, graph = _read_blob(delegate, is_read)
    export = graph and Export(graph, f"{TOSA_STAGE}{position}")
    delegate_id = writer.add(
        s.delegate,
        **owners,
        position=position,
        backend=delegate.backend,
        size_bytes=delegate.blob.size,
        tosa_stage_id=export and _write_stage(writer, owners, export),
        **columns,
    )
    for number, (name, data) in enumerate(delegate.compile_specs):
        text = _as_text(data)
        writer.add_keyed(
            s.compile_spec,
            delegate_id=delegate_id,
            position=number,
            name=name,
            content=data.hex() if text is None else text,
            is_hex=text is None,
        )
    _write_ops(writer, delegate_id, ops)
    _write_memory(writer, delegate_id, delegate, columns["note"])
    return delegate_id


def rewrite_delegate(writer: Writer, delegate_id: int, delegate: Delegate, is_read: bool) -> None:
    """Replace what a stored delegate's rows say of its blob. Its TOSA graph stays."""
    columns, ops, _ = _read_blob(delegate, is_read)
    writer.update(s.delegate, delegate_id, **columns)
    writer.delete(s.backend_op, s.backend_op.c.delegate_id == delegate_id)
    _write_ops(writer, delegate_id, ops)
    writer.delete(s.delegate_memory, s.delegate_memory.c.delegate_id == delegate_id)
    _write_memory(writer, delegate_id, delegate, columns["note"])


def _read_blob(delegate: Delegate, is_read: bool) -> tuple[Columns, list[BackendOp], Graph | None]:
    """Return the columns of `delegate` that come from its blob, its operations and its graph."""
    backend, blob = backend_named(delegate.backend if is_read else None), compiled_model(delegate)
    # A blob's format is up to its backend, so one that etdb cannot read does not stop the load.
    try:
        ops, graph = backend.read_ops(blob), backend.read_graph(blob)
        scratch_bytes, note = backend.scratch_bytes(blob), None if is_read else _OVERUSED
    except FormatError as error:
        ops, graph, scratch_bytes, note = [], None, None, f"its blob cannot be read: {error}"
    target = backend.target(dict(delegate.compile_specs), blob)
    return {"target": target, "scratch_bytes": scratch_bytes, "note": note}, ops, graph


def _write_ops(writer: Writer, delegate_id: int, ops: list[BackendOp]) -> None:
    for number, op in enumerate(ops):
        columns = op._asdict() | {"shape": shape_text(op.shape)}
        columns["input_positions"] = shape_text(columns.pop("inputs") or None)
        writer.add(s.backend_op, delegate_id=delegate_id, position=number, **columns)


def _write_memory(writer: Writer, delegate_id: int, delegate: Delegate, note: str | None) -> None:
    """Write what the backend allocates for it. `note` says why its blob was not read."""
    backend, specs = backend_named(delegate.backend), dict(delegate.compile_specs)
    try:
        uses = (
            [MemoryUse.unknown(note)] if note else backend.memory(specs, compiled_model(delegate))
        )
    except FormatError as error:
        uses = [MemoryUse.unknown(f"its blob cannot be read: {error}")]
    if any((use.size_bytes or 0) > _MOST_BYTES for use in uses):
        uses = [MemoryUse.unknown("its blob gives sizes that no machine could hold")]
    for number, use in enumerate(uses):
        writer.add_keyed(
            s.delegate_memory, delegate_id=delegate_id, position=number, **use._asdict()
        )


def _write_stage(writer: Writer, owners: dict[str, int], export: Export) -> int:
    file = sa.select(s.program.c.artifact_id).where(s.program.c.id == owners["program_id"])
    artifact_id = writer.connection.execute(file).scalar_one()
    return write_export(writer, owners["method_id"], export, artifact_id)


def _as_text(data: bytes) -> str | None:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    if text.isspace():  # Far more likely a small number.
        return None
    return text if all(char.isprintable() or char in "\t\r\n" for char in text) else None
