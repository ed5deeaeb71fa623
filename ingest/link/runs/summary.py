"""Write a run's `summary` rows: its time under every grouping, precomputed for fast queries."""

from collections.abc import Sequence
from itertools import repeat

from etdb.ingest.backends import backend_named
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.samples import Samples
from etdb.store.writer import Writer, batches
from etdb.timing.groups import GROUPINGS, groups_of
from etdb.timing.instances import Instances
from etdb.timing.measure import Measurements
from etdb.timing.recording import Event, Recording


def write_summary(writer: Writer, run: Row, samples: dict[int, Samples] | None = None) -> None:
    writer.delete(s.summary, s.summary.c.run_id == run.id)
    measurements = Measurements(Recording(writer.connection, run), samples=samples)
    if _undo_invalid_splits(writer, measurements):
        measurements = Measurements(Recording(writer.connection, run), samples=samples)
    recording = measurements.recording
    times = [measurements.method_time(method) for method in measurements.iteration_ids]
    if measurements.parts and not run.is_estimated and not any(each.any() for each in times):
        from etdb.timing.conditions import stopped_clock_warning

        warn(stopped_clock_warning(f"the run {run.name}"))
    for by in GROUPINGS:
        groups = groups_of(recording, by)
        figures = measurements.figures(groups, by)
        writer.add_columns(
            s.summary,
            id=writer.new_ids(s.summary, len(groups)),
            run_id=[run.id] * len(groups),
            grouped_by=[by] * len(groups),
            method_name=[group.method for group in groups],
            name=[group.name for group in groups],
            instruction_position=[group.instruction for group in groups],
            operator_id=[group.operator_id for group in groups],
            **{name: list(map(dict.get, figures, repeat(name))) for name in set().union(*figures)},
        )
    for by, method, name, row in Instances(measurements).rows():
        writer.add(s.summary, run_id=run.id, grouped_by=by, method_name=method, name=name, **row)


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
    # Half a tick allows for the rounding of events that are in a unit of their own.
    if overrun := int((measurements.time_of(call.method, [call]) < -0.5).sum()):
        return f"its events add up to more than the whole call in {overrun:,} of the iterations"
    return None
