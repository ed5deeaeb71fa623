"""Read a model's KV caches, and describe them."""

import sqlalchemy as sa

from etdb.store.rows import Row
from etdb.store.views import view


def read_kv_caches(connection: sa.Connection, model_id: int) -> list[Row]:
    """Return the model's rows of `kv_cache`, the largest first. Most LLMs have one."""
    c = view("kv_cache").c
    query = sa.select(*c).where(c.model_id == model_id).order_by(c.bytes.desc(), c.methods)
    return list(connection.execute(query))
