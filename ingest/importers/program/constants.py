"""Read what a program's constant methods, such as `get_max_seq_len`, return."""

import json
import math
from contextlib import suppress

import sqlalchemy as sa

from etdb.errors import InputError, NoDataError
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.program import Method, ProgramTensor
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.rows import grouped
from etdb.store.views import view
from etdb.store.writer import Writer
from etdb.values.dtypes import to_array
from etdb.values.literals import scalar_text

#: A larger tensor is a weight rather than a setting.
_MAX_ELEMENTS = 64


def constant_outputs(method: Method) -> dict[int, str]:
    """Return the text of each output, by its position, if the method computes nothing."""
    if method.instructions or method.inputs:
        return {}
    literals = {}
    for position, index in enumerate(method.outputs):
        if index in method.scalars:
            literals[position] = scalar_text(method.scalars[index])
        elif index in method.tensors and (text := _tensor_text(method.tensors[index])):
            literals[position] = text
    return literals


def _tensor_text(tensor: ProgramTensor) -> str | None:
    is_contiguous = list(tensor.dim_order) == sorted(tensor.dim_order)
    if tensor.data is None or tensor.arena is not None or not is_contiguous:
        return None
    if not 0 < math.prod(tensor.shape) <= _MAX_ELEMENTS or "complex" in tensor.dtype:
        return None
    return json.dumps(to_array(tensor.data.read(), tensor.dtype).reshape(tensor.shape).tolist())


def read_stored_constants(connection: sa.Connection) -> None:
    """Fill in the values in an upgrade. They stay unknown if a program's bytes are gone."""
    from etdb.ingest.importers.program.reader import read_program

    c, writer = view("constant_method").c, Writer(connection)
    query = sa.select(s.program.c.blob_id, c.method, c.position, c.signature_id)
    query = query.where(s.program.c.model_id == c.model_id, c.value.is_(None))
    for blob_id, rows in grouped((row.blob_id, row) for row in connection.execute(query)).items():
        with suppress(InputError, NoDataError, FormatError):
            data = read_blob(connection, blob_id)
            methods = read_program(Span(data, 0, len(data))).methods
            known = {method.name: constant_outputs(method) for method in methods}
            values = [
                {"id": r.signature_id, "literal": known[r.method].get(r.position)} for r in rows
            ]
            writer.update_many(s.signature, values)
