"""Lay out a run's events as tracks of nested slices."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from etdb.export.trace_files import Arguments, TraceFile
from etdb.notes import note, warn
from etdb.queries.latency.timeline import Label, labels_of
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.timing.events import Event, Unit
from etdb.timing.groups import operator_of
from etdb.timing.phases import method_label
from etdb.timing.recording import Recording
from etdb.timing.slices import Slice, Slicer, walk

SAMPLES_AT_A_TIME = 50_000

RECORDED = "Recorded"
OVERLAPPING = "Overlapping"
UNPLACED = "Lengths only, laid end to end"
UNDRAWN = "Amounts that cannot be drawn to scale"
_TRACKS = (RECORDED, OVERLAPPING, UNPLACED, UNDRAWN)
_TRACK_NOTES = {
    OVERLAPPING: "overlapping others without nesting",
    UNPLACED: "with a length but no usable start",
    UNDRAWN: "negative, or in a unit that cannot be converted",
}

_LANES_IN_TRACK = 1_000_000  # Sets the tracks' sort indices apart.


class RunTrace:
    """Write one run's slices. Times are whole nanoseconds since its first event."""

    def __init__(
        self,
        trace: TraceFile,
        name: str,
        recording: Recording,
        live_bytes: Mapping[tuple[str, int | None], int],
    ) -> None:
        self._trace = trace
        self._recording = recording
        self._live_bytes = live_bytes
        trace.group(_title(name, recording))
        labels = labels_of(recording)
        self._labels = {
            event: trace.label(label.name, event.kind, _arguments(event, label))
            for event, label in labels.items()
        }
        #: A call is named after its phase too, since Perfetto colours and adds up slices by name.
        self._phase_labels: dict[tuple[Event, object], bytes] = {
            (event, phase): trace.label(
                method_label(label.name, phase), event.kind, _arguments(event, label)
            )
            for event, label in labels.items()
            if event.kind == "method"
            for phase in recording.phases
        }
        self._scales = {e.unit: _nanoseconds_per_tick(e.unit) for e in recording.events}
        self._scale = _nanoseconds_per_tick(recording.unit)
        #: For each track, its lanes as [id, time from which it is free].
        self._lanes: dict[str, list[list[int]]] = defaultdict(list)
        self._counts: Counter[str] = Counter()
        self._origin = 0  # The current iteration's start, in the run's ticks.
        self._level: int | None = None  # The memory counter's last value.

    def write(self) -> None:
        numbers: Counter[tuple[str, str]] = Counter()
        shift = end = None
        moved = 0
        for iteration, roots in self._iterations():
            key = (iteration.kind, iteration.method_name)
            extra: dict[str, str | int] = {
                "iteration" if iteration.kind == "execute" else "load": numbers[key]
            }
            extra["method"] = iteration.method_name
            extra |= _phase_arguments(iteration)
            numbers[key] += 1
            first, last, earliest = _extent(roots)
            if shift is None:
                shift = -(iteration.start_ticks + earliest)
            if end is not None and iteration.start_ticks + shift + first < end:
                shift = end - iteration.start_ticks - first
                extra["gap_before"] = "unknown"
                moved += not self._recording.run.is_estimated
            # Perfetto drops what comes before 0.
            self._origin = max(iteration.start_ticks + shift, -earliest)
            end = self._origin + last
            self._level = None
            self._write(roots, None, self._time(first), self._time(last), extra)
            if self._level:
                self._count(self._time(last), 0)
        self._explain(moved)

    def annotate(self, notes: Sequence[str]) -> None:
        """Store the notes in the trace, so that whoever opens it sees them."""
        if notes:
            track = self._trace.track("Notes", -1)
            arguments = {f"note {number}": text for number, text in enumerate(notes, 1)}
            self._trace.begin(track, self._trace.label("Notes", "note", arguments), 0, 0, {})
            self._trace.end(track, 0)

    def _iterations(self) -> Iterator[tuple[Row, list[Slice]]]:
        slicer = Slicer(self._recording)
        for batch in slicer.batches(SAMPLES_AT_A_TIME):
            found = slicer.read(batch[0].id, batch[-1].id)
            yield from ((row, found.pop(row.id)) for row in batch if row.id in found)

    def _write(
        self,
        slices: Sequence[Slice],
        parent: tuple[str, int] | None,
        low: int,
        high: int,
        extra: Arguments,
    ) -> None:
        """Write sibling slices. Their `parent` is a (track, lane), and spans `low` to `high`."""
        free = low
        cursors = {True: low, False: low}  # A backend's totals run beside its parts, not after.
        for span in slices:
            event = span.event
            if span.start is not None:
                track = RECORDED
                start, end = self._time(span.start), self._time(span.start + span.ticks)
            elif span.ticks < 0 or event.unit.name != self._recording.unit.name:
                track, start, end = UNDRAWN, low, low
            else:
                row = parent is None or event.is_part
                track, start = UNPLACED, cursors[row]
                end = cursors[row] = start + _scaled(span.ticks, self._scales[event.unit])
            is_alike = parent is not None and (parent[0] == UNPLACED) == (track == UNPLACED)
            if parent and is_alike and track != UNDRAWN and free <= start and end <= high:
                target, free = parent, end
            else:
                if track == RECORDED and (parent or not self._is_free(RECORDED, start)):
                    track = OVERLAPPING
                target = (track, self._lane(track, start, end))
            self._counts[target[0]] += 1
            self._begin(span, target[1], start, end, extra)
            if span.children:
                self._write(span.children, target, start, end, {})
            self._trace.end(target[1], end)

    def _begin(self, span: Slice, lane: int, start: int, end: int, extra: Arguments) -> None:
        event = span.event
        if span.start is None or event.unit.name != "ms":
            extra = {**extra, f"duration_{event.unit.name}": span.ticks / event.unit.ticks}
        if span.start is None:
            extra = {**extra, "start": "not recorded"}
        label = self._phase_labels.get((event, extra.get("phase"))) or self._labels[event]
        self._trace.begin(lane, label, start, end, extra)
        if event.kind == "instruction" and span.start is not None:
            live = self._live_bytes.get((event.method, event.instruction))
            if live is not None and live != self._level:
                self._count(start, live)

    def _count(self, time: int, live: int) -> None:
        self._level = live
        self._trace.live_bytes(time, live)

    def _time(self, ticks: int) -> int:
        return _scaled(self._origin + ticks, self._scale)

    def _is_free(self, track: str, start: int) -> bool:
        return all(free <= start for _, free in self._lanes[track])

    def _lane(self, track: str, start: int, end: int) -> int:
        """Reserve the track's first lane that is free from `start`, and return its id."""
        lanes = self._lanes[track]
        lane = next((lane for lane in lanes if lane[1] <= start), None)
        if lane is None:
            name = f"{track} ({len(lanes) + 1})" if lanes else track
            order = (_TRACKS.index(track) + 1) * _LANES_IN_TRACK + len(lanes)
            lane = [self._trace.track(name, order), end]
            lanes.append(lane)
        lane[1] = end
        return lane[0]

    def _explain(self, moved: int) -> None:
        if self._recording.unit.name == "cycles":
            warn("with no clock rate, a nanosecond in the trace stands for a cycle")
        if moved:
            warn(
                f"the clock went back before {counted(moved, 'iteration')}, as when a counter "
                "wraps or is reset; each is drawn straight after the one before"
            )
        for track, what in _TRACK_NOTES.items():
            if self._counts[track]:
                note(f"the track {track!r} has {counted(self._counts[track], 'event')}: {what}")


def _extent(roots: Sequence[Slice]) -> tuple[int, int, int]:
    """Return the start and end of the runtime's own events, and the earliest start, in ticks."""
    starts = [span.start for span, _ in walk(roots) if span.start is not None]
    spans = [
        (root.start, root.start + root.ticks)
        for root in roots
        if root.start is not None and root.event.kind != "other"
    ] or [(0, 0 if starts else sum(max(root.ticks, 0) for root in roots))]
    return min(start for start, _ in spans), max(end for _, end in spans), min(starts, default=0)


def _title(name: str, recording: Recording) -> str:
    caveats = ["an estimate"] if recording.run.is_estimated else []
    if recording.unit.name == "cycles":
        caveats.append("1 ns stands for 1 cycle")
    return f"{name} ({'; '.join(caveats)})" if caveats else name


def _nanoseconds_per_tick(unit: Unit) -> tuple[int, int]:
    per_unit = 1 if unit.name == "cycles" else 10**6
    return (per_unit / Fraction(str(unit.ticks))).as_integer_ratio()


def _scaled(ticks: int, scale: tuple[int, int]) -> int:
    return (2 * ticks * scale[0] + scale[1]) // (2 * scale[1])


def _phase_arguments(iteration: Row) -> dict[str, str | int]:
    arguments = {
        "phase": iteration.phase,
        "tokens": iteration.token_count,
        "position": iteration.token_position,
        "pass": "warm-up" if iteration.is_warmup else None,
    }
    return {name: value for name, value in arguments.items() if value is not None}


def _arguments(event: Event, label: Label) -> Arguments:
    arguments: dict[str, str | int | None] = {
        "event": event.name,
        "instruction": event.instruction,
        "backend": event.backend,
        "operator": operator_of(event) if event.operators else None,
        "module": label.module,
        "source": label.source,
    }
    return {name: value for name, value in arguments.items() if value is not None}
