"""Choosing between a model's exported graphs and the calls that one of its runs recorded."""

from __future__ import annotations

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note
from etdb.queries.choice import chosen_stages, stages_of
from etdb.store import names
from etdb.store.rows import Row
from etdb.store.snapshots import has_snapshots, recorded_stages
from etdb.text.arguments import option


def shown_stages(
    connection: sa.Connection, name: str | None, method: str | None, stage: str | None
) -> list[Row]:
    """Return a run's recorded calls if it is named or the model has no graph; else the graphs."""
    model, run = names.find(connection, name)
    if run is not None:
        candidates = [run]
    elif stages_of(connection, model, None):
        candidates = []
    else:
        candidates = list(names.runs_of(connection, model.id))
    runs = [run for run in candidates if has_snapshots(connection, run)]
    if not runs:
        return chosen_stages(connection, model, method, stage)
    whose = f"{model.name}@{runs[-1].name}"
    if method is not None:
        raise UsageError(f"{whose} recorded steps, not methods; choose one with {option('stage')}")
    if len(runs) > 1:
        note(f"using {whose}, the latest of {len(runs):,} runs")
    query = recorded_stages(runs[-1].id).add_columns(sa.literal("").label("method_name"))
    stages = {row.name: row for row in connection.execute(query)}
    if stage is None:
        stage = next(iter(stages))
        if len(stages) > 1:
            note(f"showing {stage}; {option('stage')} takes any of: {names.listed(list(stages))}")
    if stage not in stages:
        raise names.unknown("stage", stage, list(stages))
    return [stages[stage]]
