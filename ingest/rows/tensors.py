"""Write tensors and scalars, with their statistics and their bytes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.rows.artifacts import storable_path
from etdb.ingest.rows.pieces import write_pieces
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values import dtypes
from etdb.values.dtypes import Scalar
from etdb.values.literals import scalar_text, shape_text

#: A file up to this size is stored whole. Of a larger one, only small tensors are.
STORED_FILE_BYTES = 64 << 20
STORED_PIECE_BYTES = 16 << 10
#: Bytes from memory have no file to go back to, and are stored up to what SQLite takes.
STORED_MEMORY_BYTES = 900 << 20

_QUEUED_BLOBS = 1000
#: Few enough elements to fit the processor's cache, and for bytes' squares to add up in 32 bits.
_SLICE = 1 << 15
#: From this size, looking a tensor's statistics up is quicker than computing them.
_LOOKED_UP_BYTES = 256 << 10
_STATISTICS = ("min_value", "max_value", "mean_value", "l2_norm", "nan_count", "infinity_count")
_FIND_STATISTICS = (
    sa.select(*s.tensor.c[_STATISTICS])
    .where(s.tensor.c.blob_id == sa.bindparam("blob_id"), s.tensor.c.dtype == sa.bindparam("dtype"))
    .where(s.tensor.c.kind == "weight")
    .limit(1)
)
_FIND_BLOB = sa.select(
    s.blob.c.id, (s.blob.c.content.is_(None) & ~s.blob.c.is_in_pieces).label("is_outside")
).where(s.blob.c.sha256 == sa.bindparam("sha256"))


class UnstoredSpan(Span):
    """Bytes in memory of which only the hash and statistics are kept. Read them by `chunks`."""


def write_blob(writer: Writer, span: Span, in_pieces: bool = False) -> int:
    """Return the id of the blob for these bytes, storing them or their path if need be."""
    if span.sha256 in writer.queued_blobs:
        return writer.queued_blobs[span.sha256]
    known = writer.peek(_FIND_BLOB, sha256=span.sha256)
    # Bytes that cannot be kept must not erase the path of a file that has them.
    if known is not None and (not known.is_outside or _cannot_be_stored(span)):
        return int(known.id)
    columns = _storage_columns(span, in_pieces)
    if known is None:
        blob_id = writer.add(s.blob, sha256=span.sha256, size_bytes=span.size, **columns)
    else:
        blob_id = known.id
        writer.update(s.blob, blob_id, **columns)
    if columns["is_in_pieces"]:
        write_pieces(writer, blob_id, span)
    # A model's many small tensors are inserted together. Large ones must not pile up in memory.
    if known is None and columns["content"] is not None and span.size <= STORED_PIECE_BYTES:
        writer.queued_blobs[span.sha256] = blob_id
    if span.sha256 not in writer.queued_blobs or len(writer.queued_blobs) >= _QUEUED_BLOBS:
        writer.flush()
    return blob_id


def _cannot_be_stored(span: Span) -> bool:
    return isinstance(span, UnstoredSpan) or (span.path is None and span.size > STORED_MEMORY_BYTES)


def _storage_columns(span: Span, in_pieces: bool) -> dict[str, Any]:
    empty = {"content": None, "path": None, "offset_bytes": None, "is_in_pieces": False}
    if _cannot_be_stored(span):
        return empty
    if span.path and len(span.buffer) > STORED_FILE_BYTES and span.size > STORED_PIECE_BYTES:
        return empty | {"path": storable_path(span.path), "offset_bytes": span.offset}
    return empty | ({"is_in_pieces": True} if in_pieces else {"content": span.read()})


def follow_moved_file(writer: Writer, model_id: int, span: Span) -> None:
    """Update the stored paths into a large file when it is loaded again from a new path."""
    if span.path is None or span.size <= STORED_FILE_BYTES:
        return
    this_file = (s.artifact.c.model_id == model_id, s.artifact.c.sha256 == span.sha256)
    old = writer.connection.scalar(sa.select(s.artifact.c.path).where(*this_file))
    new = storable_path(span.path)
    if old is None or old == new:
        return
    artifact = sa.select(s.artifact.c.id).where(*this_file)
    blobs = sa.union(
        *(
            sa.select(t.c.blob_id).where(t.c.artifact_id.in_(artifact))
            for t in (s.tensor, s.program, s.data_file)
        )
    )
    writer.connection.execute(
        s.blob.update().where(s.blob.c.path == old, s.blob.c.id.in_(blobs)).values(path=new)
    )
    writer.connection.execute(s.artifact.update().where(*this_file).values(path=new))


def write_tensor(writer: Writer, value: Tensor | Scalar, **columns: Any) -> int:
    """Write a row of `tensor`, and return its id. `columns` give its name, kind and owners."""
    if isinstance(value, Tensor):
        columns |= {"dtype": value.dtype, "shape": shape_text(value.shape)}
        columns["blob_id"] = blob_id = write_blob(writer, value.data)
        columns |= _stored_statistics(writer, value, blob_id) or statistics(value)
    else:
        columns |= {"dtype": type(value).__name__, "literal": scalar_text(value)}
    return writer.add(s.tensor, **columns)


def _stored_statistics(writer: Writer, tensor: Tensor, blob_id: int) -> dict[str, Any] | None:
    """Return those of an equal weight, if it is large. Each stage of an export repeats them."""
    if tensor.data.size < _LOOKED_UP_BYTES:
        return None
    twin = {"blob_id": blob_id, "dtype": tensor.dtype}
    row = writer.connection.execute(_FIND_STATISTICS, twin).first()
    return None if row is None else row._asdict()


def statistics(tensor: Tensor) -> dict[str, float | int | None]:
    """Return a tensor's statistics, computed in float64. Complex and unknown types have none."""
    if dtypes.item_size(tensor.dtype) is None or tensor.dtype.startswith("complex"):
        return {}
    count = nans = infinities = 0
    total = squares = 0.0
    low, high = math.inf, -math.inf
    with np.errstate(all="ignore"):
        for numbers in _widened(tensor):
            # A sum is finite only if every term is, which spares most tensors a pass.
            if not math.isfinite(subtotal := float(numbers.sum(dtype=numbers.dtype))):
                nans += int(np.isnan(numbers).sum())
                infinities += int(np.isinf(numbers).sum())
                numbers = numbers[np.isfinite(numbers)]
                subtotal = float(numbers.sum())
            if numbers.size:
                count += numbers.size
                total += subtotal
                low, high = min(low, float(numbers.min())), max(high, float(numbers.max()))
                squares += float(np.square(numbers, out=numbers).sum(dtype=numbers.dtype))
    return {
        "min_value": low if count else None,
        "max_value": high if count else None,
        "mean_value": total / count if count else None,
        "l2_norm": math.sqrt(squares) if count else None,
        "nan_count": nans,
        "infinity_count": infinities,
    }


def _widened(tensor: Tensor) -> Iterator[NDArray[Any]]:
    """Yield copies of slices, as float64. For bytes, int32 is as exact and quicker."""
    for chunk in tensor.data.chunks():
        numbers = dtypes.to_array(chunk, tensor.dtype)
        wide = np.int32 if numbers.itemsize == 1 else np.float64
        for start in range(0, numbers.size, _SLICE):
            yield numbers[start : start + _SLICE].astype(wide)


def has_logged(connection: sa.Connection, artifact_id: int) -> bool:
    own = sa.exists().where(s.tensor.c.artifact_id == artifact_id, s.tensor.c.kind == "logged")
    return bool(connection.scalar(sa.select(own)))
