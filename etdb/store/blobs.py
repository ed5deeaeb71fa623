"""Read stored bytes back, from the database or from the file that they were left in."""

import hashlib
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import InputError, NoDataError
from etdb.store import schema as s


def read_blob(connection: sa.Connection, blob_id: int) -> bytes:
    blob = connection.execute(sa.select(s.blob).where(s.blob.c.id == blob_id)).one()
    if blob.content is not None:
        return bytes(blob.content)
    if blob.is_in_pieces:
        part = s.blob_piece.c
        pieces = sa.select(s.piece.c.content).join(s.blob_piece).where(part.blob_id == blob_id)
        return b"".join(connection.scalars(pieces.order_by(part.position)))
    if blob.path is None:
        raise NoDataError("these bytes were too large to store; load them from a file instead")
    remedy = "Its content is too large to store, so load it again from where it is now"
    try:
        with Path(blob.path).open("rb") as file:
            file.seek(blob.offset_bytes)
            content = file.read(blob.size_bytes)
    except OSError as error:
        raise InputError(blob.path, f"{error.strerror}. {remedy}") from error
    if hashlib.sha256(content).hexdigest() != blob.sha256:
        raise InputError(blob.path, f"it has changed since it was loaded. {remedy}")
    return content
