"""Read the values of a program's constant methods, for the link step and the queries."""

import sqlalchemy as sa

from etdb.store.rows import grouped
from etdb.store.views import view
from etdb.values.dtypes import Scalar
from etdb.values.literals import parse_scalar


def read_constants(connection: sa.Connection, model_id: int) -> dict[str, list[Scalar]]:
    """Return the scalars that each constant method returns, by its name."""
    c = view("constant_method").c
    query = sa.select(c.method, c.dtype, c.value).order_by(c.method, c.position)
    query = query.where(c.model_id == model_id, c.shape.is_(None), c.value.is_not(None))
    rows = connection.execute(query)
    return dict(grouped((method, parse_scalar(dtype, text)) for method, dtype, text in rows))


def constant_integer(constants: dict[str, list[Scalar]], name: str) -> int | None:
    """Return what a constant method returns, if that is one integer or boolean."""
    values = constants.get(name, [])
    return int(values[0]) if len(values) == 1 and isinstance(values[0], int) else None


def is_from_llm_exporter(constants: dict[str, list[Scalar]]) -> bool:
    """Return whether a program has the constant methods that `export_llama` always writes."""
    return constants.keys() >= {"get_max_context_len", "get_n_layers", "use_sdpa_with_kv_cache"}


def is_from_optimum(constants: dict[str, list[Scalar]]) -> bool:
    """Return whether a program has the constant methods that optimum-executorch always writes."""
    names = {"get_dtype", "get_max_batch_size", "use_sdpa_with_kv_cache"}
    return constants.keys() >= names and not is_from_llm_exporter(constants)
