"""Measure how far apart two arrays are, element by element."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from etdb.values.slices import in_slices

_NEGLIGIBLE_NORM = 2.2e-16
#: An element at or below this on both sides is taken for a mask's stand-in for minus infinity.
_MASK = -1e8


class Metrics(NamedTuple):
    cosine: float | None = None
    max_abs_err: float | None = None
    max_relative_err: float | None = None
    one_thousandth_ratio: float | None = None
    five_thousandths_ratio: float | None = None
    euclidean_distance: float | None = None
    mse: float | None = None
    l1_distance: float | None = None
    snr_db: float | None = None


class Distance(NamedTuple):
    metrics: Metrics
    #: Root mean squares, which unlike `metrics` are never rounded or left out.
    error_rms: float
    #: Without masked elements, beside which any error would look small.
    reference_rms: float


class _Slice(Struct):
    """What one slice adds to the metrics."""

    size: int
    max_abs_err: float
    max_relative_err: float
    within_one_thousandth: int
    within_five_thousandths: int
    l1_distance: float
    distance: float
    actual_norm: float
    expected_norm: float
    unmasked_norm: float
    cosine: float


def measure(target: NDArray[Any], reference: NDArray[Any]) -> Distance | None:
    """Compare two non-empty arrays of one size. Return None if their infinities or NaNs differ."""
    total = None
    with np.errstate(all="ignore"):
        for actual, expected in in_slices(target, reference):
            measured = _measure_slice(actual, expected)
            if measured is None:
                return None
            total = measured if total is None else _joined(total, measured)
    assert total is not None
    distance = _distance(total)
    if target.ndim == 0:
        # msprobe gives a 0-d tensor only the two maxima of its six metrics.
        omitted = ("one_thousandth_ratio", "five_thousandths_ratio", "euclidean_distance")
        return distance._replace(metrics=distance.metrics._replace(**dict.fromkeys(omitted)))
    return distance


def _measure_slice(actual: NDArray[Any], expected: NDArray[Any]) -> _Slice | None:
    if "c" in (actual.dtype.kind, expected.dtype.kind):
        actual, expected = (np.concatenate([side.real, side.imag]) for side in (actual, expected))
    dtype = np.result_type(actual, expected, np.float32)
    actual, expected = actual.astype(dtype, copy=False), expected.astype(dtype, copy=False)
    wide = actual.astype(np.float64, copy=False)
    expected_wide = expected.astype(np.float64, copy=False)
    norm, expected_norm = _norm(wide), _norm(expected_wide)
    # Finite norms mean finite elements, which spares most slices a pass.
    if not math.isfinite(norm + expected_norm):
        is_finite = np.isfinite(actual) & np.isfinite(expected)
        if not np.array_equal(actual[~is_finite], expected[~is_finite], equal_nan=True):
            return None
        if not is_finite.all():
            return _measure_slice(np.where(is_finite, actual, 0), np.where(is_finite, expected, 0))
    if np.count_nonzero(expected) < expected.size:  # As msprobe avoids dividing by zero.
        epsilon = (expected == 0) * np.finfo(dtype).eps
        actual, expected = actual + epsilon, expected + epsilon
    relative = np.abs((actual - expected) / expected)
    errors = np.abs(wide - expected_wide)
    unmasked_norm = expected_norm
    if expected_norm >= -_MASK:
        unmasked_norm = _norm(expected_wide[(expected_wide > _MASK) | (errors > 0)])
    return _Slice(
        size=actual.size,
        max_abs_err=float(errors.max()),
        max_relative_err=float(relative.max()),
        within_one_thousandth=int(np.count_nonzero(relative < 0.001)),
        within_five_thousandths=int(np.count_nonzero(relative < 0.005)),
        l1_distance=float(errors.sum()),
        distance=_norm(errors),
        actual_norm=norm,
        expected_norm=expected_norm,
        unmasked_norm=unmasked_norm,
        cosine=float((wide / (norm or 1)).dot(expected_wide)) / (expected_norm or 1),
    )


def _joined(first: _Slice, second: _Slice) -> _Slice:
    """Add up two slices without squaring their norms, which could overflow."""
    norm = math.hypot(first.actual_norm, second.actual_norm)
    expected_norm = math.hypot(first.expected_norm, second.expected_norm)
    cosine = sum(
        part.cosine * (part.actual_norm / (norm or 1)) * (part.expected_norm / (expected_norm or 1))
        for part in (first, second)
    )
    return _Slice(
        size=first.size + second.size,
        max_abs_err=max(first.max_abs_err, second.max_abs_err),
        max_relative_err=max(first.max_relative_err, second.max_relative_err),
        within_one_thousandth=first.within_one_thousandth + second.within_one_thousandth,
        within_five_thousandths=first.within_five_thousandths + second.within_five_thousandths,
        l1_distance=first.l1_distance + second.l1_distance,
        distance=math.hypot(first.distance, second.distance),
        actual_norm=norm,
        expected_norm=expected_norm,
        unmasked_norm=math.hypot(first.unmasked_norm, second.unmasked_norm),
        cosine=cosine,
    )


def _distance(total: _Slice) -> Distance:
    count, distance, norm = total.size, total.distance, total.expected_norm
    metrics = Metrics(
        cosine=_cosine(total) if count > 1 else None,
        max_abs_err=round(total.max_abs_err, 12),
        max_relative_err=round(total.max_relative_err, 12),
        one_thousandth_ratio=round(total.within_one_thousandth / count, 12),
        five_thousandths_ratio=round(total.within_five_thousandths / count, 12),
        euclidean_distance=distance,
        mse=distance * distance / count,
        l1_distance=total.l1_distance,
        snr_db=20 * (_log10(norm) - _log10(distance)) if distance else math.inf,
    )
    return Distance(metrics, distance / math.sqrt(count), total.unmasked_norm / math.sqrt(count))


def _log10(number: float) -> float:
    return math.log10(number) if number else -math.inf


def _norm(values: NDArray[np.float64]) -> float:
    norm = math.sqrt(values.dot(values))
    if math.isinf(norm):  # The squares overflowed.
        peak = float(np.abs(values).max())
        return peak if math.isinf(peak) else peak * _norm(values / peak)
    return norm


def _cosine(total: _Slice) -> float:
    norms = total.actual_norm, total.expected_norm
    if min(norms) <= _NEGLIGIBLE_NORM:
        return 1.0 if max(norms) <= _NEGLIGIBLE_NORM else math.nan
    return round(total.cosine, 6 if total.cosine > 0.9999 else 12)
