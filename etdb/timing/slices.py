"""An iteration's samples as a tree of slices of time."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.timing.recording import Event, Recording

#: Of two slices that coincide, the one that comes first here holds the other.
_RANKS = {"method": 0, "load": 0, "instruction": 1, "kernel": 2}
#: A backend that gives all its events one start would otherwise nest them without end.
MAX_DEPTH = 32


@dataclass(eq=False, slots=True)
class Slice:
    """One sample. `start` is in the run's ticks after the iteration's, `ticks` in the event's."""

    event: Event
    start: int | None  # None for a mere amount, and for a start on some other clock.
    ticks: int
    children: list[Slice] = field(default_factory=list)


class Slicer:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._events = {event.id: event for event in recording.events}
        e = s.event.c
        self._own_events = sa.select(e.id).where(e.run_id == recording.run.id)
        own = self._own_events.add_columns(e.pattern_id, e.is_span)
        rows = recording.connection.execute(own.order_by(e.id)).all()
        # An estimate's layers are stored end to end, but the compiler gave only their cycles.
        self._amounts = {row.id for row in rows if recording.run.is_estimated or not row.is_span}
        self._parents: dict[int, int | None] = {}
        instructions = {}
        for row in rows:
            event = self._events[row.id]
            place = (row.pattern_id, event.instruction)
            if event.kind == "instruction":
                instructions[place] = event.id
            is_loose = event.kind == "other" and event.instruction is not None
            self._parents[event.id] = instructions.get(place) if is_loose else event.parent_id

    def batches(self, samples: int) -> Iterator[list[Row]]:
        """The run's iterations in order, in lists that hold about this many samples."""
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
        """The outermost slices of each iteration in this range of ids, in order."""
        c = s.sample.c
        # Naming the events lets the table's key find the iterations.
        query = (
            sa.select(c.iteration_id, c.event_id, c.offset_ticks, c.duration_ticks)
            .where(c.event_id.in_(self._own_events), c.iteration_id.between(first_id, last_id))
            .order_by(c.event_id, c.iteration_id, c.pass_number)
        )
        found: dict[int, dict[int, list[Slice]]] = defaultdict(lambda: defaultdict(list))
        for iteration_id, event_id, offset, ticks in self._recording.connection.execute(query):
            start = None if event_id in self._amounts or ticks < 0 else offset
            found[iteration_id][event_id].append(Slice(self._events[event_id], start, ticks))
        return {iteration_id: self._tree(passes) for iteration_id, passes in found.items()}

    def _tree(self, passes: dict[int, list[Slice]]) -> list[Slice]:
        roots = []
        for event_id, own in passes.items():
            parents = passes.get(self._parents[event_id] or 0)
            if not parents:
                roots += own
                continue
            for number, piece in enumerate(own):
                parent = _parent_of(piece, number, len(own), parents)
                if piece.event.kind == "backend" and not _touches(piece, parent):
                    piece.start = None  # It was read from the backend's own clock.
                parent.children.append(piece)
        return _nested(roots)


def walk(slices: Sequence[Slice], depth: int = 0) -> Iterator[tuple[Slice, int]]:
    """Each slice with its depth, before those within it."""
    for piece in slices:
        yield piece, depth
        yield from walk(piece.children, depth + 1)


def _parent_of(piece: Slice, number: int, count: int, parents: list[Slice]) -> Slice:
    """Which pass of its parent event, in a loop, the `number`th of `count` passes was in."""
    if len(parents) in (1, count) or piece.start is None:
        return parents[number * len(parents) // count]
    return parents[max(bisect_right(parents, piece.start, key=lambda p: p.start or 0) - 1, 0)]


def _touches(piece: Slice, other: Slice) -> bool:
    if piece.start is None or other.start is None:
        return False
    return piece.start <= other.start + other.ticks and other.start <= piece.start + piece.ticks


def _holds(outer: Slice, inner: Slice) -> bool:
    if outer.start is None or inner.start is None or outer.event is inner.event:
        return False
    end = outer.start + outer.ticks
    return inner.start < end and inner.start + inner.ticks <= end


def _nested(siblings: list[Slice], depth: int = 0) -> list[Slice]:
    """Put siblings in order, and each within another that spans it. Amounts come last."""
    outermost: list[Slice] = []
    for piece in sorted(siblings, key=_order) if len(siblings) > 1 else siblings:
        if outermost and depth < MAX_DEPTH and _holds(outermost[-1], piece):
            outermost[-1].children.append(piece)
        else:
            outermost.append(piece)
    for piece in outermost:
        if piece.children:
            piece.children = _nested(piece.children, depth + 1)
    return outermost


def _order(piece: Slice) -> tuple[int, ...]:
    if piece.start is None:
        return 1, piece.event.id
    if not piece.ticks:  # It was over before anything else that starts then.
        return 0, piece.start, 0, piece.event.id
    # Of two equal spans, the outer one is recorded last.
    return 0, piece.start, 1, -piece.ticks, _RANKS.get(piece.event.kind, 3), -piece.event.id
