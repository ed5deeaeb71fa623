"""Place each operator's time in a module, for the report's chart.

The time that a delegate ties to no operator goes to the module that holds the delegate.
"""

import re
from collections.abc import Callable

import pandas as pd
import sqlalchemy as sa

from etdb.queries.choice import choose_run
from etdb.queries.latency.timeline import labels_of
from etdb.store.folding import read_folding
from etdb.store.rows import grouped
from etdb.store.sharing import shared
from etdb.timing.groups import EventGroup, groups_of
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording
from etdb.timing.selection import ALL_ITERATIONS
from etdb.values.frames import frame

#: What makes an operator's name unique. A row may join several names.
_NUMBER = re.compile(r"_[0-9]+\b")

#: Events whose times are added up, and their module.
_Placed = tuple[EventGroup, str | None]


def unattributed_by_module(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Split each such row of `latency --by operator` by module, as the modules' totals do."""

    def unattributed(recording: Recording) -> list[_Placed]:
        rows = [row for row in shared(_placed, recording) if not row[0].events[0].owners]
        held = {(group.method, group.name) for group, module in rows if module}
        return [(group, module) for group, module in rows if (group.method, group.name) in held]

    return _table(connection, name, unattributed)


def folded_operators(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Time the operators of one type in all instances of a repeated module together.

    As in `latency --fold`, a median is that of each iteration's sum.
    """

    def folded(recording: Recording) -> list[_Placed]:
        folding = read_folding(connection, recording.run.model_id)
        merged: dict[tuple[str | None, ...], _Placed] = {}
        for group, own in shared(_placed, recording):
            module = own and folding.fold(own)
            label = group.name if module == own else _NUMBER.sub("", group.name)
            key = group.method, module, label, group.events[0].backend
            row, _ = merged.setdefault(key, (EventGroup(group.method, label, None), module))
            row.events += group.events
        return list(merged.values())

    return _table(connection, name, folded)


def _placed(recording: Recording) -> list[_Placed]:
    """Return the rows of `latency --by operator`, each split by module."""
    labels = shared(labels_of, recording)
    holders = {
        (event.pattern_id, event.instruction): label.module
        for event, label in labels.items()
        if event.kind == "instruction" and not event.owners
    }
    placed = []
    for row in groups_of(recording, "operator"):
        by_module = grouped(
            (labels[e].module if e.owners else holders.get((e.pattern_id, e.instruction)), e)
            for e in row.events
        )
        for module, events in by_module.items():
            placed.append((EventGroup(row.method, row.name, None, events), module))
    return placed


def _table(
    connection: sa.Connection, name: str | None, rows_of: Callable[[Recording], list[_Placed]]
) -> pd.DataFrame:
    whole = shared(Recording, connection, choose_run(connection, name, None)[1])
    median, rows = f"p50_{whole.unit.name}", []
    for part in whole.by_phase():
        placed = rows_of(part)
        groups = [group for group, _ in placed]
        figures = (
            shared(Measurements, part, ALL_ITERATIONS).figures(groups, "operator") if groups else []
        )
        for (group, module), own in zip(placed, figures, strict=True):
            backend = group.events[0].backend
            rows.append((group.method, group.name, module, backend, own.get(median), part.phase))
    columns: dict[str, type] = dict.fromkeys(("method", "operator", "module", "backend"), str)
    table = frame(rows, {**columns, median: float, "phase": str})
    return table if whole.phases else table.drop(columns="phase")
