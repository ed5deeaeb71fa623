"""Read a stored program or tensor back."""

from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.errors import NoDataError, UsageError
from etdb.store import names
from etdb.store import schema as s
from etdb.store.blobs import SmallBlobs, read_array, read_blob
from etdb.store.rows import Row
from etdb.values import dtypes
from etdb.values.literals import parse_scalar, parse_sizes


def program(connection: sa.Connection, name: str | None) -> bytes:
    model, _ = names.find(connection, name)
    blob_id = connection.scalar(sa.select(s.program.c.blob_id).filter_by(model_id=model.id))
    if blob_id is None:
        raise NoDataError(f"model {model.name!r} has no program; load its .pte or its bundle")
    return read_blob(connection, blob_id)


def tensor(connection: sa.Connection, which: int | str, name: str | None) -> NDArray[Any]:
    if isinstance(which, str):
        return array_of(connection, _named(connection, which, name))
    row = connection.execute(sa.select(s.tensor).where(s.tensor.c.id == int(which))).first()
    if row is None:
        raise UsageError(f"no tensor has the id {which}")
    return array_of(connection, row)


def _named(connection: sa.Connection, tensor_name: str, name: str | None) -> Row:
    model, run = names.find(connection, name)
    own = sa.select(s.tensor).join(s.artifact).where(s.artifact.c.model_id == model.id)
    if run is not None:
        own = own.where(sa.func.coalesce(s.artifact.c.run_id, run.id) == run.id)
    rows = connection.execute(own.where(s.tensor.c.name == tensor_name)).all()
    if not rows:
        choices = connection.scalars(own.with_only_columns(s.tensor.c.name).distinct()).all()
        raise names.unknown("tensor", tensor_name, sorted(choices))
    if len({(row.blob_id, row.literal) for row in rows}) > 1:
        ids = names.listed([str(row.id) for row in rows])
        raise UsageError(f"different tensors are called {tensor_name!r}; give one's id: {ids}")
    return rows[0]


class ArrayReader:
    """Does what `array_of` does, and far more quickly for many small tensors."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._small = connection, SmallBlobs(connection)

    def __call__(self, row: Row) -> NDArray[Any]:
        is_decodable = row.literal is None and row.blob_id and dtypes.item_size(row.dtype)
        if is_decodable and (content := self._small.get(row.blob_id)):
            return dtypes.to_array(content, row.dtype).reshape(parse_sizes(row.shape) or ()).copy()
        return array_of(self._connection, row)


def array_of(connection: sa.Connection, row: Row) -> NDArray[Any]:
    """Return the data of a row of `tensor`. A scalar becomes a 0-dimensional array."""
    if row.literal is not None:
        return np.array(parse_scalar(row.dtype, row.literal))
    if row.blob_id is None and (row.graph_id or row.operator_id):
        cause = row.missing_reason or "only its statistics were recorded"
        raise NoDataError(f"the numbers of {row.name} cannot be read: {cause}")
    if row.blob_id is None or dtypes.item_size(row.dtype) is None:
        raise NoDataError(f"the numbers of {row.name} ({row.dtype}) cannot be read")
    shape = parse_sizes(row.shape) or ()
    return read_array(connection, row.blob_id, row.dtype, shape)
