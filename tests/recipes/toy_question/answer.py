"""Count the instructions, from the view `instruction_count`."""

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.options import require_choice
from etdb.queries.toy_question import INSTRUCTIONS_BY
from etdb.store import names
from etdb.store.views import view
from etdb.values.frames import frame


def instructions(
    connection: sa.Connection, name: str | None, by: str, method: str | None
) -> pd.DataFrame:
    require_choice("by", by, INSTRUCTIONS_BY)
    model, _ = names.find(connection, name)
    methods = [row.name for row in names.methods_of(connection, model.id, method)]
    c = view("instruction_count").c
    query = sa.select(c[by], sa.func.sum(c.total)).group_by(c[by]).order_by(c[by])
    rows = connection.execute(query.where(c.model_id == model.id, c.method.in_(methods))).all()
    if not rows:
        raise NoDataError(f"model {model.name!r} has no instructions; load its .pte")
    return frame(rows, {by: str, "instructions": int})
