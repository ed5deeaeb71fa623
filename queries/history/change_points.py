"""Find where a noisy series of times moves to a new level and stays there.

Levels are fitted to the logarithms by least squares, with a penalty for each step and a cap on
the cost of any one point (Fearnhead and Rigaill's biweight loss). Each step must then stand out
from the noise on either side of it.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]

#: The points that a level needs, before a step and after it.
MIN_LEVEL_POINTS = 3
MIN_SERIES_POINTS = 2 * MIN_LEVEL_POINTS
#: A smaller step is not reported, however quiet the series.
MIN_STEP = math.log(1.01)

#: A step costs as much as this many outliers. So two points cannot justify a step, nor four
#: the two steps that lead away from a level and back.
_OUTLIERS_PER_STEP = 2.2
#: Without a floor, a series that repeats one value would have no scale.
_MIN_NOISE = MIN_STEP / 8
#: The median distance between two draws from a normal distribution, in standard deviations.
_MEDIAN_GAP = 0.954
#: In standard deviations, how far a point may pull its level or its noise.
_CLIP = 3


class ChangePoint(NamedTuple):
    #: The index of the first point at the new level.
    start: int
    #: The medians of the two levels.
    before: float
    after: float
    is_lasting: bool = True

    @property
    def pct(self) -> float:
        return 100 * (self.after / self.before - 1)


def find_steps(times: Sequence[float] | Series) -> list[ChangePoint]:
    """Return the steps in a series of positive times. The last may be too recent to confirm."""
    values = np.asarray(times, np.float64)
    if values.size <= MIN_LEVEL_POINTS:
        return []
    logs = np.log(values)
    # The longer a series, the more chances its noise has to look like a step.
    penalty = 9 + 2 * math.log(logs.size)
    bounds = _confirmed(logs, [0, *_fitted_starts(logs, penalty), logs.size], penalty)
    recent = _recent_start(logs, bounds[-2], penalty)
    if recent is not None:
        bounds.insert(-1, recent)
    levels = [float(np.median(values[start:end])) for start, end in pairwise(bounds)]
    return [
        ChangePoint(start, before, after, start != recent)
        for start, (before, after) in zip(bounds[1:-1], pairwise(levels), strict=True)
    ]


def _noise(*levels: Series) -> float:
    """Estimate the standard deviation from gaps between near points, which steps hardly affect."""
    gaps = [np.abs(logs[lag:] - logs[:-lag]) for logs in levels for lag in (1, 2)]
    return max(float(np.median(np.concatenate(gaps))) / _MEDIAN_GAP, _MIN_NOISE)


def _fitted_starts(logs: Series, penalty: float) -> list[int]:
    """Return where the cheapest path through a grid of levels steps (dynamic programming)."""
    points = logs / _noise(logs)
    grid = np.unique(np.round(points * 4)) / 4
    costs, starts = np.zeros(grid.size), np.zeros(grid.size, np.int64)
    last_starts = []  # For each point, where the last level of the best path up to it began.
    for index, point in enumerate(points):
        stepping = costs.min() + penalty
        # In a tie the step comes later, so that it is not pinned on an outlier just before it.
        starts[costs >= stepping - 1e-9] = index
        costs = np.minimum(costs, stepping)
        costs += np.minimum((grid - point) ** 2, penalty / _OUTLIERS_PER_STEP)
        last_starts.append(int(starts[costs.argmin()]))
    found = [logs.size]
    while start := last_starts[found[-1] - 1]:
        found.append(start)
    return found[:0:-1]


def _confirmed(logs: Series, bounds: list[int], penalty: float) -> list[int]:
    """Drop the weakest step until all stand out. The noise may differ along a series."""

    def strength(index: int) -> float:
        first, start, end = bounds[index : index + 3]
        return _strength(logs[first:start], logs[start:end], penalty)

    strengths = [strength(index) for index in range(len(bounds) - 2)]
    while strengths and min(strengths) < 1:
        weakest = strengths.index(min(strengths))
        del strengths[weakest], bounds[weakest + 1]
        for index in range(max(weakest - 1, 0), min(weakest + 1, len(strengths))):
            strengths[index] = strength(index)
    return bounds


def _strength(before: Series, after: Series, penalty: float) -> float:
    """Return Student's t of two levels, outliers clipped, divided by the t that a step needs."""
    if abs(np.median(after) - np.median(before)) < MIN_STEP:
        return 0
    reach = _CLIP * _noise(before, after)
    old, new = (
        np.clip(side, np.median(side) - reach, np.median(side) + reach) for side in (before, after)
    )
    freedom = old.size + new.size - 2
    residuals = np.concatenate([old - old.mean(), new - new.mean()])
    variance = max(residuals @ residuals / freedom, _MIN_NOISE**2)
    # A device that warms and cools makes neighbours alike, so that their mean is less sure.
    autocorrelation = max(residuals[1:] @ residuals[:-1] / (variance * freedom), 0)
    variance *= min((1 + autocorrelation) / (1 - autocorrelation), old.size, new.size)
    t = abs(new.mean() - old.mean()) / math.sqrt(variance * (1 / old.size + 1 / new.size))
    # Few points say little about their noise. This is the t that is about as rare as z² = penalty.
    return float(t / math.sqrt(freedom * math.expm1(penalty / (freedom + 1))))


def _recent_start(logs: Series, first: int, penalty: float) -> int | None:
    """Return where the last point or two left the level that began at `first`, if they did."""
    for start in range(max(logs.size - MIN_LEVEL_POINTS + 1, first + MIN_LEVEL_POINTS), logs.size):
        level = logs[first:start]
        recent = logs[start:]
        is_one_way = abs(np.sign(recent - np.median(level)).sum()) == recent.size
        if is_one_way and all(_strength(level, one, penalty) >= 1 for one in recent[:, None]):
            return start
    return None
