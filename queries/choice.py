"""Choosing the run that a question is about."""

from __future__ import annotations

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row


def timed_run(connection: sa.Connection, name: str | None, method: str | None) -> tuple[Row, Row]:
    """The model, and the run that is named or else its latest that timed `method`."""
    model, run = names.find(connection, name)
    query = (
        sa.select(s.pattern.c.run_id, s.pattern.c.method_name)
        .join(s.run)
        .where(s.run.c.model_id == model.id, s.pattern.c.kind == "execute")
    )
    timed = connection.execute(query.where(s.run.c.id == run.id) if run else query).all()
    if not timed and run is not None:
        raise UsageError(f"{model.name}@{run.name} timed no execution of a method")
    if not timed:
        raise UsageError(f"model {model.name!r} has no timed run; load an ETDump of it")
    fitting = {row.run_id for row in timed if method in (None, row.method_name)}
    if not fitting:
        raise names.unknown("timed method", str(method), sorted({row.method_name for row in timed}))
    chosen = connection.execute(sa.select(s.run).where(s.run.c.id == max(fitting))).one()
    if len(fitting) > 1:
        note(f"using {model.name}@{chosen.name}, the latest of {len(fitting):,} runs")
    return model, chosen
