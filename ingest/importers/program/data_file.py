"""Read a .ptd, which holds a program's external weights, in either of its layouts."""

import math
import struct
from collections import Counter

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.flatbuffer import I8, I32, U8, U32, U64, Table, pick, root_table
from etdb.ingest.decoding.layout import checked_shape, flatbuffer_dtype, strided_tensor, strides_of
from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.importers.program.reader import read_header, read_segment
from etdb.ingest.records.program import DataEntry, DataFile
from etdb.values.dtypes import item_size

#: The flatbuffer's offset and size, then those of the segments.
_HEADER = struct.Struct("<16xQQQQ")


def read_data_file(span: Span) -> DataFile:
    if span.read(4, 8) != b"FT01FH01":
        raise FormatError("cut short or not a .ptd: it lacks the identifiers FT01 and FH01")
    offset, size, base, total = _HEADER.unpack(span.part(0, _HEADER.size, "the header").read())
    tables = span.part(0, offset + size, "the table of contents")
    root = root_table(tables)
    span.part(base if total else 0, total, "the data")
    base = min(base, span.size)  # If every segment is empty, nothing pads the file up to them.
    data = span.part(base, span.size - base)
    # The root's fields moved after 0.6, under the same identifier.
    is_old = root.has(3) or root.has(4)
    segments = [read_segment(table, data) for table in root.tables(3 if is_old else 1)]
    allowance = Allowance(span.size)
    entries = (
        [_old_tensor(table, segments, allowance) for table in root.tables(2)] if is_old else []
    )
    entries += [_entry(table, segments, allowance) for table in root.tables(4 if is_old else 2)]
    for name, count in Counter(entry.name for entry in entries).items():
        if count > 1:
            raise FormatError(f"damaged: two entries are named {name!r}")
    return DataFile(entries, span, read_header(tables, b"FH01"), tables)


def _entry(table: Table, segments: list[Span], allowance: Allowance) -> DataEntry:
    segment = pick(segments, table.integer(1, U32), "segment")
    layout = table.table(2)
    tensor = _tensor(layout, 0, segment, allowance) if layout else None
    return DataEntry(table.string(0), allowance.use(segment), tensor)


def _old_tensor(table: Table, segments: list[Span], allowance: Allowance) -> DataEntry:
    """Read a tensor of the old layout, where tensors share a segment and only shapes give sizes."""
    segment = pick(segments, table.integer(4, U32), "segment")
    offset = table.integer(5, U64)
    rest = segment.part(offset, max(segment.size - offset, 0), "a tensor")
    tensor = _tensor(table, 1, rest, allowance)
    if tensor is None:
        raise FormatError("damaged: a tensor has an element type that its release did not have")
    return DataEntry(table.string(0), allowance.use(rest.part(0, tensor.data.size)), tensor)


def _tensor(table: Table, field: int, storage: Span, allowance: Allowance) -> Tensor | None:
    """Read a tensor from the three fields at `field`. Return None if its dtype is unknown."""
    dtype = flatbuffer_dtype(table.integer(field, I8))
    shape = checked_shape(table.integers(field + 1, I32))
    width = item_size(dtype)
    if width is None:
        return None
    storage = storage.part(0, math.prod(shape) * width, "a tensor")
    tensor = strided_tensor(storage, dtype, shape, strides_of(shape, table.integers(field + 2, U8)))
    return allowance.view(tensor, storage)
