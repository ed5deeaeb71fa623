"""Split a delegate call's time among its operators, using the events that its backend recorded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.backends import backend_of
from etdb.ingest.backends.base import Backend, Call, EventLink, EventMismatchError
from etdb.ingest.link.facts import Step
from etdb.ingest.link.runs.delegate_map import mapped_operators
from etdb.ingest.link.runs.spans import Spans
from etdb.ingest.records.ops import Op
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Columns
from etdb.timing.recording import COUNTER_UNITS, Unit, unit_of
from etdb.values.literals import shape_text

#: By how much the parts of a call may exceed it, as those in a unit of their own are rounded.
ROUNDING_TICKS = 0.5
_OTHER_UNIT = "its events in another unit; `etdb load --clock-hz` converts cycles"


class Split(Struct):
    backend: Backend
    #: By event id, for the events whose time counts as a part of the call's.
    links: dict[int, EventLink] = field(default_factory=dict)
    note: str | None = None  # Why time is left unattributed.
    has_profiling: bool = False  # If so, the time that its links leave is mostly not inference.

    def columns(self, event: Row) -> Columns:
        """Return what the backend says of one of its events, as columns of `event`."""
        backend, link = self.backend, self.links.get(event.id, EventLink())
        op, name, shape = link.stated or (None, None, None)
        return {
            "kernel": backend.kernel(event.name),
            "time_unit": backend.time_unit(event),
            "compute_unit": link.compute_unit,
            "placement_note": link.placement_note,
            "stated_op": op,
            "stated_operator": name,
            "stated_shape": shape_text(shape),
            "backend_title": backend.title,
            "is_time_estimated": backend.estimates_times or None,
            "timer_step_ms": backend.timer_step_ms,
        }


def split_call(
    connection: sa.Connection,
    run: Row,
    events: Sequence[Row],
    step: Step | None,
    operators: Sequence[Op],
) -> Split:
    """Link one call's backend `events`, in order, to the delegate's `operators`."""
    return _Splitter(connection, run, events, step, operators).split()


class _Splitter:
    def __init__(
        self,
        connection: sa.Connection,
        run: Row,
        events: Sequence[Row],
        step: Step | None,
        operators: Sequence[Op],
    ) -> None:
        self.connection, self.run, self.events, self.operators = connection, run, events, operators
        self.step = step or Step(-1, "delegate")
        self.backend = backend_of(self.step.backend, events)

    def split(self) -> Split:
        backend = self.backend
        layers = [
            event
            for event in self.events
            if backend.time_unit(event) not in COUNTER_UNITS and not backend.is_total(event.name)
        ]
        if not layers:
            recorded = "only totals" if self.events else "no events of its own"
            why = backend.how_to_profile(self._call([])) or f"its backend recorded {recorded}"
            return Split(backend, note=why)
        unit = unit_of(self.run.time_unit, self.run.clock_hz).name
        timed = [event for event in layers if self._unit(event).name == unit]
        if not timed:
            return Split(backend, note=f"its backend recorded {_OTHER_UNIT}")
        mapped = mapped_operators(backend, timed, self.step.event_handles, self.operators)
        parts = self._parts(timed, mapped) if backend.may_nest else timed
        try:
            found = backend.link_events(self._call(parts))
        except EventMismatchError as disagreement:
            if not mapped:
                return Split(backend, note=str(disagreement))
            found = [EventLink(note=str(disagreement)) for _ in parts]
        links = {
            event.id: link
            if _is_linked(link)
            else link._replace(operators=mapped.get(event.id, ()))
            for event, link in zip(parts, found, strict=True)
            if link.is_inference
        }
        unlinked = [link for link in links.values() if not _is_linked(link)]
        note = self._why_unlinked(unlinked) if unlinked else None
        return Split(backend, links, note, has_profiling=len(links) < len(parts))

    def _unit(self, event: Row) -> Unit:
        return unit_of(self.backend.time_unit(event) or self.run.time_unit, self.run.clock_hz)

    def _call(self, events: Sequence[Row]) -> Call:
        return Call(
            [event.name for event in events],
            self.step.backend_ops,
            self.operators,
            self.step.handles,
            {e.name: e.metadata for e in events if getattr(e, "metadata", None) is not None},
            getattr(self.step, "compile_specs", {}),
        )

    def _parts(self, events: Sequence[Row], mapped: Mapping[int, Sequence[Op]]) -> list[Row]:
        """Choose, among events that may nest, those whose times add up.

        With no map these are the innermost. An event that the map names takes the place of those
        within it, unless the parts would then add up to more than the call.
        """
        spans = Spans(self.connection, events)
        plain = spans.innermost(events)
        if not mapped:
            return plain
        handles = self.step.event_handles
        named = spans.innermost(
            [event for event in events if event.id in mapped],
            lambda outer, inner: handles[inner.name] <= handles[outer.name],
        )
        ids = {event.id for event in (*named, *spans.apart_from(plain, named))}
        both = [event for event in events if event.id in ids]
        return next(filter(self._fit_in_call, (both, plain)), named)

    def _fit_in_call(self, parts: Sequence[Row]) -> bool:
        """Return whether the parts take no longer than their call in every iteration."""
        call_id = parts[0].parent_id
        run_unit = unit_of(self.run.time_unit, self.run.clock_hz)
        weights = {event.id: -run_unit.ticks / self._unit(event).ticks for event in parts}
        weights[call_id] = 1
        c, e = s.sample.c, s.event.c
        query = sa.select(c.event_id, c.iteration_id, c.duration_ticks).join(s.event)
        left: dict[int, float] = defaultdict(float)
        for event_id, iteration_id, ticks in self.connection.execute(
            query.where((e.id == call_id) | (e.parent_id == call_id))
        ):
            left[iteration_id] += weights.get(event_id, 0) * ticks
        return min(left.values()) >= -ROUNDING_TICKS

    def _why_unlinked(self, links: Sequence[EventLink]) -> str:
        if stated := next((link.note for link in links if link.note), None):
            return stated
        if not self.operators:
            return "its operators are not known; load the ETRecord"
        if self.backend.writes_each_once and not self.step.backend_ops:
            return self.step.blob_note or "its events are linked through its blob; load the .pte"
        return "the files do not say which operators some of its events are"


def _is_linked(link: EventLink) -> bool:
    return bool(link.operators) or link.is_conversion
