"""List the time of each iteration and each method load."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from etdb.notes import note
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.sharing import shared
from etdb.text.numbers import scientific
from etdb.timing.measure import STATISTICS, Figures, Measurements, Series
from etdb.timing.phases import DECODE, PREFILL
from etdb.timing.populations import LEAST_RATIO, Numbers
from etdb.timing.recording import Recording
from etdb.timing.selection import IterationSelection
from etdb.timing.trend import FEWEST_POSITIONS, TrendLine, fit_line
from etdb.values.frames import frame

MIN_ITERATIONS = 5
OUTLIER_DEVIATIONS = 3.5
OUTLIER_FRACTION = 0.1  # The least distance from the median, so that a steady run has no outliers.
_SIGMA_PER_MAD = 1.4826
_PHASE_COLUMNS = {"tokens": int, "position": int, "is_warmup": bool, "phase": str}


def by_iteration(phases: Sequence[Measurements], method: str | None) -> pd.DataFrame:
    """Return a row for each execution. It has one timing, so all its statistics are equal."""
    recording = phases[0].recording
    rows: list[tuple[Any, ...]] = []
    for measurements in phases:
        names = [name for name in measurements.selected if method in (None, name)]
        own = (row for name in names for row in _rows(measurements, name))
        rows += sorted(own, key=lambda row: -row[4])
    numbers = dict.fromkeys((f"{name}_{recording.unit.name}" for name in STATISTICS), float)
    columns = {"iteration": int, "method": str, "count": int, **numbers}
    columns |= {"share_pct": float, "outlier": bool, "typical_share_pct": float}
    table = frame(rows, columns | _PHASE_COLUMNS)
    for position, name in enumerate(STATISTICS if recording.unit.name != "ms" else (), 3):
        table.insert(position, f"{name}_ms", np.nan)
    return table if recording.phases else table.drop(columns=list(_PHASE_COLUMNS))


def _rows(measurements: Measurements, method: str) -> Iterator[tuple[Any, ...]]:
    times = measurements.method_time(method) / measurements.recording.unit.ticks
    whole, median = float(times.sum()), float(np.median(times)) if times.size else 0
    calls = measurements.calls(method)
    flags = _outliers_among(calls, times) if measurements.recording.phase else outliers(times)
    numbers = measurements.selected[method].tolist()
    for number, call, time, is_outlier in zip(numbers, calls, times.tolist(), flags, strict=True):
        is_cold = number == 0 and call.phase != PREFILL
        yield (
            *(number, method, 1, time if is_cold else None, *[time] * (len(STATISTICS) - 1)),
            *(100 * time / whole if whole else None, is_outlier),
            100 * time / median if median else None,
            *(call.token_count, call.token_position, call.is_warmup, call.phase),
        )


def _outliers_among(calls: Sequence[Row], times: Series) -> list[bool | None]:
    """Flag a phase's outliers, among calls of one size and after allowing for their positions."""
    if line := rise_with_position(calls, times):
        times = times - line.slope * (np.array([c.token_position for c in calls]) - line.position)
    flags: list[bool | None] = [None] * len(calls)
    alike = grouped((_size_of(call, line is None), index) for index, call in enumerate(calls))
    for size, indices in alike.items():
        if size is not None:
            for index, flag in zip(indices, outliers(times[indices]), strict=True):
                flags[index] = flag
    return flags


def _size_of(call: Row, by_reply: bool) -> tuple[int | None, int | None] | None:
    """Return what calls must share to take equally long, or None if that is not known."""
    if call.phase == PREFILL and not call.token_count:
        return None
    return call.token_count, call.generation_id if by_reply and call.phase == DECODE else None


def rise_with_position(calls: Sequence[Row], times: Series) -> TrendLine | None:
    """Return the line along which calls of one size slow down with position, if they clearly do."""
    positions = [call.token_position for call in calls]
    is_one_size = len({call.token_count for call in calls}) == 1
    if not is_one_size or None in positions or len(set(positions)) < FEWEST_POSITIONS:
        return None
    line = fit_line(np.array(positions, float), times)
    return line if line.is_clear_rise else None


def outliers(times: Series) -> list[bool | None]:
    """Flag outliers by the median absolute deviation, which they cannot distort."""
    if times.size < MIN_ITERATIONS:
        return [None] * times.size
    median = np.median(times)
    distance = np.abs(times - median)
    limit = max(
        OUTLIER_DEVIATIONS * _SIGMA_PER_MAD * np.median(distance), OUTLIER_FRACTION * median
    )
    return [bool(is_far) for is_far in distance > limit]


def _ticks_by_iteration(connection: sa.Connection, run_id: int) -> dict[int, int]:
    """Return each execution's ticks by its id, reading only the outermost parts."""
    e, parent = s.event.c, s.event.alias()
    outermost = sa.select(e.id).where(
        e.run_id == run_id,
        e.is_part,
        ~sa.exists().where(parent.c.id == e.parent_id, parent.c.is_part),
    )
    query = (
        sa.select(s.sample.c.iteration_id, sa.func.sum(s.sample.c.duration_ticks))
        .where(s.sample.c.event_id.in_(outermost))
        .group_by(s.sample.c.iteration_id)
    )
    return {id_: int(ticks) for id_, ticks in connection.execute(query)}


def selected_times(
    recording: Recording, selection: IterationSelection
) -> Iterator[tuple[str, Numbers, Series]]:
    """Yield each method's name, and its selected iterations' numbers and times, cheaply."""
    totals = shared(_ticks_by_iteration, recording.connection, recording.run.id)
    for name, rows in recording.executions.items():
        numbers = selection.numbers(recording, name)
        ticks = np.array([totals.get(row.id, 0) for row in rows], float)
        yield name, numbers, ticks[numbers] / recording.unit.ticks


def varied_times(
    recording: Recording, wholes: dict[str, Figures], selection: IterationSelection
) -> list[tuple[str, Numbers, Series]]:
    """Return `selected_times` for the methods whose times are spread widely enough to explain."""
    low, high = (f"{name}_{recording.unit.name}" for name in ("min", "max"))
    varied = [m for m, w in wholes.items() if (w[high] or 0) >= LEAST_RATIO * (w[low] or 0) > 0]
    if not varied or recording.phase == PREFILL:
        return []
    return [found for found in selected_times(recording, selection) if found[0] in varied]


def load_times(recording: Recording) -> dict[str, float]:
    """Return each method's load time. A dump's loads name no method, so they are deduced."""
    query = (
        sa.select(s.sample.c.iteration_id, sa.func.max(s.sample.c.duration_ticks))
        .join(s.event, s.event.c.id == s.sample.c.event_id)
        .where(s.event.c.run_id == recording.run.id, s.event.c.name != "Program::load")
        .where(s.event.c.kind == "load")
        .group_by(s.sample.c.iteration_id)
    )
    durations = {
        id_: ticks / recording.unit.ticks for id_, ticks in recording.connection.execute(query)
    }
    times: dict[str, float] = {}
    waiting: list[float] = []
    executed = set()
    for iteration in recording.iterations():
        name = iteration.method_name
        if iteration.kind == "load" and iteration.id in durations:
            if iteration.method_id is None:
                waiting.append(durations[iteration.id])
            else:
                times.setdefault(name, durations[iteration.id])
        elif iteration.kind == "execute" and name in recording.idle_methods and name in executed:
            # Constant methods share one name, and each call may be of another, with its own load.
            if len(waiting) == 1:
                waiting.clear()
        elif iteration.kind == "execute" and name not in executed:
            executed.add(name)
            # A method is loaded before it first runs. If one load is unclaimed, it is that one.
            if len(waiting) == 1:
                times[name] = waiting.pop()
    if waiting and executed - times.keys():
        listed = ", ".join(scientific(time, 4) for time in waiting[:10])
        note(f"the dump does not say which method each load was: {listed} {recording.unit.name}")
    return times
