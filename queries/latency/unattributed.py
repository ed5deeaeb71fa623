"""Place the time that a delegate ties to no operator in the module that holds the delegate."""

import pandas as pd
import sqlalchemy as sa

from etdb.queries.choice import choose_run
from etdb.queries.latency.timeline import labels_of
from etdb.store.rows import grouped
from etdb.timing.groups import EventGroup, groups_of
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording
from etdb.values.frames import frame


def unattributed_by_module(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Split each such row of `latency --by operator` by module, as the modules' totals do."""
    whole = Recording(connection, choose_run(connection, name, None)[1])
    rows = [row for part in whole.by_phase() for row in _rows(part)]
    columns: dict[str, type] = dict.fromkeys(("method", "operator", "module", "backend"), str)
    table = frame(rows, {**columns, f"p50_{whole.unit.name}": float, "phase": str})
    return table if whole.phases else table.drop(columns="phase")


def _rows(recording: Recording) -> list[tuple[object, ...]]:
    holders = {
        (event.pattern_id, event.instruction): label.module
        for event, label in labels_of(recording).items()
        if event.kind == "instruction" and not event.owners
    }
    groups: list[EventGroup] = []
    modules: list[str | None] = []
    for row in groups_of(recording, "operator"):
        by_module = grouped((holders.get((e.pattern_id, e.instruction)), e) for e in row.events)
        if not row.events[0].operators and any(by_module):
            groups += [EventGroup(row.method, row.name, None, own) for own in by_module.values()]
            modules += by_module
    median = f"p50_{recording.unit.name}"
    figures = Measurements(recording).figures(groups, "operator") if groups else []
    return [
        (
            group.method,
            group.name,
            module,
            group.events[0].backend,
            own.get(median),
            recording.phase,
        )
        for group, module, own in zip(groups, modules, figures, strict=True)
    ]
