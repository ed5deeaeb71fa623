"""List a model's failures, for the report and the workbook."""

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.store import names
from etdb.store.views import view
from etdb.values.frames import frame

_COLUMNS = {
    **dict.fromkeys(("run", "kind", "method", "module", "op", "backend", "failed_check"), str),
    **dict.fromkeys(("error_name", "source", "fit_note"), str),
    **dict.fromkeys(("instruction", "occurrences"), int),
}


def failure_table(connection: sa.Connection, name: str) -> pd.DataFrame:
    """Return the failures of a run, or of all a model's runs with the latest first."""
    model, run = names.find(connection, name)
    c = view("failure").c
    query = sa.select(*(c[column] for column in _COLUMNS)).order_by(c.run_id.desc(), c.position)
    whose = c.model_id == model.id if run is None else c.run_id == run.id
    if not (rows := connection.execute(query.where(whose)).all()):
        raise NoDataError(f"no failure of {name} is stored")
    return frame(rows, _COLUMNS)
