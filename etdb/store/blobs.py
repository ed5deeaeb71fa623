"""Read stored bytes back, from the database or from the file that they were left in."""

import hashlib
import io
import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.errors import InputError, NoDataError
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.values import dtypes

#: A multiple of every element's size.
_CHUNK_BYTES = 1 << 20
_LOAD_AGAIN = "Its content is too large to store, so load it again from where it is now"
_FIND = sa.select(
    *(column for column in s.blob.c if column is not s.blob.c.content),
    sa.func.length(s.blob.c.content).label("stored_bytes"),  # This does not read the content.
    sa.case((s.blob.c.size_bytes <= _CHUNK_BYTES, s.blob.c.content)).label("small_content"),
).where(s.blob.c.id == sa.bindparam("id"))

#: `SmallBlobs` holds at most the product of these three, which is 32 MiB.
_SMALL_BYTES, _IDS_IN_PAGE, _PAGES = 16 << 10, 64, 32
_FIND_SMALL = sa.select(s.blob.c.id, s.blob.c.content).where(
    s.blob.c.id.between(sa.bindparam("first"), sa.bindparam("last")),
    s.blob.c.size_bytes <= _SMALL_BYTES,
)


def read_blob(connection: sa.Connection, blob_id: int) -> bytes:
    content = io.BytesIO()  # Unlike a join, this never holds the bytes twice.
    content.writelines(blob_chunks(connection, blob_id))
    return content.getvalue()


def read_array(
    connection: sa.Connection, blob_id: int, dtype: str, shape: tuple[int, ...]
) -> NDArray[Any]:
    """Decode a blob to a new, writable array, with no other copy of it in memory."""
    array = np.empty(math.prod(shape), dtypes.to_array(b"", dtype).dtype)
    filled = 0
    for chunk in blob_chunks(connection, blob_id):
        numbers = dtypes.to_array(chunk, dtype)
        array[filled : filled + numbers.size] = numbers
        filled += numbers.size
    return array[:filled].reshape(shape)


def blob_chunks(connection: sa.Connection, blob_id: int) -> Iterator[bytes]:
    """Yield a blob's bytes in order. A file that has changed raises only after its last chunk."""
    blob = connection.execute(_FIND, {"id": blob_id}).one()
    if blob.small_content is not None:
        yield bytes(blob.small_content)
    elif blob.stored_bytes is not None:
        yield from _from_content(connection, blob)
    elif blob.is_in_pieces:
        yield from _from_pieces(connection, blob)
    elif blob.path is not None:
        yield from _from_file(blob)
    else:
        raise NoDataError(
            "the weights or the program came from an object in memory, and were too large to "
            "store; save the ETRecord and the .pte, and load those files"
        )


class SmallBlobs:
    """Reads small blobs with their neighbours, since a query costs far more than one of them.

    A run's values are stored in the order in which they were computed, and mostly read in it.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self._page = lru_cache(_PAGES)(partial(_read_page, connection))

    def get(self, blob_id: int) -> bytes | None:
        """Return a blob's bytes, or None if it is large or not stored whole."""
        return self._page(blob_id // _IDS_IN_PAGE).get(blob_id)


def _read_page(connection: sa.Connection, page: int) -> dict[int, bytes | None]:
    ids = {"first": page * _IDS_IN_PAGE, "last": (page + 1) * _IDS_IN_PAGE - 1}
    return dict(connection.execute(_FIND_SMALL, ids).all())


class BlobParts:
    """Reads parts of a .pte or .ptd, without reading the rest of it."""

    def __init__(self, connection: sa.Connection, blob_id: int) -> None:
        self._connection = connection
        self._blob = connection.execute(_FIND, {"id": blob_id}).one()
        sizes = sa.select(s.piece.c.id, sa.func.length(s.piece.c.content)).join(s.blob_piece)
        sizes = sizes.where(s.blob_piece.c.blob_id == blob_id).order_by(s.blob_piece.c.position)
        pieces = connection.execute(sizes).all()
        self._piece_ids = [piece_id for piece_id, _ in pieces]
        self._starts = list(accumulate((size for _, size in pieces), initial=0))

    def read(self, offset: int, size: int) -> bytes:
        """A file that the bytes were left in is not checked against their hash."""
        blob = self._blob
        if self._piece_ids:
            first, last = (bisect_right(self._starts, at) - 1 for at in (offset, offset + size - 1))
            content = b"".join(map(self._piece, self._piece_ids[first : last + 1]))
            return content[offset - self._starts[first] :][:size]
        if blob.path is None:
            return read_blob(self._connection, blob.id)[offset : offset + size]
        try:
            with Path(blob.path).open("rb") as file:
                file.seek(blob.offset_bytes + offset)
                content = file.read(size)
        except OSError as error:
            raise InputError(blob.path, f"{error.strerror}. {_LOAD_AGAIN}") from error
        if len(content) < size:
            raise _changed(blob)
        return content

    def _piece(self, piece_id: int) -> bytes:
        query = sa.select(s.piece.c.content).where(s.piece.c.id == piece_id)
        return bytes(self._connection.execute(query).scalar_one())


def _changed(blob: Row) -> InputError:
    return InputError(blob.path, f"it has changed since it was loaded. {_LOAD_AGAIN}")


def _from_content(connection: sa.Connection, blob: Row) -> Iterator[bytes]:
    driver: Any = connection.connection.driver_connection
    if hasattr(driver, "blobopen"):  # SQLite, from Python 3.11.
        with driver.blobopen(s.blob.name, "content", blob.id, readonly=True) as content:
            yield from iter(lambda: content.read(_CHUNK_BYTES), b"")
        return
    # SQLite reads the whole value for each `substr`. PostgreSQL does if it has compressed it.
    step = blob.stored_bytes if connection.dialect.name == "sqlite" else 16 * _CHUNK_BYTES
    for start in range(0, blob.stored_bytes, step):
        part = sa.select(sa.func.substr(s.blob.c.content, start + 1, step))
        yield bytes(connection.execute(part.where(s.blob.c.id == blob.id)).scalar_one())


def _from_pieces(connection: sa.Connection, blob: Row) -> Iterator[bytes]:
    part = s.blob_piece.c
    pieces = sa.select(s.piece.c.content).join(s.blob_piece).where(part.blob_id == blob.id)
    pending = bytearray()  # A piece may end inside an element.
    for piece in connection.scalars(pieces.order_by(part.position)):
        pending += piece
        if len(pending) >= _CHUNK_BYTES:
            yield bytes(pending[:_CHUNK_BYTES])
            del pending[:_CHUNK_BYTES]
    yield bytes(pending)


def _from_file(blob: Row) -> Iterator[bytes]:
    digest = hashlib.sha256()
    try:
        with Path(blob.path).open("rb") as file:
            file.seek(blob.offset_bytes)
            for start in range(0, blob.size_bytes, _CHUNK_BYTES):
                size = min(_CHUNK_BYTES, blob.size_bytes - start)
                if len(chunk := file.read(size)) < size:
                    raise _changed(blob)
                digest.update(chunk)
                yield chunk
    except OSError as error:
        raise InputError(blob.path, f"{error.strerror}. {_LOAD_AGAIN}") from error
    if digest.hexdigest() != blob.sha256:
        raise _changed(blob)
