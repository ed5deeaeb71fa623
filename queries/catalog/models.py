"""List the database's models and runs."""

from __future__ import annotations

from collections import defaultdict

import pandas as pd
import sqlalchemy as sa

from etdb.store import names
from etdb.store import schema as s
from etdb.store.tags import Tags
from etdb.values.frames import frame

_COLUMNS = {
    "model": str,
    "run": str,
    "iterations": int,
    "estimated": bool,
    "files": str,
    "tags": str,
    "loaded_at": str,
}


def models(connection: sa.Connection) -> pd.DataFrame:
    artifacts, tags = defaultdict(list), Tags(connection)
    for row in connection.execute(sa.select(s.artifact)):
        artifacts[row.model_id, row.run_id].append(row)
    iterations = (
        sa.select(sa.func.count())
        .select_from(s.iteration.outerjoin(s.pattern, s.pattern.c.id == s.iteration.c.pattern_id))
        .where(s.iteration.c.run_id == s.run.c.id, s.pattern.c.kind.is_distinct_from("load"))
        .scalar_subquery()
    )
    query = (
        sa.select(s.model.c.id, s.model.c.name, s.run.c.id, s.run.c.name, iterations)
        .add_columns(s.run.c.is_estimated)
        .outerjoin(s.run)
        .order_by(s.model.c.name, names.run_loaded_at(), s.run.c.id)
    )
    rows = []
    for model_id, model, run_id, run, count, is_estimated in connection.execute(query):
        owners = dict.fromkeys([(model_id, None), (model_id, run_id)])
        kinds = sorted({artifact.kind for owner in owners for artifact in artifacts[owner]})
        labels = tags.of(model_id, run_id)
        times = [artifact.loaded_at for artifact in artifacts[model_id, run_id]]
        rows.append(
            (
                model,
                run,
                None if run is None else count,
                None if run is None else bool(is_estimated),
                ", ".join(kinds),
                ", ".join(f"{name}={value}" for name, value in labels.items()) or None,
                # A run shows the time of its first file, and a build that of its latest.
                (min if run else max)(times, default=None),
            )
        )
    return frame(rows, _COLUMNS)
