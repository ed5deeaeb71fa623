"""Write a run's time under every grouping, whole and by phase, precomputed for fast queries."""

from collections.abc import Sequence
from itertools import repeat

import sqlalchemy as sa

from etdb.ingest.backends import backend_named
from etdb.ingest.link.runs.delegates import ROUNDING_TICKS
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.samples import Samples
from etdb.store.writer import Writer, batches
from etdb.timing.events import Event
from etdb.timing.groups import GROUPINGS, groups_of
from etdb.timing.instances import Instances
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording


def write_summary(writer: Writer, run: Row, samples: dict[int, Samples] | None = None) -> None:
    if run.clock_hz is not None:  # Linking may have changed its unit.
        run = writer.connection.execute(sa.select(s.run).where(s.run.c.id == run.id)).one()
    for table in (s.summary, s.phase_summary):
        writer.delete(table, table.c.run_id == run.id)
    measurements = Measurements(Recording(writer.connection, run), samples=samples)
    if _undo_invalid_splits(writer, measurements):
        measurements = Measurements(Recording(writer.connection, run), samples=samples)
    recording = measurements.recording
    times = [measurements.method_time(method) for method in measurements.iteration_ids]
    if measurements.parts and not run.is_estimated and not any(each.any() for each in times):
        from etdb.timing.conditions import stopped_clock_warning

        warn(stopped_clock_warning(f"the run {run.name}"))
    _write_rows(writer, s.summary, measurements)
    for part in recording.by_phase(with_loads=True) if recording.phases else ():
        _write_rows(writer, s.phase_summary, Measurements(part, samples=samples), phase=part.phase)


def _write_rows(
    writer: Writer, table: sa.Table, measurements: Measurements, **constants: str | int | None
) -> None:
    constants["run_id"] = measurements.recording.run.id
    for by in GROUPINGS:
        groups = groups_of(measurements.recording, by)
        figures = measurements.figures(groups, by)
        writer.add_columns(
            table,
            id=writer.new_ids(table, len(groups)),
            grouped_by=[by] * len(groups),
            method_name=[group.method for group in groups],
            name=[group.name for group in groups],
            instruction_position=[group.instruction for group in groups],
            operator_id=[group.operator_id for group in groups],
            has_estimates=[group.has_estimates for group in groups],
            **{name: [value] * len(groups) for name, value in constants.items()},
            **{name: list(map(dict.get, figures, repeat(name))) for name in set().union(*figures)},
        )
    for by, method, name, row in Instances(measurements).rows():
        writer.add(table, grouped_by=by, method_name=method, name=name, **constants, **row)


def _undo_invalid_splits(writer: Writer, measurements: Measurements) -> bool:
    """Unlink the backend events of delegate calls whose samples contradict the split.

    Return whether any were unlinked, in which case `measurements` is out of date.
    """
    events = measurements.recording.events
    inner = grouped((e.parent_id, e) for e in events if e.kind == "backend" and e.is_part)
    undone = False
    for call in events:
        if call.id in inner and (why := _why_invalid(measurements, call, inner[call.id])):
            undone = True
            ids = [event.id for event in inner[call.id]]
            writer.update(s.event, call.id, note=why)
            no_part = {"is_part": False, "part_name": None, "part_kind": None}
            writer.update_many(s.event, ({"id": id_, **no_part} for id_ in ids))
            for batch in batches(ids):
                writer.delete(s.event_operator, s.event_operator.c.event_id.in_(batch))
    return undone


def _why_invalid(measurements: Measurements, call: Event, inner: Sequence[Event]) -> str | None:
    calls = measurements.count_of(call)
    for event in inner if backend_named(call.backend).writes_each_once else ():
        if (count := measurements.count_of(event)) != calls:
            return f"it was called {calls:,} times, but its event {event.name!r} occurs {count:,}"
    if overrun := int((measurements.time_of(call.method, [call]) < -ROUNDING_TICKS).sum()):
        why = f"its events add up to more than the whole call in {overrun:,} of the iterations"
        if measurements.recording.run.clock_hz and backend_named(call.backend).clock_totals:
            why += "; `--clock-hz` may be too low: `etdb counters` has the rate that they imply"
        return why
    return None
