"""Pair the values of two nodes, and judge each pair against the tolerance."""

import math
from collections.abc import Hashable, Iterator
from functools import cache, lru_cache, partial
from operator import attrgetter

from etdb.accuracy.compare import statistics
from etdb.accuracy.compare.metrics import Distance, measure
from etdb.accuracy.compare.results import (
    AGREES,
    CHECKSUM,
    DIFFERS,
    NON_FINITE,
    NOT_COMPARED,
    REAL_DATA,
    UNMATCHED,
    ValueResult,
)
from etdb.accuracy.compare.tolerance import EXACT, Bounds, Tolerance, default_bounds
from etdb.errors import EtdbError
from etdb.values.snapshots import NOT_RECORDED, CallNode, CallValue, Statistics

_ValuePair = tuple[CallValue, CallValue | None]
_FAR_OFF = 0.01  # A relative error.
_NAME_AND_ROLE = attrgetter("name", "role")


def value_pairs(target: CallNode, reference: CallNode) -> Iterator[_ValuePair]:
    """Pair values by name if only their order differs, and otherwise by position in each role."""
    if list(map(_NAME_AND_ROLE, target.values)) == list(map(_NAME_AND_ROLE, reference.values)):
        return zip(target.values, reference.values, strict=True)
    named = {value.name.removeprefix(reference.name): value for value in reference.values}
    names = [value.name.removeprefix(target.name) for value in target.values]
    if len(names) == len(reference.values) == len(named) and named.keys() == set(names):
        return zip(target.values, map(named.get, names), strict=True)
    return _by_position(target, reference)


def _by_position(target: CallNode, reference: CallNode) -> Iterator[_ValuePair]:
    unpaired: dict[str, list[CallValue]] = {}
    for value in reversed(reference.values):
        unpaired.setdefault(value.role, []).append(value)
    for value in target.values:
        yield value, unpaired[value.role].pop() if unpaired.get(value.role) else None


class Judge:
    """Judges the values of one iteration, which must come in order of completion."""

    def __init__(self, mode: str, tolerance: Tolerance) -> None:
        self._mode = mode
        self._tolerance = tolerance
        self._bounds = cache(partial(_bounds, tolerance))
        # A float32 result cannot be closer than the float16 one that it was computed from.
        self._coarsest = EXACT
        # Cached, since a node's output is also the next one's input and its module's output.
        self._distances: dict[Hashable, Distance | None] = {}

    def __call__(self, actual: CallValue, expected: CallValue | None) -> ValueResult:
        if expected is None:
            return ValueResult(actual, None, UNMATCHED)
        if actual.is_unread or expected.is_unread:
            return ValueResult(actual, expected, NOT_COMPARED, note="nothing reads it")
        if actual.shape != expected.shape:
            note = f"the shapes differ: {_shape(actual)} and {_shape(expected)}"
            return ValueResult(actual, expected, DIFFERS, note=note)
        if (why := actual.missing or expected.missing) and actual.statistics == NOT_RECORDED:
            return ValueResult(actual, expected, NOT_COMPARED, note=why, is_missing=True)
        if actual.shape is not None and 0 in actual.shape:
            return ValueResult(actual, expected, AGREES, note="it is empty")
        own, bounds = self._bounds(actual.dtype, expected.dtype, actual.role, self._coarsest)
        result = self._judge(actual, expected, bounds)
        if result.error and own > self._coarsest:
            self._coarsest = own
        if result.error and result.verdict == AGREES and self._tolerance.atol is None:
            result.is_too_small = result.error > max(bounds.rtol, _FAR_OFF)
        return result

    def _judge(self, actual: CallValue, expected: CallValue, bounds: Bounds) -> ValueResult:
        if actual.shape is None:
            return _by_literal(actual, expected, bounds)
        if self._mode == REAL_DATA:
            return self._by_elements(actual, expected, bounds)
        result = _by_statistics(actual, expected, bounds)
        if self._mode == CHECKSUM and actual.checksum and expected.checksum:
            if actual.checksum == expected.checksum:
                result.verdict, result.error = AGREES, 0.0
            elif self._tolerance.is_default:
                result.verdict, result.note = DIFFERS, result.note or "the checksums differ"
        return result

    def _by_elements(self, actual: CallValue, expected: CallValue, bounds: Bounds) -> ValueResult:
        try:
            distance = self._distance(actual, expected)
        except EtdbError as error:
            # Statistics can still prove a difference, but never an agreement.
            differs = _by_statistics(actual, expected, bounds).verdict == DIFFERS
            verdict = DIFFERS if differs else NOT_COMPARED
            return ValueResult(actual, expected, verdict, note=str(error), is_missing=True)
        if distance is None:
            return ValueResult(actual, expected, DIFFERS, note=NON_FINITE)
        metrics, error_rms, reference_rms = distance
        verdict = AGREES if error_rms <= bounds.allowed(reference_rms) else DIFFERS
        relative = statistics.ratio(error_rms, reference_rms)
        return ValueResult(actual, expected, verdict, relative, metrics)

    def _distance(self, actual: CallValue, expected: CallValue) -> Distance | None:
        if actual.read is None or expected.read is None:
            raise EtdbError(actual.missing or expected.missing or "its elements were not recorded")
        if actual.content_hash is None or expected.content_hash is None:
            return _measure(actual, expected)
        # A view has the metrics of the tensor that it reshapes, unless one of them is 0-d.
        hashes = actual.content_hash, expected.content_hash
        key = hashes, actual.dtype, expected.dtype, not actual.shape
        if key not in self._distances:
            self._distances[key] = _measure(actual, expected)
        return self._distances[key]


def _bounds(
    tolerance: Tolerance, dtype: str, other_dtype: str, role: str, coarsest: Bounds
) -> tuple[Bounds, Bounds]:
    """Return the dtypes' default bounds, and the bounds that apply."""
    own = max(default_bounds(dtype), default_bounds(other_dtype))
    inherits = own != EXACT and role != "parameter"
    return own, tolerance.with_defaults(max(own, coarsest) if inherits else own)


def _measure(actual: CallValue, expected: CallValue) -> Distance | None:
    assert actual.read and expected.read and actual.shape is not None
    return measure(actual.read().reshape(actual.shape), expected.read().reshape(actual.shape))


def _by_literal(actual: CallValue, expected: CallValue, bounds: Bounds) -> ValueResult:
    if actual.literal == expected.literal:
        return ValueResult(actual, expected, AGREES)
    result = _by_statistics(actual, expected, bounds)
    verdict = AGREES if result.verdict == AGREES else DIFFERS
    note = f"{actual.literal} against {expected.literal}"
    return ValueResult(actual, expected, verdict, note=note)


def _by_statistics(actual: CallValue, expected: CallValue, bounds: Bounds) -> ValueResult:
    left, right = actual.statistics, expected.statistics
    if NOT_RECORDED in (left, right):
        return ValueResult(actual, expected, NOT_COMPARED, note="it has no statistics")
    if left == right:
        return ValueResult(actual, expected, AGREES, 0.0)
    return ValueResult(actual, expected, *_judge_statistics(left, right, actual.shape, bounds))


@lru_cache(maxsize=256)  # A tensor is seen again as its module's output and the next input.
def _judge_statistics(
    actual: Statistics, expected: Statistics, shape: tuple[int, ...] | None, bounds: Bounds
) -> tuple[str, float | None, None, str | None]:
    """Return the verdict, error, metrics and note for statistics that are not equal."""
    if statistics.extremes_disagree(actual, expected):
        return DIFFERS, None, None, NON_FINITE
    count, gaps = math.prod(shape or ()), statistics.differences(actual, expected)
    verdict = DIFFERS if statistics.exceed_bounds(gaps, expected, count, bounds) else AGREES
    return verdict, statistics.min_error(gaps, expected, count), None, None


def _shape(value: CallValue) -> str:
    return "a scalar" if value.shape is None else str(list(value.shape))
