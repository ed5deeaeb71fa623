"""Split a delegate call's time among its operators, using the events that its backend recorded."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.backends import backend_of
from etdb.ingest.backends.base import Backend, EventLink, EventMismatchError
from etdb.ingest.link.facts import Step
from etdb.ingest.records.ops import Op, group_by_handle
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.timing.recording import unit_of

_OTHER_UNIT = "its events in another unit; `etdb load --clock-hz` converts cycles"


class Split(Struct):
    backend: Backend
    #: By event id, for the events whose time counts as a part of the call's.
    links: dict[int, EventLink] = field(default_factory=dict)
    note: str | None = None  # Why time is left unattributed.


def split_call(
    connection: sa.Connection,
    run: Row,
    events: Sequence[Row],
    step: Step | None,
    operators: Sequence[Op],
) -> Split:
    """Link one call's backend `events`, in order, to the delegate's `operators`."""
    backend = backend_of(step.backend if step else None, events)
    if not events:
        return Split(backend, note="its backend recorded no events of its own")
    unit = unit_of(run.time_unit, run.clock_hz).name
    timed = [
        event
        for event in events
        if unit_of(backend.time_unit(event) or run.time_unit, run.clock_hz).name == unit
    ]
    work = [event for event in timed if not backend.is_total(event.name)]
    if not work:
        why = "only totals" if all(backend.is_total(e.name) for e in events) else _OTHER_UNIT
        return Split(backend, note=f"its backend recorded {why}")
    try:
        if step and step.event_handles and operators:
            links = _by_map(connection, backend, work, step.event_handles, operators)
        else:
            work = _innermost(connection, work) if backend.may_nest else work
            found = backend.link(
                [e.name for e in work], step.backend_ops if step else (), operators
            )
            links = {event.id: link for event, link in zip(work, found, strict=True)}
    except EventMismatchError as disagreement:
        return Split(backend, note=str(disagreement))
    is_complete = all(link.operators or link.is_conversion for link in links.values())
    return Split(backend, links, None if is_complete else _why_unlinked(backend, step, operators))


def _why_unlinked(backend: Backend, step: Step | None, operators: Sequence[Op]) -> str:
    if not operators:
        return "its operators are not known; load the ETRecord"
    if backend.writes_each_once and step and not step.backend_ops:
        return step.blob_note or "its events are linked through its blob; load the .pte"
    return "the files do not say which operators some of its events are"


def _by_map(
    connection: sa.Connection,
    backend: Backend,
    events: Sequence[Row],
    handles: Mapping[str, set[int]],
    operators: Sequence[Op],
) -> dict[int, EventLink]:
    """Link events through the record's delegate map, which only some backends fill."""
    mapped = [event for event in events if handles.get(event.name)]
    if not mapped:
        raise EventMismatchError("none of its events is in the record's delegate map")
    if backend.may_nest:
        mapped = _innermost(connection, mapped, handles)
    by_handle = group_by_handle(operators)
    links = {}
    for event in mapped:
        own = [op for handle in sorted(handles[event.name]) for op in by_handle.get(handle, ())]
        if not own:
            raise EventMismatchError(
                f"the map gives its event {event.name!r} none of its operators"
            )
        # (De)quantize nodes share a handle with the operator they surround, and are fused into it.
        links[event.id] = EventLink([op for op in own if "quantize" not in op.op] or own)
    return links


def _innermost(
    connection: sa.Connection, events: Sequence[Row], handles: Mapping[str, set[int]] | None = None
) -> list[Row]:
    """Return the events that contain no other, judged by their first samples and their handles."""
    first = (
        sa.select(s.sample.c.offset_ticks, s.sample.c.duration_ticks)
        .where(s.sample.c.event_id == sa.bindparam("event"))
        .order_by(s.sample.c.iteration_id, s.sample.c.pass_number)
        .limit(1)
    )
    spans = []
    for order, event in enumerate(events):
        sample = connection.execute(first, {"event": event.id}).first()
        if sample and sample.duration_ticks and event.is_span:
            # Of two equal spans, the outer one is written last.
            spans.append((sample.offset_ticks, -sample.duration_ticks, -order, event))
    outer = set()
    open_spans: list[tuple[int, Row]] = []
    for start, negative_length, _, event in sorted(spans, key=lambda span: span[:3]):
        open_spans = [(end, other) for end, other in open_spans if end > start]
        for end, other in open_spans:
            covers = handles is None or handles[event.name] <= handles[other.name]
            if covers and start - negative_length <= end:
                outer.add(other.id)
        open_spans.append((start - negative_length, event))
    return [event for event in events if event.id not in outer]
