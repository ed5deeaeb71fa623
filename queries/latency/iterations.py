"""List the time of each iteration and each method load."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from etdb.notes import note
from etdb.store import schema as s
from etdb.store.rows import grouped
from etdb.text.numbers import scientific
from etdb.timing.measure import STATISTICS, Figures, Measurements, Series
from etdb.timing.populations import LEAST_RATIO, two_populations
from etdb.timing.recording import Recording
from etdb.timing.selection import IterationSelection
from etdb.values.frames import frame

MIN_ITERATIONS = 5
OUTLIER_DEVIATIONS = 3.5
OUTLIER_FRACTION = 0.1  # The least distance from the median, so that a steady run has no outliers.
_SIGMA_PER_MAD = 1.4826


def by_iteration(measurements: Measurements, method: str | None) -> pd.DataFrame:
    """Return a row for each execution. It has one timing, so all its statistics are equal."""
    unit = measurements.recording.unit
    rows: list[tuple[Any, ...]] = []
    for name in measurements.iteration_ids:
        if method in (None, name):
            times = measurements.method_time(name) / unit.ticks
            whole, median = float(times.sum()), float(np.median(times)) if times.size else 0
            selected = measurements.selected[name].tolist()
            for number, time, is_outlier in zip(
                selected, times.tolist(), outliers(times), strict=True
            ):
                figures = [time if number == 0 else None, *[time] * (len(STATISTICS) - 1)]
                share = 100 * time / whole if whole else None
                typical = 100 * time / median if median else None
                rows.append((number, name, 1, *figures, share, is_outlier, typical))
    rows.sort(key=lambda row: -row[4])
    numbers = dict.fromkeys((f"{name}_{unit.name}" for name in STATISTICS), float)
    columns = {"iteration": int, "method": str, "count": int, **numbers}
    table = frame(rows, columns | {"share_pct": float, "outlier": bool, "typical_share_pct": float})
    for position, name in enumerate(STATISTICS if unit.name != "ms" else (), 3):
        table.insert(position, f"{name}_ms", np.nan)
    return table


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


def ticks_by_iteration(recording: Recording) -> dict[str, dict[int, int]]:
    """Return each execution's ticks by method and id, reading only the outermost parts."""
    e, parent = s.event.c, s.event.alias()
    outermost = sa.select(e.id).where(
        e.run_id == recording.run.id,
        e.is_part,
        ~sa.exists().where(parent.c.id == e.parent_id, parent.c.is_part),
    )
    query = (
        sa.select(s.sample.c.iteration_id, sa.func.sum(s.sample.c.duration_ticks))
        .where(s.sample.c.event_id.in_(outermost))
        .group_by(s.sample.c.iteration_id)
    )
    totals = {id_: int(ticks) for id_, ticks in recording.connection.execute(query)}
    ids = grouped((i.method_name, i.id) for i in recording.iterations() if i.kind == "execute")
    return {name: {id_: totals.get(id_, 0) for id_ in own} for name, own in ids.items()}


def perhaps_mixed(
    recording: Recording, wholes: dict[str, Figures], selection: IterationSelection
) -> Iterator[str]:
    """Yield the methods whose total times fall into two groups, without reading all samples."""
    low, high = (f"{name}_{recording.unit.name}" for name in ("min", "max"))
    varied = [m for m, w in wholes.items() if (w[high] or 0) >= LEAST_RATIO * (w[low] or 0) > 0]
    for method, ticks in ticks_by_iteration(recording).items() if varied else ():
        numbers = np.flatnonzero(selection.mask(len(ticks)))
        if method in varied and two_populations(
            np.array([*ticks.values()], float)[numbers], numbers
        ):
            yield method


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
        elif iteration.kind == "execute" and name not in executed:
            executed.add(name)
            # A method is loaded before it first runs. If one load is unclaimed, it is that one.
            if len(waiting) == 1:
                times[name] = waiting.pop()
    if waiting and executed - times.keys():
        listed = ", ".join(scientific(time, 4) for time in waiting[:10])
        note(f"the dump does not say which method each load was: {listed} {recording.unit.name}")
    return times
