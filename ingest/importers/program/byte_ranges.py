"""Write the ranges that account for every byte of a .pte or .ptd, and what uses each range."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import sqlalchemy as sa

from etdb.ingest.backends import backend_named
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.program.delegates import compiled_model
from etdb.ingest.importers.program.tiling import Depth, Tiling
from etdb.ingest.records.program import DataFile, Delegate, Method, Program
from etdb.ingest.records.weight_names import module_of
from etdb.store import schema as s
from etdb.store.writer import Columns, Writer
from etdb.values.literals import shape_text

_HASH_IN_KEY = re.compile(r"[0-9a-f]{64}$")  # Backends key their weights by content.


def write_program_ranges(
    writer: Writer, program_id: int, program: Program, unread: set[str]
) -> None:
    """Write the ranges, after the tensors and delegates. `unread` backends' blobs stay whole."""
    tiling = _with_tables(program)
    for span in program.inline_data:
        tiling.claim(span, Depth.INLINE, "unreferenced")
    for key, span in program.named_data.items():
        tiling.claim(span, Depth.DATA, "named data", use=_key_use(key))
    query = sa.select(s.method.c.name, s.method.c.id).where(s.method.c.program_id == program_id)
    method_ids = {row.name: row.id for row in writer.connection.execute(query)}
    for method in program.methods:
        _claim_tensors(writer, tiling, method_ids[method.name], method)
        _claim_delegates(writer, tiling, method_ids[method.name], method, unread)
    _write(writer, tiling, program_id=program_id)


def write_data_ranges(writer: Writer, data_file_id: int, file: DataFile) -> None:
    tiling = _with_tables(file)
    for entry in file.entries:
        use = _key_use(entry.name)
        if entry.tensor and not use["sha256"]:
            use |= _weight_columns(entry.name) | {"shape": shape_text(entry.tensor.shape)}
        kind = "constants" if "weight_name" in use else "named data"
        tiling.claim(entry.span, Depth.DATA, kind, use=use)
    _write(writer, tiling, data_file_id=data_file_id)


def _with_tables(file: Program | DataFile) -> Tiling:
    tiling = Tiling(file.data)
    tiling.claim(file.tables, Depth.TABLES, "tables")
    tiling.claim(file.header, Depth.INLINE, "header")
    return tiling


def _key_use(key: str) -> Columns:
    stated = _HASH_IN_KEY.search(key)
    return {"role": "key", "data_key": key, "sha256": stated and stated.group()}


def _weight_columns(name: str | None) -> Columns:
    return {"weight_name": name, "module": module_of(name)} if name else {}


def _ids_by_position(writer: Writer, table: sa.Table, method_id: int) -> dict[int, int]:
    query = sa.select(table.c.position, table.c.id).where(table.c.method_id == method_id)
    return dict(writer.connection.execute(query).all())


def _claim_tensors(writer: Writer, tiling: Tiling, method_id: int, method: Method) -> None:
    ids = _ids_by_position(writer, s.program_tensor, method_id)
    for index, tensor in method.tensors.items():
        if tensor.data is None and not tensor.is_external:
            continue
        use = {"role": "tensor", "method_id": method_id, "program_tensor_id": ids[index]}
        use |= _weight_columns(tensor.qualified_name) | {"shape": shape_text(tensor.shape)}
        if tensor.data is None:
            writer.add(s.byte_use, **use, data_key=tensor.qualified_name)
        else:
            use["sha256"] = None if tensor.qualified_name else tiling.sha256(tensor.data)
            kind = "constants" if tensor.arena is None else "initial values"
            tiling.claim(tensor.data, Depth.DATA, kind, use=use)


def _claim_delegates(
    writer: Writer, tiling: Tiling, method_id: int, method: Method, unread: set[str]
) -> None:
    ids = _ids_by_position(writer, s.delegate, method_id)
    calls = [step.delegate for step in method.instructions if step.delegate is not None]
    for position, index in enumerate(calls):
        delegate = method.delegates[index]
        user = {"method_id": method_id, "delegate_id": ids[position]}
        whole = user | {"role": "blob"}
        tiling.claim(delegate.blob, Depth.DATA, "delegate", use=whole)
        if delegate.backend in unread:
            continue
        for part, span in _sections(delegate):
            tiling.claim(span, Depth.SECTION, "delegate", part, whole)
        for data, use in _constants(delegate):
            if isinstance(data, str):
                writer.add(s.byte_use, **_key_use(data) | user | use)
            else:
                use |= user | {"sha256": tiling.sha256(data)}
                tiling.claim(data, Depth.WEIGHT, "delegate", "weights", use)


def _sections(delegate: Delegate) -> list[tuple[str, Span]]:
    """Return the blob's sections, or none if they overlap or are out of bounds."""
    blob = compiled_model(delegate)
    try:
        found = backend_named(delegate.backend).sections(blob)
    except FormatError:
        return []
    found = sorted((item for item in found if item[1].size), key=lambda item: item[1].offset)
    bounds = [bound for _, span in found for bound in (span.offset, span.offset + span.size)]
    is_ordered = all(a <= b for a, b in pairwise([blob.offset, *bounds, blob.offset + blob.size]))
    return found if is_ordered and all(span.buffer is blob.buffer for _, span in found) else []


def _constants(delegate: Delegate) -> Iterator[tuple[Span | str, Columns]]:
    with suppress(FormatError):  # A blob that cannot be read is counted whole.
        for found in backend_named(delegate.backend).constants(compiled_model(delegate)):
            use = {"role": found.role, "backend_op_position": found.op_position}
            use |= {"shape": shape_text(found.shape), "dtype": found.dtype}
            yield found.data, use | {"name_in_blob": found.name}


def _write(writer: Writer, tiling: Tiling, **file: int) -> None:
    for offset, size, claim in tiling.tiles():
        range_id = writer.add(
            s.byte_range,
            **file,
            offset_bytes=offset,
            size_bytes=size,
            kind=claim.kind,
            part=claim.part,
        )
        for use in claim.uses:
            writer.add(s.byte_use, byte_range_id=range_id, **use)
