"""List what ran when, within one iteration."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import sqlalchemy as sa
from msgspec import Struct

from etdb.notes import note
from etdb.queries.choice import timed_run
from etdb.queries.latency.caveats import explain
from etdb.queries.latency.iterations import selected_times
from etdb.queries.latency.phases import chosen_phases
from etdb.store.labels import module_label
from etdb.store.rows import Row
from etdb.store.sharing import shared
from etdb.text.numbers import counted
from etdb.timing import groups as g
from etdb.timing.events import Event
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution
from etdb.timing.selection import ALL_ITERATIONS
from etdb.timing.slices import Slice, Slicer, walk
from etdb.values.frames import TypedColumn, frame_of_columns


class Label(Struct):
    name: str
    module: str | None
    source: str | None


def timeline(connection: sa.Connection, name: str | None) -> pd.DataFrame:
    """Return a row for each sample of each method's most typical iteration, in each phase.

    A sample with no known start comes after its siblings.
    """
    _, run = timed_run(connection, name, None)
    recording = shared(Recording, connection, run)
    explain(recording, "operator", None)
    slicer, labels = Slicer(recording), shared(labels_of, recording)
    resolution, own = shared(Resolution, recording), recording.unit.name
    units = [own, *sorted({event.unit.name for event in recording.events} - {own})]
    calls = [
        (number, call, _in_start_order(slicer.read(call.id, call.id).get(call.id, [])))
        for number, call in _typical(recording)
    ]
    slices = [slice_ for _, _, placed in calls for slice_, _ in placed]
    events = [slice_.event for slice_ in slices]
    named = [labels[event] for event in events]
    starts = [None if s.start is None else s.start / recording.unit.ticks for s in slices]
    lengths = [slice_.ticks / slice_.event.unit.ticks for slice_ in slices]
    steps = [None if slice_.ticks else resolution.step_of(slice_.event) for slice_ in slices]

    def by_unit(figure: str, times: Sequence[float | None]) -> dict[str, TypedColumn]:
        pairs = list(zip(times, (event.unit.name for event in events), strict=True))
        return {
            f"{figure}_{u}": (float, [t if name == u else None for t, name in pairs]) for u in units
        }

    columns: dict[str, TypedColumn] = {
        "method": (str, [call.method_name for _, call, placed in calls for _ in placed]),
        "iteration": (int, [number for number, _, placed in calls for _ in placed]),
        "name": (str, [label.name for label in named]),
        "kind": (str, [event.kind for event in events]),
        "depth": (int, [depth for _, _, placed in calls for _, depth in placed]),
        f"start_{own}": (float, starts),
        **by_unit("duration", lengths),
        "is_placed": (bool, [start is not None for start in starts]),
        "backend": (str, [event.backend for event in events]),
        "module": (str, [label.module for label in named]),
        "source": (str, [label.source for label in named]),
        "instruction": (int, [event.instruction for event in events]),
        **by_unit("resolution", steps),
    }
    if recording.phases:
        columns["phase"] = str, [call.phase for _, call, placed in calls for _ in placed]
    table = frame_of_columns(columns)
    if unplaced := int((~table.is_placed).sum()):
        note(f"for {counted(unplaced, 'event')} the files give a length but no usable start")
    return table


def labels_of(recording: Recording) -> dict[Event, Label]:
    """Return each event's name, module and source line, for a timeline."""
    delegates = {id_: module_label(path) for id_, path in recording.delegate_modules.items()}
    labels = {}
    for event in recording.events:
        module: str | None
        if owners := event.owners:
            has_source = owners[0].source or any(operator.source for operator in owners)
            module, source = g.module_of(event), g.source_of(event) if has_source else None
        else:
            module, source = delegates.get(event.id), None
        labels[event] = Label(_name_of(event), module, source)
    return labels


def _name_of(event: Event) -> str:
    if event.kind == "method":
        return event.method
    if event.kind == "kernel":
        return event.kernel or event.name
    if event.operators:
        return g.op_type_of(event)
    if event.kind == "instruction":
        return (event.kernel if event.backend == "CPU" else event.backend) or event.name
    return event.name


def _in_start_order(roots: Sequence[Slice]) -> list[tuple[Slice, int]]:
    has_method = any(root.event.kind == "method" for root in roots)
    keyed = []
    latest = None
    for slice_, depth in walk(roots, 0 if has_method else 1):
        latest = latest if slice_.start is None else slice_.start
        keyed.append((latest or 0, slice_, depth))
    return [(slice_, depth) for _, slice_, depth in sorted(keyed, key=lambda entry: entry[0])]


def _typical(whole: Recording) -> Iterator[tuple[int, Row]]:
    """Yield the number and row of the iteration nearest the median, for each method and phase."""
    for part in chosen_phases(whole, None, ALL_ITERATIONS):
        for name, numbers, times in selected_times(part, ALL_ITERATIONS):
            ticks = np.rint(times * part.unit.ticks)
            distances = np.abs(ticks - np.median(ticks))
            # Of two that are as near, the later is less likely to be warming up.
            number = int(numbers[distances == distances.min()][-1])
            yield number, part.executions[name][number]
