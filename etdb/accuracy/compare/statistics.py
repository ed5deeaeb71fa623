"""Compare two values by their statistics alone."""

import math

from etdb.accuracy.compare.tolerance import Bounds
from etdb.values.snapshots import Statistics

Gaps = list[float]


def difference(actual: float | None, expected: float | None) -> float | None:
    return None if actual is None or expected is None else actual - expected


def relative_error(actual: float | None, expected: float | None) -> float | None:
    if actual is None or not expected:
        return None
    error = abs((actual - expected) / expected)
    return None if math.isnan(error) else error


def is_non_finite(*numbers: float | None) -> bool:
    for number in numbers:  # noqa: SIM110 - called for every value, and `any` is 3 times slower
        if number is not None and not math.isfinite(number):
            return True
    return False


def extremes_disagree(actual: Statistics, expected: Statistics) -> bool:
    """Return whether one side's max or min is an infinity or NaN that the other's is not.

    The mean and the norm are ignored, since they can overflow even if every element is finite.
    """
    return is_non_finite(actual.max, actual.min, expected.max, expected.min) and any(
        None not in pair and is_non_finite(*pair) and str(pair[0]) != str(pair[1])
        for pair in ((actual.max, expected.max), (actual.min, expected.min))
    )


def differences(actual: Statistics, expected: Statistics) -> Gaps:
    """Return each statistic's absolute difference, or 0 where it is unknown or not finite."""
    pairs = zip(actual, expected, strict=True)
    gaps = [0.0 if a is None or b is None else abs(a - b) for a, b in pairs]
    return gaps if math.isfinite(sum(gaps)) else list(map(_size, gaps))


def exceed_bounds(gaps: Gaps, expected: Statistics, count: int, bounds: Bounds) -> bool:
    """Return whether a gap exceeds the bounds, scaled by the elements, as a mean can be near 0."""
    top, bottom, mean, norm = gaps
    peak = max(_size(expected.max), _size(expected.min))
    rms = _size(expected.norm) / math.sqrt(count) or peak
    per_element = max(mean, norm / math.sqrt(count))
    return max(top, bottom) > bounds.allowed(peak) or per_element > bounds.allowed(rms)


def min_error(gaps: Gaps, expected: Statistics, count: int) -> float | None:
    """Return the lowest relative L2 error that could produce these gaps."""
    if expected.norm is None or not math.isfinite(expected.norm):
        return None
    top, bottom, mean, norm = gaps
    return ratio(max(top, bottom, mean * math.sqrt(count), norm), expected.norm)


def ratio(error: float, size: float) -> float:
    return error / size if size else math.inf if error else 0.0


def _size(number: float | None) -> float:
    return abs(number) if number is not None and math.isfinite(number) else 0.0
