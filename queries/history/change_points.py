"""Finding where a noisy series of times moves to a new level and stays there.

Levels are fitted to the logarithms by least squares, with a price on each step and a cap on what
any one point can cost (Fearnhead and Rigaill's biweight loss). Each step must then stand out from
the noise on its own two sides.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]

#: The points that a level needs, before a step and after it.
LASTING = 3
#: A smaller step is not worth a mark, however quiet the series.
LEAST_STEP = math.log(1.01)

#: A step costs as much as this many outliers. So two points do not earn a step, and four do not
#: earn the two steps that lead away from a level and back.
_OUTLIERS_A_STEP = 2.2
#: Without a floor, a series that repeats one value would have no scale.
_LEAST_NOISE = LEAST_STEP / 8
#: The median distance between two draws from a normal distribution, in standard deviations.
_MEDIAN_GAP = 0.954
#: In standard deviations, how far a point may pull its level or its noise.
_CLIP = 3


class Step(NamedTuple):
    #: The index of the first point at the new level.
    start: int
    #: The medians of the two levels.
    before: float
    after: float
    is_lasting: bool = True

    @property
    def pct(self) -> float:
        return 100 * (self.after / self.before - 1)


def find_steps(times: Sequence[float] | Series) -> list[Step]:
    """The steps in a series of positive times. The last may be too recent to be lasting."""
    values = np.asarray(times, np.float64)
    if values.size <= LASTING:
        return []
    logs = np.log(values)
    # The longer a series, the more chances its noise has to look like a step.
    price = 9 + 2 * math.log(logs.size)
    bounds = _confirmed(logs, [0, *_fitted_starts(logs, price), logs.size], price)
    recent = _recent_start(logs, bounds[-2], price)
    if recent is not None:
        bounds.insert(-1, recent)
    levels = [float(np.median(values[start:end])) for start, end in pairwise(bounds)]
    return [
        Step(start, before, after, start != recent)
        for start, (before, after) in zip(bounds[1:-1], pairwise(levels), strict=True)
    ]


def _noise(*levels: Series) -> float:
    """A standard deviation, from the gaps between near points, which steps hardly affect."""
    gaps = [np.abs(logs[lag:] - logs[:-lag]) for logs in levels for lag in (1, 2)]
    return max(float(np.median(np.concatenate(gaps))) / _MEDIAN_GAP, _LEAST_NOISE)


def _fitted_starts(logs: Series, price: float) -> list[int]:
    """Where the cheapest path through a grid of levels steps, by dynamic programming."""
    points = logs / _noise(logs)
    grid = np.unique(np.round(points * 4)) / 4
    costs, starts = np.zeros(grid.size), np.zeros(grid.size, np.int64)
    last_starts = []  # For each point, where the last level of the best path up to it began.
    for index, point in enumerate(points):
        stepping = costs.min() + price
        # In a tie the step comes later, so that it is not pinned on an outlier just before it.
        starts[costs >= stepping - 1e-9] = index
        costs = np.minimum(costs, stepping)
        costs += np.minimum((grid - point) ** 2, price / _OUTLIERS_A_STEP)
        last_starts.append(int(starts[costs.argmin()]))
    found = [logs.size]
    while start := last_starts[found[-1] - 1]:
        found.append(start)
    return found[:0:-1]


def _confirmed(logs: Series, bounds: list[int], price: float) -> list[int]:
    """Drop the weakest step until all stand out. The noise may differ along a series."""

    def strength(place: int) -> float:
        first, start, end = bounds[place : place + 3]
        return _strength(logs[first:start], logs[start:end], price)

    strengths = [strength(place) for place in range(len(bounds) - 2)]
    while strengths and min(strengths) < 1:
        weakest = strengths.index(min(strengths))
        del strengths[weakest], bounds[weakest + 1]
        for place in range(max(weakest - 1, 0), min(weakest + 1, len(strengths))):
            strengths[place] = strength(place)
    return bounds


def _strength(before: Series, after: Series, price: float) -> float:
    """Student's t of two levels with their outliers clipped, over the t that a step needs."""
    if abs(np.median(after) - np.median(before)) < LEAST_STEP:
        return 0
    reach = _CLIP * _noise(before, after)
    old, new = (
        np.clip(side, np.median(side) - reach, np.median(side) + reach) for side in (before, after)
    )
    freedom = old.size + new.size - 2
    residuals = np.concatenate([old - old.mean(), new - new.mean()])
    variance = max(residuals @ residuals / freedom, _LEAST_NOISE**2)
    # A device that warms and cools makes neighbours alike, so that their mean is less sure.
    likeness = max(residuals[1:] @ residuals[:-1] / (variance * freedom), 0)
    variance *= min((1 + likeness) / (1 - likeness), old.size, new.size)
    t = abs(new.mean() - old.mean()) / math.sqrt(variance * (1 / old.size + 1 / new.size))
    # Few points say little about their noise. This is the t that is about as rare as z² = price.
    return float(t / math.sqrt(freedom * math.expm1(price / (freedom + 1))))


def _recent_start(logs: Series, first: int, price: float) -> int | None:
    """Where the last point or two left the level that began at `first`, if they did."""
    for start in range(max(logs.size - LASTING + 1, first + LASTING), logs.size):
        level = logs[first:start]
        recent = logs[start:]
        is_one_way = abs(np.sign(recent - np.median(level)).sum()) == recent.size
        if is_one_way and all(_strength(level, one, price) >= 1 for one in recent[:, None]):
            return start
    return None
