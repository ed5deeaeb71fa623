"""The size of whole builds, each figure in one query for all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from etdb.queries.choice import among
from etdb.store import schema as s


def file_bytes(connection: sa.Connection, model_ids: Collection[int]) -> dict[int, int]:
    """For each model that has a program, the size of that and of its .ptd files."""
    programs, data = (_file_sizes(connection, t, model_ids) for t in (s.program, s.data_file))
    return {id_: size + data.get(id_, 0) for id_, size in programs.items()}


def _file_sizes(
    connection: sa.Connection, files: sa.Table, model_ids: Collection[int]
) -> dict[int, int]:
    model_id = s.artifact.c.model_id
    query = (
        sa.select(model_id, sa.func.sum(s.blob.c.size_bytes))
        .select_from(files.join(s.blob).join(s.artifact, s.artifact.c.id == files.c.artifact_id))
        .where(among(model_id, model_ids))
        .group_by(model_id)
    )
    return {id_: int(size) for id_, size in connection.execute(query)}


def missing_weights(connection: sa.Connection, model_ids: Collection[int]) -> Counter[int]:
    """By model, how many keys it looks up which neither its program nor a loaded .ptd holds."""
    u = s.byte_use.c
    wanted = (
        sa.select(s.method.c.model_id, u.data_key)
        .select_from(s.byte_use.join(s.method))
        .where(among(s.method.c.model_id, model_ids))
        .where(u.byte_range_id.is_(None), u.data_key.is_not(None))
    )
    in_program = (
        sa.select(s.program.c.model_id, u.data_key)
        .select_from(s.byte_use.join(s.byte_range).join(s.program))
        .where(among(s.program.c.model_id, model_ids), u.data_key.is_not(None))
    )
    # An empty tensor has an entry, but no range.
    in_data = (
        sa.select(s.artifact.c.model_id, s.named_data.c.name)
        .select_from(s.named_data.join(s.data_file).join(s.artifact))
        .where(among(s.artifact.c.model_id, model_ids))
    )
    missing = sa.except_(wanted, in_program, in_data).subquery()
    return Counter(connection.scalars(sa.select(missing.c.model_id)))
