"""Pairing the values of two nodes, and judging each pair against the tolerance."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from operator import attrgetter

from etdb.accuracy.compare import summaries
from etdb.accuracy.compare.metrics import Distance, measure
from etdb.accuracy.compare.results import (
    AGREES,
    CHECKSUM,
    DIFFERS,
    NOT_COMPARED,
    REAL_DATA,
    UNMATCHED,
    ValueResult,
)
from etdb.accuracy.compare.tolerance import EXACT, Bounds, Tolerance, default_bounds
from etdb.errors import EtdbError
from etdb.values.snapshots import NOT_RECORDED, Node, Statistics, Value

_NON_FINITE = "their infinities or NaNs differ"
_NAME_AND_ROLE = attrgetter("name", "role")


def value_pairs(target: Node, reference: Node) -> Iterator[tuple[Value, Value | None]]:
    """By position within each role; by name if only the order differs, as that of gradients may."""
    if list(map(_NAME_AND_ROLE, target.values)) == list(map(_NAME_AND_ROLE, reference.values)):
        return zip(target.values, reference.values, strict=True)
    named = {value.name.removeprefix(reference.name): value for value in reference.values}
    names = [value.name.removeprefix(target.name) for value in target.values]
    if len(names) == len(reference.values) == len(named) and named.keys() == set(names):
        return zip(target.values, map(named.get, names), strict=True)
    return _by_position(target, reference)


def _by_position(target: Node, reference: Node) -> Iterator[tuple[Value, Value | None]]:
    waiting: dict[str, list[Value]] = {}
    for value in reversed(reference.values):
        waiting.setdefault(value.role, []).append(value)
    for value in target.values:
        yield value, waiting[value.role].pop() if waiting.get(value.role) else None


class Judge:
    """Judges the values of one iteration, which must come in order of completion."""

    def __init__(self, mode: str, tolerance: Tolerance) -> None:
        self._mode = mode
        self._tolerance = tolerance
        self._bounds = cache(partial(_bounds, tolerance))
        # A float32 result cannot be closer than the float16 one that it was computed from.
        self._coarsest = EXACT
        # One node's output is the next one's input, and its module's output too.
        self._distances: dict[tuple[str, ...], Distance | None] = {}

    def __call__(self, ours: Value, theirs: Value | None) -> ValueResult:
        if theirs is None:
            return ValueResult(ours, None, UNMATCHED)
        if ours.is_unread or theirs.is_unread:
            return ValueResult(ours, theirs, NOT_COMPARED, note="nothing reads it")
        if ours.shape != theirs.shape:
            note = f"the shapes differ: {_shape(ours)} and {_shape(theirs)}"
            return ValueResult(ours, theirs, DIFFERS, note=note)
        if (why := ours.missing or theirs.missing) and ours.statistics == NOT_RECORDED:
            return ValueResult(ours, theirs, NOT_COMPARED, note=why, is_missing=True)
        if ours.shape is not None and 0 in ours.shape:
            return ValueResult(ours, theirs, AGREES, note="it is empty")
        own, bounds = self._bounds(ours.dtype, theirs.dtype, ours.role, self._coarsest)
        result = self._judge(ours, theirs, bounds)
        if result.error and own > self._coarsest:
            self._coarsest = own
        return result

    def _judge(self, ours: Value, theirs: Value, bounds: Bounds) -> ValueResult:
        if ours.shape is None:
            return _by_literal(ours, theirs, bounds)
        if self._mode == REAL_DATA:
            return self._by_elements(ours, theirs, bounds)
        result = _by_statistics(ours, theirs, bounds)
        if self._mode == CHECKSUM and ours.checksum and theirs.checksum:
            if ours.checksum == theirs.checksum:
                result.verdict, result.error = AGREES, 0.0
            elif self._tolerance.is_default:
                result.verdict, result.note = DIFFERS, result.note or "the checksums differ"
        return result

    def _by_elements(self, ours: Value, theirs: Value, bounds: Bounds) -> ValueResult:
        try:
            distance = self._distance(ours, theirs)
        except EtdbError as error:
            # Statistics can still prove a difference, but never an agreement.
            differs = _by_statistics(ours, theirs, bounds).verdict == DIFFERS
            verdict = DIFFERS if differs else NOT_COMPARED
            return ValueResult(ours, theirs, verdict, note=str(error), is_missing=True)
        if distance is None:
            return ValueResult(ours, theirs, DIFFERS, note=_NON_FINITE)
        metrics, error_rms, reference_rms = distance
        verdict = AGREES if error_rms <= bounds.allowed(reference_rms) else DIFFERS
        relative = summaries.ratio(error_rms, reference_rms)
        return ValueResult(ours, theirs, verdict, relative, metrics)

    def _distance(self, ours: Value, theirs: Value) -> Distance | None:
        if ours.read is None or theirs.read is None:
            raise EtdbError(ours.missing or theirs.missing or "its elements were not recorded")
        if ours.content_hash is None or theirs.content_hash is None:
            return _measure(ours, theirs)
        key = (ours.content_hash, theirs.content_hash, ours.dtype, theirs.dtype, _shape(ours))
        if key not in self._distances:
            self._distances[key] = _measure(ours, theirs)
        return self._distances[key]


def _bounds(
    tolerance: Tolerance, our_dtype: str, their_dtype: str, role: str, coarsest: Bounds
) -> tuple[Bounds, Bounds]:
    """Those of the dtypes alone, and those that apply."""
    own = max(default_bounds(our_dtype), default_bounds(their_dtype))
    inherits = own != EXACT and role != "parameter"
    return own, tolerance.over(max(own, coarsest) if inherits else own)


def _measure(ours: Value, theirs: Value) -> Distance | None:
    assert ours.read and theirs.read and ours.shape is not None
    return measure(ours.read().reshape(ours.shape), theirs.read().reshape(ours.shape))


def _by_literal(ours: Value, theirs: Value, bounds: Bounds) -> ValueResult:
    if ours.literal == theirs.literal:
        return ValueResult(ours, theirs, AGREES)
    result = _by_statistics(ours, theirs, bounds)
    verdict = AGREES if result.verdict == AGREES else DIFFERS
    return ValueResult(ours, theirs, verdict, note=f"{ours.literal} against {theirs.literal}")


def _by_statistics(ours: Value, theirs: Value, bounds: Bounds) -> ValueResult:
    left, right = ours.statistics, theirs.statistics
    if NOT_RECORDED in (left, right):
        return ValueResult(ours, theirs, NOT_COMPARED, note="it has no statistics")
    if left == right:
        return ValueResult(ours, theirs, AGREES, 0.0)
    return ValueResult(ours, theirs, *_weigh(left, right, ours.shape, bounds))


@lru_cache(maxsize=256)  # A tensor is seen again as its module's output and the next input.
def _weigh(
    ours: Statistics, theirs: Statistics, shape: tuple[int, ...] | None, bounds: Bounds
) -> tuple[str, float | None, None, str | None]:
    """The verdict, error, metrics and note for statistics that are not equal."""
    if summaries.extremes_disagree(ours, theirs):
        return DIFFERS, None, None, _NON_FINITE
    count, gaps = math.prod(shape or ()), summaries.gaps(ours, theirs)
    verdict = DIFFERS if summaries.are_apart(gaps, theirs, count, bounds) else AGREES
    return verdict, summaries.least_error(gaps, theirs, count), None, None


def _shape(value: Value) -> str:
    return "a scalar" if value.shape is None else str(list(value.shape))
