"""Arrange an iteration's samples as a tree of time slices, for timelines."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.store import schema as s
from etdb.store.rows import Row, driver_rows
from etdb.timing.events import Event, is_time
from etdb.timing.recording import Recording

#: Of two slices that coincide, the one that comes first here holds the other.
_RANKS = {"method": 0, "load": 0, "instruction": 1, "kernel": 2}
#: A backend that gives all its events one start would otherwise nest them without end.
MAX_DEPTH = 32


class Slice(Struct, eq=False):
    """One sample. `start` is in the run's ticks from the iteration's, `ticks` in the event's."""

    event: Event
    start: int | None  # None if only a duration is known, or the start is on another clock.
    ticks: int
    children: list[Slice] = field(default_factory=list)


class Slicer:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._events = {event.id: event for event in recording.events}
        self._own_events = sa.select(s.event.c.id).where(
            s.event.c.run_id == recording.run.id, is_time()
        )
        # An estimate's layers are stored end to end, but the compiler gave only their cycles.
        is_estimated = recording.run.is_estimated
        self._without_start = {e.id for e in recording.events if is_estimated or not e.is_span}
        self._parents: dict[int, int | None] = {}
        instructions = {}
        for event in recording.events:
            key = (event.pattern_id, event.instruction)
            if event.kind == "instruction":
                instructions[key] = event.id
            is_loose = event.kind == "other" and event.instruction is not None
            self._parents[event.id] = instructions.get(key) if is_loose else event.parent_id

    def batches(self, samples: int) -> Iterator[list[Row]]:
        """Yield the run's iterations in order, in lists of about `samples` samples each."""
        c = s.sample.c
        query = sa.select(c.iteration_id, sa.func.count()).where(c.event_id.in_(self._own_events))
        rows = self._recording.connection.execute(query.group_by(c.iteration_id))
        counts = {row[0]: row[1] for row in rows}
        batch, size = [], 0
        for iteration in self._recording.iterations():
            batch.append(iteration)
            size += counts.get(iteration.id, 0)
            if size >= samples:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def read(self, first_id: int, last_id: int) -> dict[int, list[Slice]]:
        """Return the outermost slices of each iteration in this range of ids, in order."""
        c = s.sample.c
        # Naming the events lets the table's key find the iterations.
        query = (
            sa.select(c.iteration_id, c.event_id, c.offset_ticks, c.duration_ticks)
            .where(c.event_id.in_(self._own_events), c.iteration_id.between(first_id, last_id))
            .order_by(c.event_id, c.iteration_id, c.pass_number)
        )
        found: dict[int, dict[int, list[Slice]]] = defaultdict(lambda: defaultdict(list))
        for iteration_id, event_id, offset, ticks in driver_rows(self._recording.connection, query):
            start = None if event_id in self._without_start or ticks < 0 else offset
            found[iteration_id][event_id].append(Slice(self._events[event_id], start, ticks))
        return {iteration_id: self._tree(passes) for iteration_id, passes in found.items()}

    def _tree(self, passes: dict[int, list[Slice]]) -> list[Slice]:
        roots = []
        for event_id, own in passes.items():
            parents = passes.get(self._parents[event_id] or 0)
            if not parents:
                roots += own
                continue
            for number, slice_ in enumerate(own):
                parent = _parent_of(slice_, number, len(own), parents)
                if slice_.event.kind == "backend" and not _overlaps(slice_, parent):
                    slice_.start = None  # It was read from the backend's own clock.
                parent.children.append(slice_)
        return _nested(roots)


def walk(slices: Sequence[Slice], depth: int = 0) -> Iterator[tuple[Slice, int]]:
    """Yield each slice with its depth, parents before children."""
    for slice_ in slices:
        yield slice_, depth
        if slice_.children:
            yield from walk(slice_.children, depth + 1)


def _parent_of(slice_: Slice, number: int, count: int, parents: list[Slice]) -> Slice:
    """Return the pass of the parent event that holds pass `number` of `count`, in a loop."""
    if len(parents) in (1, count) or slice_.start is None:
        return parents[number * len(parents) // count]
    return parents[max(bisect_right(parents, slice_.start, key=lambda p: p.start or 0) - 1, 0)]


def _overlaps(slice_: Slice, other: Slice) -> bool:
    if slice_.start is None or other.start is None:
        return False
    return slice_.start <= other.start + other.ticks and other.start <= slice_.start + slice_.ticks


def _contains(outer: Slice, inner: Slice) -> bool:
    if outer.start is None or inner.start is None or outer.event is inner.event:
        return False
    end = outer.start + outer.ticks
    return inner.start < end and inner.start + inner.ticks <= end


def _nested(siblings: list[Slice], depth: int = 0) -> list[Slice]:
    """Sort siblings by start, and nest each in any that spans it. Those with no start go last."""
    outermost: list[Slice] = []
    for slice_ in sorted(siblings, key=_sort_key) if len(siblings) > 1 else siblings:
        if outermost and depth < MAX_DEPTH and _contains(outermost[-1], slice_):
            outermost[-1].children.append(slice_)
        else:
            outermost.append(slice_)
    for slice_ in outermost:
        if slice_.children:
            slice_.children = _nested(slice_.children, depth + 1)
    return outermost


def _sort_key(slice_: Slice) -> tuple[int, ...]:
    if slice_.start is None:
        return 1, slice_.event.id
    if not slice_.ticks:  # It was over before anything else that starts then.
        return 0, slice_.start, 0, slice_.event.id
    # Of two equal spans, the outer one is recorded last.
    return 0, slice_.start, 1, -slice_.ticks, _RANKS.get(slice_.event.kind, 3), -slice_.event.id
