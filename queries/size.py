"""Where do the bytes of a model's .pte and .ptd files go?"""

from __future__ import annotations

import sqlalchemy as sa

from etdb.store import schema as s


def total_bytes(connection: sa.Connection, model_id: int) -> int | None:
    """The size of the program and of its .ptd files. None if the model has no program."""
    program, data = (
        connection.scalar(
            sa.select(sa.func.sum(s.blob.c.size_bytes))
            .select_from(
                table.join(s.blob).join(s.artifact, s.artifact.c.id == table.c.artifact_id)
            )
            .where(s.artifact.c.model_id == model_id)
        )
        for table in (s.program, s.data_file)
    )
    return None if program is None else int(program + (data or 0))
