"""Read the samples of each of the two runs that are compared."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from etdb.queries.choice import choose_run, timed_methods
from etdb.queries.diff.time.doubts import ITERATION
from etdb.queries.diff.time.medians import MILLISECOND, MIN_ITERATIONS, Timings
from etdb.queries.diff.time.origin import read_origin
from etdb.queries.diff.time.workload import Prompt, describe_prompts
from etdb.store import names
from etdb.store.folding import Folding
from etdb.store.labels import UNATTRIBUTED
from etdb.store.rows import grouped
from etdb.text.numbers import counted
from etdb.timing import conditions
from etdb.timing.events import Event
from etdb.timing.groups import EventGroup, groups_of, module_of
from etdb.timing.measure import Measurements, Series
from etdb.timing.phases import PREFILL, prompts_in
from etdb.timing.populations import Populations, populations_in
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution
from etdb.timing.selection import ALL_ITERATIONS, IterationSelection


class TimedRun:
    """One of the two runs that are compared."""

    def __init__(self, connection: sa.Connection, name: str, method: str | None) -> None:
        # `method` may be the name that the other side uses.
        has_method = method in timed_methods(connection, *names.find(connection, name))
        model, self.row = choose_run(connection, name, method if has_method else None)
        self.name = f"{model.name}@{self.row.name}"
        self.recording = Recording(connection, self.row)
        self.origin = read_origin(connection, self.name, self.row)
        self.caveats = conditions.run_caveats(connection, model.name, self.row)
        self.is_logged = conditions.run_is_slowed(connection, self.row)
        self.has_estimated_layers = bool(conditions.estimating_backend(connection, self.row.id))
        self.is_stopped = conditions.clock_is_stopped(connection, self.row)

    @property
    def unit(self) -> str:
        clock_hz = self.row.clock_hz if self.row.time_unit == "cycles" else None
        return f"cycles at {clock_hz:,.0f} Hz" if clock_hz else str(self.row.time_unit)


class Side:
    """The samples of a run, or of one phase of it.

    A sample is an iteration. In a prefill it is a whole prompt, since two builds may divide the
    same prompt into different calls.
    """

    def __init__(self, run: TimedRun, recording: Recording, selection: IterationSelection) -> None:
        self.run, self.recording, self.phase = run, recording, recording.phase
        self.sample = "prompt" if self.phase == PREFILL else ITERATION
        selection = ALL_ITERATIONS if run.row.is_estimated else selection
        self.measurements = Measurements(recording, selection)
        self.methods = list(self.measurements.iteration_ids)
        selected = self.measurements.selected
        #: The methods of which the warmup leaves nothing. Their last iteration stands in.
        self.unwarmed = {name for name in selected if not (selected[name].size or selection.spans)}
        selected |= {name: ALL_ITERATIONS.numbers(recording, name)[-1:] for name in self.unwarmed}
        self._steps = _timer_steps(recording)

    def metadata_methods(self) -> set[str]:
        """Return an LLM's methods that ran no instruction. A dump does not name them."""
        working = {event.method for event in self.recording.events if event.kind == "instruction"}
        is_beside_phases = self.recording.phases and self.phase is None
        return set(self.methods) - working if is_beside_phases else set()

    def _samples(self, method: str) -> list[list[int]]:
        """Return the numbers of each sample's iterations."""
        numbers = self.measurements.selected[method].tolist()
        if self.phase == PREFILL:
            return prompts_in(self.recording.executions[method], numbers)
        return [[number] for number in numbers]

    def count(self, method: str | None) -> int:
        return 0 if method is None else len(self._samples(method))

    def keep(self, method: str, indices: Sequence[int]) -> None:
        """Keep only these samples. Call it before asking for any time."""
        samples = self._samples(method)
        self.measurements.selected[method] = np.concatenate([samples[index] for index in indices])

    def prompts(self, method: str) -> list[Prompt | None]:
        """Return each sample of a prefill as a prompt, or None if its length is unknown."""
        prompts: list[Prompt | None] = []
        for numbers in self._samples(method):
            calls = [self.recording.executions[method][number] for number in numbers]
            if calls[0].token_count == 0:  # Its tokens are counted on the method that it feeds.
                own = PREFILL, calls[0].generation_id
                calls = [
                    r for r in self.recording.iterations() if (r.phase, r.generation_id) == own
                ]
            counts = [call.token_count for call in calls]
            start = min(
                (c.token_position for c in calls if c.token_position is not None), default=None
            )
            prompts.append(None if None in counts else Prompt(sum(counts), start))
        return prompts

    def positions(self, method: str) -> list[int]:
        """Return the position of each decode step, or none if any is unknown."""
        positions = [call.token_position for call in self.measurements.calls(method)]
        return [] if None in positions else positions

    def steps(self, method: str) -> list[int]:
        """Return each decode step's place in its reply."""
        places, taken = {}, Counter[int]()
        for number, call in enumerate(self.recording.executions[method]):
            places[number] = taken[call.generation_id]
            taken[call.generation_id] += call.phase == self.phase
        return [places[number] for number in self.measurements.selected[method].tolist()]

    def basis(self, method: str) -> str:
        """Say what the method's figure is, in a few words."""
        if self.run.row.is_estimated:
            return "an estimate"
        count = self.count(method)
        words = counted(count, self.sample)
        if self.phase == PREFILL and count and None not in (prompts := self.prompts(method)):
            words = describe_prompts([prompt for prompt in prompts if prompt])
        elif count == 1:
            is_cold = self._starts_cold(method) and self.phase != PREFILL
            words = f"one {'cold ' * is_cold}{self.sample}"
        return words if count == 1 else f"the median of {words}"

    def whole(self, method: str | None) -> Timings | None:
        if method is None:
            return None
        timed = (e for e in self.measurements.parts[method] if e.kind != "backend")
        step = max((self._steps[event] for event in timed), default=0.0)
        return self._timings(method, self.measurements.method_time(method), step)

    def populations(self, method: str) -> Populations | None:
        return populations_in(self.measurements, method)

    def rows(
        self, by: str, depth: int | None, folding: Folding | None
    ) -> dict[str | None, dict[str, EventGroup]]:
        """Return the rows by method and name."""
        rows: dict[str | None, dict[str, EventGroup]] = {}
        for group in groups_of(self.recording, by, depth, folding):
            rows.setdefault(group.method, {})[group.name] = group
        return rows

    def time_of(self, row: EventGroup | None) -> Timings | None:
        if row is None:
            return None
        step = sum(self._steps[event] for event in row.events)
        return self._timings(row.method, self.measurements.time_of(row.method, row.events), step)

    def _timings(self, method: str, ticks: Series, resolution: float) -> Timings:
        """Convert ticks to time. An estimate is repeated, which gives it an interval of zero."""
        unit = self.recording.unit
        if self.run.row.is_estimated:
            return Timings(np.repeat(ticks, MIN_ITERATIONS) / unit.ticks)
        if self.run.is_stopped:
            return Timings(ticks[:0])
        if self.phase == PREFILL and ticks.size:
            calls = [len(numbers) for numbers in self._samples(method)]
            ticks = np.add.reduceat(ticks, np.cumsum([0, *calls[:-1]]))
            resolution *= max(calls)
        millisecond = MILLISECOND[unit.name]
        return Timings(ticks / unit.ticks, self._starts_cold(method), resolution, millisecond)

    def is_only_setup(self, method: str) -> bool:
        """Return whether the one sample is the call that loads a backend's plan for estimates."""
        return self.run.has_estimated_layers and self.measurements.selected[method].tolist() == [0]

    def _starts_cold(self, method: str) -> bool:
        return method in self.unwarmed or 0 in self.measurements.selected[method][:1]

    def unattributed_time(self, method: str) -> float:
        """Return the median time inside delegates that is tied to no layer."""
        own = self.measurements.parts[method]
        parts = [event for event in own if event.part_kind == UNATTRIBUTED and not event.holder]
        times = self._timings(method, self.measurements.time_of(method, parts), 0).series
        return float(np.median(times)) if times.size else 0.0

    def held_calls(self, method: str) -> dict[str, int]:
        """Return each module, and how many delegate calls' unattributed time is charged to it."""
        parts = self.measurements.parts[method]
        held = Counter(event.holder for event in parts)
        return {module: held[module] for module in map(module_of, parts)}

    def has_unattributed_delegate(self, method: str) -> bool:
        """Return whether any delegate call has none of its time tied to an operator."""
        parts = [e for e in self.recording.parts if e.method == method]
        calls = {part.instruction for part in parts if part.backend not in (None, "CPU")}
        if self.run.row.is_estimated and any(event.note for event in self.recording.events):
            return True  # Its layers are tied to operators one by one, as far as the files allow.
        return bool(calls - {part.instruction for part in parts if part.operators})


def _timer_steps(recording: Recording) -> dict[Event, float]:
    """Return the step of each part's timer if that is known to be coarse, or else one tick."""
    resolution = Resolution(recording)
    parts = [event for event in recording.events if event.is_part]
    steps: dict[Event, float] = {}
    timers = grouped((e.timer, e) for e in parts)
    for events in timers.values():
        # A fine timer's step is only bounded, by its least reading, which may be far longer.
        parents = {event.parent_id for event in events if event.kind == "backend"}
        is_rounded = any(resolution.rounding([call]) for call in parts if call.id in parents)
        is_coarse = is_rounded or any(resolution.of([event]) for event in events)
        for event in events:
            steps[event] = (is_coarse and resolution.step_of(event)) or 1 / event.unit.ticks
    return steps
