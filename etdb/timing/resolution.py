"""Work out how coarse a run's timers are, from the times that they gave.

No dump states a resolution. The runtime has one timer, and each backend that records events has
its own. The evidence is the stored statistics of the events, so no sample is read.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import driver_rows, grouped
from etdb.timing.events import Event
from etdb.timing.recording import Recording

_WHOLE_STEPS = {1e-3: "whole microseconds", 1.0: "whole milliseconds"}
#: The statistics that are single readings of a timer.
_READINGS = ("min", "coldstart", "max")
#: An event's method, name and instruction, which tie it to its row of `summary`.
_Key = tuple[str, str, int | None]


class Rounding(NamedTuple):
    """A backend's timer that rounds down, and so loses time with every event.

    A coarse clock that is read twice errs both ways, and loses none.
    """

    backend: str  # As people call it.
    step: str  # In words.
    #: The most that it can lose in one iteration, in the run's unit.
    most_lost: float

    def explains(self, unattributed: float) -> bool:
        """Return whether it can account for most of this much time in an iteration."""
        return self.most_lost >= unattributed / 2


class _Timer:
    """What the events of one timer read. `name` is its backend, or None for the runtime's."""

    def __init__(self, recording: Recording, name: str | None) -> None:
        among = recording.events if name is None else recording.main_events
        events = {_key(event): event for event in among if event.timer == name}
        c, e = recording.summary().c, s.event.c
        names = sa.select(e.name).where(e.run_id == recording.run.id)
        query = (
            sa.select(c.method_name, c.name, c.instruction_position, c.sample_count)
            .add_columns(*(sa.func.coalesce(c[f"{n}_ms"], c[f"{n}_cycles"]) for n in _READINGS))
            .where(c.grouped_by == "event", c.sample_count > 0)
        )
        if name is not None:
            query = query.where(c.name.in_(names.where(e.kind == "backend", e.backend == name)))
        #: By an event's key, how many samples it has.
        self.samples: dict[_Key, int] = {}
        self.read_zero: set[_Key] = set()
        times: dict[float, set[float | None]] = defaultdict(set)  # By the ticks in their unit.
        timed = None  # One of its events.
        for row in driver_rows(recording.connection, query):
            key, count, readings = row[:3], row[3], row[4:]
            if event := events.get(key):
                timed = event
                self.samples[key] = count
                if readings[0] == 0:
                    self.read_zero.add(key)
                times[event.unit.ticks].update(readings)
        ticks = {round(t * unit) for unit, own in times.items() for t in own if t is not None}
        self.stated_ms = _stated_step(timed, ticks) if timed else None
        self.step_ticks = _step(ticks)


class Resolution:
    """The steps of a run's timers. Times are in the unit of the event's row: ms, or cycles."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._is_estimated: bool = recording.run.is_estimated
        self._timer = cache(partial(_Timer, recording))
        self._roundings: dict[tuple[Event, ...], Rounding | None] = {}

    def of(self, events: Sequence[Event]) -> float | None:
        """Return the time that these events are below in an iteration in which they all read 0.

        None if none of them ever read 0, or if a timer never moved and so has no known step.
        """
        total = 0.0
        for event in events:
            if _key(event) in self._timer(event.timer).read_zero:
                if (step := self.step_of(event)) is None:
                    return None
                total += step * math.ceil(self._passes(event))
        return round(total, 12) or None

    def step_of(self, event: Event) -> float | None:
        """Return the step of the event's timer, or more. None for an estimate or a stopped one."""
        if self._is_estimated:
            return None
        timer = self._timer(event.timer)
        if timer.stated_ms is not None:
            return max(timer.stated_ms, 1 / event.unit.ticks)
        return timer.step_ticks and timer.step_ticks / event.unit.ticks

    def rounding(self, calls: Sequence[Event]) -> Rounding | None:
        """Describe the timer that rounded down the parts of these calls of one backend, if one did.

        None if their time may be unattributed for another reason, such as an unlinked event.
        """
        if (key := tuple(calls)) not in self._roundings:
            self._roundings[key] = self._rounding(calls)
        return self._roundings[key]

    def _rounding(self, calls: Sequence[Event]) -> Rounding | None:
        if not calls or any(call.kind == "backend" or call.note for call in calls):
            return None
        backend, ids = calls[0].backend or "", {call.id for call in calls}
        parts = [part for id_ in sorted(ids) for part in self._parts.get(id_, ())]
        if not parts or (step := self._timer(backend).stated_ms) is None:
            return None
        words = _WHOLE_STEPS.get(step, f"steps of {step:g} ms")
        return Rounding(
            parts[0].backend_title or backend, words, step * sum(map(self._passes, parts))
        )

    @cached_property
    def _parts(self) -> dict[int | None, list[Event]]:
        return grouped((e.parent_id, e) for e in self._recording.parts)

    @cached_property
    def _iterations(self) -> dict[str, int]:
        c = self._recording.summary().c
        query = sa.select(c.method_name, c.sample_count)
        query = query.where(c.grouped_by == "method", c.sample_count > 0)
        return dict(driver_rows(self._recording.connection, query))

    def _passes(self, event: Event) -> float:
        """Return how often the event occurs in an iteration, on average."""
        samples = self._timer(event.timer).samples.get(_key(event), 0)
        return samples / self._iterations.get(event.method, samples or 1)


def _key(event: Event) -> _Key:
    return event.method, event.name, event.instruction


def _stated_step(event: Event, readings: set[int]) -> float | None:
    """Return the step that a backend is known for, in ms, if every reading bears it out."""
    step, unit = event.timer_step_ms, event.unit
    if step is None or unit.name != "ms":
        return None
    # Converting to the runtime's ticks can cost a reading one of them.
    is_whole = all(abs(math.remainder(ticks, step * unit.ticks)) <= 1 for ticks in readings)
    return step if is_whole else None


def _step(readings: set[int]) -> int | None:
    """Return a number of ticks that a timer's step is known not to exceed.

    A step of whole ticks divides every reading. Any other, such as the 52.08 ns of a 19.2 MHz
    counter, leaves them no common divisor, and is at most the least reading above 0.
    """
    moved = [ticks for ticks in readings if ticks > 0]
    if not moved:
        return None
    divisor = math.gcd(*moved)
    return divisor if divisor > 1 else min(moved)
