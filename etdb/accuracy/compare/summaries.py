"""What the statistics of two values prove about them."""

from __future__ import annotations

import math

from etdb.accuracy.compare.tolerance import Bounds
from etdb.values.snapshots import Statistics

Gaps = list[float]


def difference(ours: float | None, theirs: float | None) -> float | None:
    return None if ours is None or theirs is None else ours - theirs


def relative_error(ours: float | None, theirs: float | None) -> float | None:
    if ours is None or not theirs:
        return None
    error = abs((ours - theirs) / theirs)
    return None if math.isnan(error) else error


def is_non_finite(*numbers: float | None) -> bool:
    for number in numbers:  # noqa: SIM110 - called for every value, and `any` takes thrice as long
        if number is not None and not math.isfinite(number):
            return True
    return False


def extremes_disagree(ours: Statistics, theirs: Statistics) -> bool:
    """Whether one side has an infinity or NaN that the other lacks.

    The mean and the norm cannot tell: they overflow even where every element is finite.
    """
    return is_non_finite(ours.max, ours.min, theirs.max, theirs.min) and any(
        None not in pair and is_non_finite(*pair) and str(pair[0]) != str(pair[1])
        for pair in ((ours.max, theirs.max), (ours.min, theirs.min))
    )


def gaps(ours: Statistics, theirs: Statistics) -> Gaps:
    """How far apart each statistic is; 0 where one is unknown or not finite."""
    return list(map(_gap, ours, theirs))


def are_apart(apart: Gaps, theirs: Statistics, count: int, bounds: Bounds) -> bool:
    """Each is judged against the size of the elements, since a mean may be all but zero."""
    top, bottom, mean, norm = apart
    peak = max(_size(theirs.max), _size(theirs.min))
    rms = _size(theirs.norm) / math.sqrt(count) or peak
    in_bulk = max(mean, norm / math.sqrt(count))
    return max(top, bottom) > bounds.allowed(peak) or in_bulk > bounds.allowed(rms)


def least_error(apart: Gaps, theirs: Statistics, count: int) -> float | None:
    """The least relative L2 error with which the statistics could be this far apart."""
    if theirs.norm is None or not math.isfinite(theirs.norm):
        return None
    top, bottom, mean, norm = apart
    return ratio(max(top, bottom, mean * math.sqrt(count), norm), theirs.norm)


def ratio(error: float, size: float) -> float:
    return error / size if size else math.inf if error else 0.0


def _gap(ours: float | None, theirs: float | None) -> float:
    return 0.0 if ours is None or theirs is None else _size(ours - theirs)


def _size(number: float | None) -> float:
    return abs(number) if number is not None and math.isfinite(number) else 0.0
