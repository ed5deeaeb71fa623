"""The timings that the graph tables show, read from a run's `summary` rows."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note
from etdb.queries.choice import timed_run
from etdb.queries.graph.stage_index import Element
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.sharing import shared
from etdb.timing.instances import MODULE_CALL, MODULE_TOTAL, OP_CALL
from etdb.timing.prompts import explain_prefill
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution
from etdb.timing.selection import ALL_ITERATIONS


class OperatorTimings:
    """The timings of the named run, or of the latest one. Empty if there is no timed run.

    Each method's are those of one phase: the one named, or else decode if it has that.
    """

    def __init__(
        self,
        connection: sa.Connection,
        name: str | None,
        method: str | None,
        stages: Sequence[Row],
        phase: str | None = None,
    ) -> None:
        self.unit = "ms"
        #: For each method that has phases, the one that its times are of.
        self.phases: dict[str, str] = {}
        self._bounds: dict[int, float] = {}  # By operator.
        self._operators: dict[int, Row] = {}
        self._named: dict[tuple[str, str, str], Row] = {}
        try:
            _, run = timed_run(connection, name, method)
        except UsageError:
            if phase is None:
                return
            raise
        whole = shared(Recording, connection, run)
        self.unit = whole.unit.name
        unread = {stage.method_name for stage in stages if stage.is_linked}
        if not unread:
            note("timings belong to the stage that is shown by default, not to this one")
        for part in whole.by_phase(phase):
            methods = sorted(unread.intersection(part.executions))
            unread -= set(methods)
            self._read(part, methods)
            for each in methods if part.phase else ():
                self.phases[each] = str(part.phase)
                explain_prefill(part, ALL_ITERATIONS, each)

    def _read(self, recording: Recording, methods: Sequence[str]) -> None:
        c = recording.summary().c
        query = sa.select(*c).where(
            c.method_name.in_(methods),
            c.grouped_by.in_(("operator", MODULE_TOTAL, OP_CALL, MODULE_CALL)),
        )
        rows = quick_rows(recording.connection, query)
        if any(getattr(row, f"min_{self.unit}") == 0 for row in rows):
            self._bounds = _bounds(recording) | self._bounds
        shared = sharing_an_event(recording)
        for row in rows:
            if row.grouped_by != "operator":
                self._named[row.grouped_by, row.method_name, row.name] = row
            elif row.operator_id is not None and row.operator_id not in shared:
                self._operators[row.operator_id] = row

    def of_operator(self, operator_id: int) -> Row | None:
        return self._operators.get(operator_id)

    def named(self, grouped_by: str, method: str, name: str) -> Row | None:
        return self._named.get((grouped_by, method, name))

    def columns(self, statistics: Sequence[str]) -> dict[str, type]:
        return {f"{name.capitalize()} ({self.unit})": float for name in [*statistics, "resolution"]}

    def cells(
        self, row: Row | None, statistics: Sequence[str], instances: Iterable[Element]
    ) -> list[float | None]:
        """Return the row's statistics, and the time that a 0 among them is below."""
        times = [row and getattr(row, f"{name}_{self.unit}") for name in statistics]
        bound = max(map(self._bound, instances)) if 0 in times else None
        return [*times, bound or None]

    def _bound(self, element: Element) -> float:
        own = self._bounds.get(element.id, 0) if element.kind == "operator" else 0
        return round(own + sum(map(self._bound, element.elements)), 12)


def _bounds(recording: Recording) -> dict[int, float]:
    """Return the time that each operator is below when its events read 0."""
    resolution = shared(Resolution, recording)
    parts = grouped((op.id, e) for e in recording.parts for op in e.operators)
    return {id_: resolution.of(events) or 0 for id_, events in parts.items()}


def sharing_an_event(recording: Recording) -> set[int]:
    """Return the operators that share an event, whose own rows hold only part of their time."""
    link = s.event_operator.c
    events = (
        sa.select(link.event_id)
        .join(s.event, s.event.c.id == link.event_id)
        .where(s.event.c.run_id == recording.run.id, s.event.c.is_part)
        .group_by(link.event_id)
        .having(sa.func.count() > 1)
    )
    query = sa.select(link.operator_id).where(link.event_id.in_(events))
    return set(recording.connection.scalars(query))
