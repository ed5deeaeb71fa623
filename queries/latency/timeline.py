"""List what ran when, within one iteration."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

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
from etdb.timing.recording import Event, Recording
from etdb.timing.resolution import Resolution
from etdb.timing.selection import ALL_ITERATIONS
from etdb.timing.slices import Slice, Slicer, walk
from etdb.values.frames import frame


class Label(NamedTuple):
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
    rows = []
    for number, call in _typical(recording):
        phase = [call.phase] if recording.phases else []
        for slice_, depth in _in_start_order(slicer.read(call.id, call.id).get(call.id, [])):
            event, label = slice_.event, labels[slice_.event]
            start = None if slice_.start is None else slice_.start / recording.unit.ticks
            lengths = [
                slice_.ticks / event.unit.ticks if event.unit.name == u else None for u in units
            ]
            what = (call.method_name, number, label.name, event.kind, depth)
            where = (event.backend, label.module, label.source, event.instruction)
            step = None if slice_.ticks else resolution.step_of(event)
            steps = [step if event.unit.name == u else None for u in units]
            rows.append((*what, start, *lengths, start is not None, *where, *steps, *phase))
    columns: dict[str, Any] = {"method": str, "iteration": int, "name": str, "kind": str}
    columns |= {"depth": int, f"start_{own}": float} | {f"duration_{u}": float for u in units}
    columns |= {"is_placed": bool, "backend": str, "module": str, "source": str, "instruction": int}
    columns |= {f"resolution_{u}": float for u in units}
    table = frame(rows, columns | ({"phase": str} if recording.phases else {}))
    if unplaced := int((~table.is_placed).sum()):
        note(f"for {counted(unplaced, 'event')} the files give a length but no usable start")
    return table


def labels_of(recording: Recording) -> dict[Event, Label]:
    """Return each event's name, module and source line, for a timeline."""
    delegates = {id_: module_label(path) for id_, path in recording.delegate_modules.items()}
    labels = {}
    for event in recording.events:
        module = g.module_of(event) if event.owners else delegates.get(event.id)
        has_source = any(operator.source for operator in event.owners)
        labels[event] = Label(_name_of(event), module, g.source_of(event) if has_source else None)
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
