"""Fit a line to noisy times, and say how well its slope is known.

The points are pooled into blocks by position, since neighbouring calls share their noise. The slope
is the median of those between all pairs of blocks (Theil and Sen), and its bounds are Sen's, which
assume no distribution. `benchmarks/evidence/decode_growth.py` measures how often it is wrong.
"""

import math
from typing import NamedTuple

import numpy as np

from etdb.timing.measure import Series

#: No line is fitted to fewer distinct positions.
FEWEST_POSITIONS = 24
_MOST_BLOCKS = 24
#: The normal quantile of a two-sided 99.9% interval. It is strict, as every layer is tried.
_Z = 3.29
#: A rise is clear if its lower bound is this part of it. One sudden step has a bound near 0.
_LEAST_BOUND = 1 / 3


class TrendLine(NamedTuple):
    """A time as a function of position. `low` and `high` bound the slope."""

    slope: float
    low: float
    high: float
    #: A point on it, in the middle of the data.
    position: float
    time: float

    @property
    def is_clear_rise(self) -> bool:
        return self.low > 0 and self.low >= _LEAST_BOUND * self.slope

    def at(self, position: float) -> float:
        return self.time + self.slope * (position - self.position)


def fit_line(positions: Series, times: Series) -> TrendLine:
    """Fit the times. There must be at least `FEWEST_POSITIONS` distinct positions."""
    return fit_blocks(*in_blocks(positions, np.array([positions, times]), 0.5))


def in_blocks(positions: Series, rows: Series, quantile: float) -> Series:
    """Reduce each row, which has a value for each position, to a quantile for each block."""
    distinct, index = np.unique(positions, return_inverse=True)
    count = min(_MOST_BLOCKS, distinct.size // 2)
    block = index * count // distinct.size
    return np.column_stack([np.quantile(rows[:, block == b], quantile, 1) for b in range(count)])


def fit_blocks(x: Series, y: Series) -> TrendLine:
    """Fit the blocks' times `y` to their positions `x`."""
    count = x.size
    first, second = np.triu_indices(count, 1)
    slopes = np.sort((y[second] - y[first]) / (x[second] - x[first]))
    spread = _Z * math.sqrt(count * (count - 1) * (2 * count + 5) / 18)
    outside = int((slopes.size - spread) / 2) - 1
    slope, middle = float(np.median(slopes)), float(np.median(x))
    time = float(np.median(y - slope * (x - middle)))
    return TrendLine(slope, float(slopes[outside]), float(slopes[-1 - outside]), middle, time)
