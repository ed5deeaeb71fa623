"""Test whether a median changed by more than the noise.

Each side's median gets the distribution-free interval between two of its order statistics, and the
two intervals combine as independent errors do, each direction apart (the MOVER method). Nothing is
drawn at random, an outlier counts only by its rank, and ties need no special care.

A side with too few iterations has no such interval, and one stall can stretch a short run's without
limit. So a change also counts if it is plain: more than a busy machine or a cold start could
account for. `benchmarks/evidence/gate.py` measures the two tests together.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from etdb.timing.measure import Series

SLOWER, FASTER, WITHIN_NOISE, CANNOT_TELL = "slower", "faster", "within noise", "cannot tell"
ADDED, REMOVED = "added", "removed"
#: What a table says in their place, of a module that the side without a time may well have.
NEWLY_TIMED, NO_LONGER_TIMED = "newly timed", "no longer timed"

_TAIL = 0.025  # On each side of a 95% interval.
#: With fewer, even the minimum and maximum do not bound the median with that confidence.
MIN_ITERATIONS = math.ceil(-math.log2(_TAIL))

#: For each count of warm iterations, how far the fastest of them may still be above the typical
#: time: a factor, as for a slower core, and milliseconds, as for a stall or a cold start.
_ALLOWANCES = ((5, 100), (4, 20), (4, 0), (3, 0), (2, 0), (1.5, 0))
#: A counter of unknown rate is taken to run at 1 GHz.
MILLISECOND = {"ms": 1.0, "cycles": 1e6}
#: Steady runs need less: this many warm iterations a side, and between the sides a gap of this
#: factor and of this many times their two ranges together.
_STEADY_COUNT, _STEADY_FACTOR, _STEADY_RANGES = 3, 1.25, 5


class Timings(NamedTuple):
    """One side's time in each iteration, in order."""

    series: Series
    #: Whether the first is a cold start.
    starts_cold: bool = False
    #: How much longer each may really have been, since a timer counts in steps.
    resolution: float = 0.0
    #: A millisecond, in the unit of the series.
    millisecond: float = 1.0

    @property
    def warm(self) -> Series:
        return self.series[self.starts_cold :]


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

    @property
    def is_on_both_sides(self) -> bool:
        return self.verdict not in (ADDED, REMOVED)

    def without_interval(self, verdict: str) -> "Shift":
        """Return it with a verdict that does not rest on its interval."""
        return Shift(self.base, self.new, math.nan, math.nan, verdict)

    def fails(self, above_pct: float) -> bool:
        """Return whether it is slower beyond the noise, and by more than `above_pct`."""
        is_on_limit = math.isclose(self.change_pct, above_pct)  # Allow for rounding error.
        is_above = 100 * self.change > above_pct * self.base and not is_on_limit
        return self.verdict == SLOWER and is_above

    def passes(self, above_pct: float) -> bool:
        """Return whether a slowdown of more than `above_pct` is ruled out."""
        return self.verdict == FASTER or 100 * self.high <= above_pct * self.base * (1 + 1e-9)


class _Median(NamedTuple):
    value: float
    below: float  # How far its interval reaches.
    above: float


def shift(base: Timings | None, new: Timings | None) -> Shift:
    """Compare two sides. None is a side that lacks the thing, and counts as zero."""
    before, after = _median(base), _median(new)
    change = after.value - before.value
    low = change - math.hypot(after.below, before.above) - (base.resolution if base else 0)
    high = change + math.hypot(after.above, before.below) + (new.resolution if new else 0)
    # A change of exactly one step must not get a sign from rounding error.
    low, high = (0.0 if abs(end) < 1e-9 * abs(change) else end for end in (low, high))
    found = Shift(before.value, after.value, low, high, ADDED if base is None else REMOVED)
    if base is None or new is None:
        return found
    if low > 0 or high < 0:
        return found._replace(verdict=SLOWER if low > 0 else FASTER)
    if _is_plainly_slower(new, base):
        return found.without_interval(SLOWER)
    if _is_plainly_slower(base, new):
        return found.without_interval(FASTER)
    return found._replace(verdict=CANNOT_TELL if math.isnan(low) else WITHIN_NOISE)


def _is_plainly_slower(slow: Timings, fast: Timings) -> bool:
    if not slow.series.size or not fast.series.size:
        return False
    counts = slow.warm.size, fast.warm.size
    typical = float(np.median(fast.warm if fast.warm.size else fast.series)) + fast.resolution
    if is_beyond_doubt(float(slow.series.min()), typical, counts, slow.millisecond):
        return True
    if min(counts) < _STEADY_COUNT:
        return False
    least, most = slow.warm.min(), fast.warm.max() + fast.resolution
    ranges = np.ptp(slow.warm) + np.ptp(fast.warm)
    return bool(least > _STEADY_FACTOR * most and least - most > _STEADY_RANGES * ranges)


def is_beyond_doubt(
    least: float, typical: float, warm_counts: tuple[int, int], millisecond: float
) -> bool:
    """Return whether one run's least time is too far above another's typical time to be noise.

    Noise only adds time, so only the slower run, whose count comes first, can owe the difference to
    a stall.
    """
    last = len(_ALLOWANCES) - 1
    factor, _ = _ALLOWANCES[min(*warm_counts, last)]
    _, stall = _ALLOWANCES[min(warm_counts[0], last)]
    return least > factor * typical + stall * millisecond


def _median(timings: Timings | None) -> _Median:
    if timings is None:
        return _Median(0.0, 0.0, 0.0)
    series = timings.series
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
