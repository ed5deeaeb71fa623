"""List the time of each iteration and each method load."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from etdb.timing.measure import STATISTICS, Measurements, Series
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
            whole = float(times.sum())
            pairs = zip(times.tolist(), outliers(times), strict=True)
            for number, (time, is_outlier) in enumerate(pairs, measurements.warmup):
                figures = [time if number == 0 else None, *[time] * (len(STATISTICS) - 1)]
                share = 100 * time / whole if whole else None
                rows.append((number, name, 1, *figures, share, is_outlier))
    rows.sort(key=lambda row: -row[4])
    numbers = dict.fromkeys((f"{name}_{unit.name}" for name in STATISTICS), float)
    columns = {"iteration": int, "method": str, "count": int, **numbers}
    table = frame(rows, columns | {"share_pct": float, "outlier": bool})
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
