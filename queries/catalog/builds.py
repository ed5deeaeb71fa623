"""Read the totals of builds and their methods, from the views `build` and `build_method`."""

from collections.abc import Collection

import sqlalchemy as sa

from etdb.notes import warn
from etdb.queries.choice import among
from etdb.store.rows import Row
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.text.numbers import counted


def read_builds(connection: sa.Connection, model_ids: Collection[int]) -> dict[int, Row]:
    """Return each model's row of `build`, by its id."""
    query = sa.select(view("build")).where(among(view("build").c.model_id, model_ids))
    return {row.model_id: row for row in connection.execute(query)}


def read_build(connection: sa.Connection, model_id: int) -> Row:
    return shared(read_builds, connection, (model_id,))[model_id]


def read_methods(connection: sa.Connection, model_ids: Collection[int]) -> list[Row]:
    """Return the models' rows of `build_method`, in the order of the methods' names."""
    return shared(_read_methods, connection, tuple(model_ids))


def _read_methods(connection: sa.Connection, model_ids: Collection[int]) -> list[Row]:
    c = view("build_method").c
    query = sa.select(*c).where(among(c.model_id, model_ids))
    return list(connection.execute(query.order_by(c.method)))


def planned_together(methods: Collection[Row]) -> int:
    """Return the arenas' size for these rows of `build_method`, with shared state counted once."""
    planned = [row for row in methods if row.has_program]
    shared = max((row.shared_bytes for row in planned), default=0)
    return int(shared + sum(row.planned_bytes - row.shared_bytes for row in planned))


def loaded_bytes(connection: sa.Connection, model_id: int) -> int | None:
    """Return the size of a model's program and .ptd files, and warn if a .ptd is missing."""
    build = read_build(connection, model_id)
    if build.missing_weights:
        warn(
            f"the size of {build.model!r} leaves out {counted(build.missing_weights, 'weight')} "
            "that its program reads from a .ptd; load that file"
        )
    return None if build.loaded_bytes is None else int(build.loaded_bytes)
