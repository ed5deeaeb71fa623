"""Find the weights that a quantized model still holds in float."""

import math
from collections.abc import Container, Iterator
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.output.cells import rows_of
from etdb.store import schema as s
from etdb.store.labels import MODULE, module_label
from etdb.store.rows import Row
from etdb.store.views import view
from etdb.values import dtypes
from etdb.values.literals import parse_shape


class FloatWeight(NamedTuple):
    name: str
    module: str | None
    dtype: str
    bytes: int
    is_embedding: bool
    #: True if the graph quantizes it, and lowering turned it back into float.
    is_dequantized: bool = False
    is_named: bool = True


class WeightsInFloat(NamedTuple):
    #: The largest first.
    weights: list[FloatWeight]
    #: The size of the files or, if they do not state their types, of the graph's weights.
    total_bytes: int
    is_from_files: bool


def float_weights(
    connection: sa.Connection, model_id: int, sizes: pd.DataFrame | None
) -> WeightsInFloat:
    """Return the float matrices and filters. `sizes` is `size --by tensor`, with its kinds."""
    c = view("quantization").c
    query = sa.select(c.name, c.bytes, c.stage_id).where(c.model_id == model_id, c.kind == "weight")
    quantized = connection.execute(query).all()
    parameters = _parameters(connection, {row.stage_id for row in quantized})
    integers = {row.name: row.bytes or 0 for row in quantized}
    total = 0 if sizes is None else int(sizes["bytes"].sum())
    if sizes is not None and 2 * sizes["bytes"][sizes["dtype"].notna()].sum() >= total:
        return WeightsInFloat(list(_in_files(sizes, parameters, integers)), total, True)
    weights = [each for each in _in_graph(parameters) if each.name not in integers]
    weights.sort(key=lambda each: -each.bytes)
    return WeightsInFloat(weights, sum(integers.values()) + sum(w.bytes for w in weights), False)


def has_quantized_weights(connection: sa.Connection, model_id: int) -> bool:
    """Return whether the graph quantizes a weight, or a delegate holds an integer filter."""
    c = view("quantization").c
    if connection.scalar(sa.select(sa.exists().where(c.model_id == model_id, c.kind == "weight"))):
        return True
    u = s.byte_use.c
    query = sa.select(u.id).join(s.method).where(s.method.c.model_id == model_id)
    query = query.where(u.role == "filter", u.dtype.in_(("int4", "int8", "uint8")))
    return connection.execute(query.limit(1)).first() is not None


def _parameters(connection: sa.Connection, stage_ids: set[int]) -> dict[str, Row]:
    """Return the parameters that are read, each with a reader. Buffers are tables and masks."""
    v, o, q = s.value.c, s.operator.c, s.quantizer.c
    is_scale = sa.exists().where(sa.or_(q.scales_id == v.id, q.zero_points_id == v.id))
    query = (
        sa.select(v.qualified_name, v.dtype, v.shape, o.module, o.op)
        .select_from(s.value.join(s.edge))
        .join(s.operator, o.id == s.edge.c.operator_id)
        .where(v.stage_id.in_(stage_ids), v.kind == "parameter", ~is_scale)
        .order_by(o.id.desc())
    )
    return {row.qualified_name: row for row in connection.execute(query)}


def _in_files(
    sizes: pd.DataFrame, parameters: dict[str, Row], quantized: Container[str]
) -> Iterator[FloatWeight]:
    for row in rows_of(sizes):
        if not _is_float_matrix(row["dtype"], row["shape"]):
            continue
        # Tied weights share a row, which lists their names.
        names = [row["tensor"], *(row["shared_by"] or "").split(", ")]
        readers = [parameters[name] for name in names if name in parameters]
        is_dequantized = row["tensor"] in quantized
        if readers or is_dequantized or not row["_is_named"] or not parameters:
            module = row["module"] if row["_kind"] == MODULE else None
            name = row["tensor"] if row["_is_named"] else f"a tensor of shape {row['shape']}"
            is_embedding = any("embedding" in reader.op for reader in readers)
            facts = is_embedding, is_dequantized, row["_is_named"]
            yield FloatWeight(name, module, row["dtype"], row["bytes"], *facts)


def _in_graph(parameters: dict[str, Row]) -> Iterator[FloatWeight]:
    for name, row in parameters.items():
        if _is_float_matrix(row.dtype, row.shape):
            elements = math.prod(map(int, parse_shape(row.shape) or ()))
            size = elements * (dtypes.item_size(row.dtype) or 0)
            yield FloatWeight(
                name, module_label(row.module), row.dtype, size, "embedding" in row.op
            )


def _is_float_matrix(dtype: str | None, shape: str | None) -> bool:
    """Leave out biases, norms and scales, which quantized models keep in float as a rule."""
    is_float = dtype in ("float16", "bfloat16", "float32", "float64")
    return is_float and sum(size != 1 for size in parse_shape(shape) or ()) > 1
