"""Split a delegate call's time among its operators, using the events that its backend recorded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.backends import backend_named, backend_of
from etdb.ingest.backends.base import Backend, BackendCall, EventLink, EventMismatchError
from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.link.runs.delegate_map import mapped_operators
from etdb.ingest.link.runs.spans import Spans
from etdb.ingest.link.runs.totals import Totals
from etdb.ingest.records.ops import Op
from etdb.notes import note
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Columns
from etdb.timing.events import COUNTER_UNITS, Unit, unit_of
from etdb.values.literals import shape_text

#: By how much the parts of a call may exceed it, as those in a unit of their own are rounded.
ROUNDING_TICKS = 0.5
_OTHER_UNIT = "its events in another unit; `etdb load --clock-hz` converts cycles"


class Split(Struct):
    backend: Backend
    units: dict[int, str | None]  # Of each event's ticks, by its id.
    totals: Totals | None = None
    #: By event id, the rate that the totals imply for its cycles, if the run has none.
    implied_rates: dict[int, float] = field(default_factory=dict)
    #: By event id, for the events whose time counts as a part of the call's.
    links: dict[int, EventLink] = field(default_factory=dict)
    note: str | None = None  # Why time is left unattributed.
    has_profiling: bool = False  # If so, the time that its links leave is mostly not inference.

    def columns(self, event: Row) -> Columns:
        """Return what the backend says of one of its events, as columns of `event`."""
        backend, link = self.backend, self.links.get(event.id, EventLink())
        op, name, shape = link.stated or (None, None, None)
        why, fix = link.off_accelerator or (None, None)
        return {
            "kernel": backend.kernel(event.name),
            "time_unit": self.units[event.id],
            "implied_clock_hz": self.implied_rates.get(event.id),
            "compute_unit": link.compute_unit,
            "placement_note": why,
            "placement_fix": fix,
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


def note_raw_values(connection: sa.Connection, run: Row, methods: Sequence[MethodFacts]) -> None:
    """Say so if the run has values from inside a delegate that cannot be compared."""
    names = {step.backend for method in methods for step in method.steps.values()}
    inside = sa.select(1).select_from(s.logged_value.join(s.tensor).join(s.iteration))
    inside = inside.where(s.iteration.c.run_id == run.id, s.logged_value.c.backend_event != "")
    for backend in map(backend_named, names):
        if backend.logs_raw_values and connection.scalar(inside.limit(1)):
            note(
                f"the tensors that {backend.title} dumped in the run {run.name} are in its own "
                "types and layouts, so `etdb accuracy` compares only each delegate's outputs; "
                "`etdb.tap` makes the layers inside comparable"
            )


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
        units = zip(events, self.backend.time_units(events), strict=True)
        self.result = Split(self.backend, {event.id: unit for event, unit in units})

    def split(self) -> Split:
        layers = self._set_totals_aside()
        unit = unit_of(self.run.time_unit, self.run.clock_hz).name
        if timed := [event for event in layers if self._unit(event).name == unit]:
            self._link(timed)
        elif layers:
            self.result.note = f"its backend recorded {_OTHER_UNIT}"
        else:
            recorded = "only totals" if self.events else "no events of its own"
            how = self.backend.how_to_profile(self._call([]))
            self.result.note = how or f"its backend recorded {recorded}"
        return self.result

    def _set_totals_aside(self) -> list[Row]:
        """Read the totals and counters, and return the other events."""
        result, layers, amounts = self.result, [], []
        for event in self.events:
            unit = result.units[event.id]
            if unit not in COUNTER_UNITS and not self.backend.is_total(event.name):
                layers.append(event)
            elif unit is not None:
                amounts.append((event, unit))
        if amounts:
            result.totals = Totals(self.connection, self.backend, amounts)
            if not self.run.clock_hz and (rate := result.totals.clock_hz(self.run.time_unit)):
                result.implied_rates = {
                    e.id: rate for e in layers if result.units[e.id] == "cycles"
                }
        return layers

    def _link(self, timed: Sequence[Row]) -> None:
        backend, result = self.backend, self.result
        mapped = mapped_operators(self.step, timed, self.operators)
        parts = self._parts(timed, mapped) if backend.may_nest else timed
        try:
            found = backend.link_events(self._call(parts))
        except EventMismatchError as disagreement:
            if not mapped:
                result.note = str(disagreement)
                return
            found = [EventLink(note=str(disagreement)) for _ in parts]
        result.links = {
            event.id: link
            if _is_linked(link)
            else link._replace(operators=mapped.get(event.id, ()))
            for event, link in zip(parts, found, strict=True)
            if link.is_inference
        }
        result.has_profiling = len(result.links) < len(parts)
        if unlinked := [link for link in result.links.values() if not _is_linked(link)]:
            result.note = self._why_unlinked(unlinked)

    def _unit(self, event: Row) -> Unit:
        clock_hz = self.run.clock_hz or self.result.implied_rates.get(event.id)
        return unit_of(self.result.units[event.id] or self.run.time_unit, clock_hz)

    def _call(self, events: Sequence[Row]) -> BackendCall:
        return BackendCall(
            [event.name for event in events],
            self.step.backend_ops,
            self.operators,
            self.step.handles,
            {e.name: e.metadata for e in events if e.metadata is not None},
            self.step.compile_specs,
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

    def _why_unlinked(self, links: Sequence[EventLink]) -> str | None:
        if stated := next((link.note for link in links if link.note), None):
            return stated
        if not self.operators and all(link.stated for link in links):
            return None  # Their ops are known, and the answers that need layers ask for the record.
        if not self.operators:
            return "its operators are not known; load the ETRecord"
        if self.backend.writes_each_once and not self.step.backend_ops:
            return self.step.blob_note or "its events are linked through its blob; load the .pte"
        return "the files do not say which operators some of its events are"


def _is_linked(link: EventLink) -> bool:
    return bool(link.operators or link.is_conversion or link.overhead)
