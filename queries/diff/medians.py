"""Test whether a median changed by more than the noise.

Each side's median gets the distribution-free interval between two of its order statistics, and the
two intervals combine as independent errors do, each direction apart (the MOVER method). Nothing is
drawn at random, an outlier counts only by its rank, and ties need no special care.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from etdb.timing.measure import Series

SLOWER, FASTER, WITHIN_NOISE, CANNOT_TELL = "slower", "faster", "within noise", "cannot tell"
ADDED, REMOVED = "added", "removed"

_TAIL = 0.025  # On each side of a 95% interval.
#: With fewer, even the minimum and maximum do not bound the median with that confidence.
MIN_ITERATIONS = math.ceil(-math.log2(_TAIL))


class Shift(NamedTuple):
    """Two medians, and the bounds of the change between them. NaN is unknown."""

    base: float
    new: float
    low: float
    high: float
    verdict: str

    @property
    def change(self) -> float:
        return self.new - self.base

    @property
    def change_pct(self) -> float:
        return 100 * self.change / self.base if self.base > 0 else math.nan

    def fails(self, above_pct: float) -> bool:
        """Return whether it is slower beyond the noise, and by more than `above_pct`."""
        is_on_limit = math.isclose(self.change_pct, above_pct)  # Allow for rounding error.
        is_above = 100 * self.change > above_pct * self.base and not is_on_limit
        return self.verdict == SLOWER and is_above


class _Median(NamedTuple):
    value: float
    below: float  # How far its interval reaches.
    above: float


def shift(base: Series | None, new: Series | None) -> Shift:
    """Compare two series of timings. None is a side that lacks the thing, and counts as zero."""
    before, after = _median(base), _median(new)
    change = after.value - before.value
    low = change - math.hypot(after.below, before.above)
    high = change + math.hypot(after.above, before.below)
    if base is None or new is None:
        verdict = ADDED if base is None else REMOVED
    elif math.isnan(low):
        verdict = CANNOT_TELL
    else:
        verdict = SLOWER if low > 0 else FASTER if high < 0 else WITHIN_NOISE
    return Shift(before.value, after.value, low, high, verdict)


def _median(series: Series | None) -> _Median:
    if series is None:
        return _Median(0.0, 0.0, 0.0)
    count = series.size
    if not count:
        return _Median(math.nan, math.nan, math.nan)
    ordered = np.sort(series)
    value = float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    if count < MIN_ITERATIONS:
        return _Median(value, math.nan, math.nan)
    rank = _bounding_rank(count)
    return _Median(value, value - float(ordered[rank - 1]), float(ordered[-rank]) - value)


@cache
def _bounding_rank(count: int) -> int:
    """Return the largest k such that P(k-th smallest timing > true median) <= `_TAIL`.

    How many timings fall below the median is binomial. Logarithms keep long runs from underflowing.
    """
    below = np.arange(1, count // 2 + 1)
    log_ways = np.cumsum(np.log(np.concatenate([[1.0], (count + 1 - below) / below])))
    return int(np.count_nonzero(np.cumsum(np.exp(log_ways - count * math.log(2))) <= _TAIL))
