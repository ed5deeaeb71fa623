"""Count the instructions, from the view `instruction_count`."""

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.options import require_choice
from etdb.queries.toy_question import INSTRUCTIONS_BY
from etdb.store import names
from etdb.values.frames import frame

_COUNTS = sa.table("instruction_count", *map(sa.column, ("model", "method", "kind", "total")))


def instructions(
    connection: sa.Connection, name: str | None, by: str, method: str | None
) -> pd.DataFrame:
    require_choice("by", by, INSTRUCTIONS_BY)
    model, _ = names.find(connection, name)
    methods = [row.name for row in names.methods_of(connection, model.id, method)]
    c = _COUNTS.c
    query = sa.select(c[by], sa.func.sum(c.total)).group_by(c[by]).order_by(c[by])
    rows = connection.execute(query.where(c.model == model.name, c.method.in_(methods))).all()
    if not rows:
        raise NoDataError(f"model {model.name!r} has no instructions; load its .pte")
    return frame(rows, {by: str, "instructions": int})
