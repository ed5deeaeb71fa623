"""The source lines of a model's operators."""

from __future__ import annotations

import pandas as pd
import sqlalchemy as sa

from etdb.store import names
from etdb.store import schema as s
from etdb.store.labels import module_label
from etdb.timing.recording import place
from etdb.values.frames import frame


def source_lines(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Return a row for each module and source line of the linked stages, in graph order."""
    model, _ = names.find(connection, name)
    described = (s.operator.c.module, s.source.c.file, s.source.c.line, s.source.c.code)
    query = (
        sa.select(*described)
        .select_from(s.operator.join(s.source).join(s.stage).join(s.method))
        .where(s.method.c.model_id == model.id, s.stage.c.is_linked, s.source.c.file.is_not(None))
        .group_by(*described)
        .order_by(sa.func.min(s.operator.c.id))
    )
    rows = (
        (module_label(module), place(file, line), code or None)
        for module, file, line, code in connection.execute(query)
    )
    return frame(rows, {"module": str, "source": str, "code": str})
