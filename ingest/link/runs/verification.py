"""Taking back the split of a delegate call whose samples do not bear it out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from etdb.ingest.backends import backend_named
from etdb.store import schema as s
from etdb.store.writer import Writer, batches
from etdb.timing.measure import Measurements
from etdb.timing.recording import Event


def undo_false_splits(writer: Writer, measurements: Measurements) -> bool:
    """Say whether any was undone, in which case the measurements are out of date."""
    inner: dict[int | None, list[Event]] = defaultdict(list)
    for event in measurements.recording.events:
        if event.kind == "backend" and event.is_part:
            inner[event.parent_id].append(event)
    undone = False
    for call in measurements.recording.events:
        if call.id in inner and (why := _objection(measurements, call, inner[call.id])):
            undone = True
            ids = [event.id for event in inner[call.id]]
            writer.update(s.event, call.id, note=why)
            no_part = {"is_part": False, "part_name": None, "part_kind": None}
            writer.update_many(s.event, ({"id": id_, **no_part} for id_ in ids))
            for batch in batches(ids):
                writer.delete(s.event_operator, s.event_operator.c.event_id.in_(batch))
    return undone


def _objection(measurements: Measurements, call: Event, inner: Sequence[Event]) -> str | None:
    calls = measurements.count_of(call)
    for event in inner if backend_named(call.backend).writes_each_once else ():
        if (count := measurements.count_of(event)) != calls:
            return f"it was called {calls:,} times, but its event {event.name!r} occurs {count:,}"
    # Half a tick allows for the rounding of events that are in a unit of their own.
    if overrun := int((measurements.time_of(call.method, [call]) < -0.5).sum()):
        return f"its events add up to more than the whole call in {overrun:,} of the iterations"
    return None
