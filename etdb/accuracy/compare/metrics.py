"""Measure how far apart two arrays are, element by element."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_NEGLIGIBLE_NORM = 2.2e-16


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
    reference_rms: float


def measure(target: NDArray[Any], reference: NDArray[Any]) -> Distance | None:
    """Compare two non-empty arrays of one size. Return None if their infinities or NaNs differ."""
    is_scalar = target.ndim == 0
    if np.iscomplexobj(target) or np.iscomplexobj(reference):
        target, reference = (np.stack([side.real, side.imag]) for side in (target, reference))
    dtype = np.result_type(target, reference, np.float32)
    actual, expected = (side.astype(dtype, copy=False).ravel() for side in (target, reference))
    is_finite = np.isfinite(actual) & np.isfinite(expected)
    if not is_finite.all():
        if not np.array_equal(actual[~is_finite], expected[~is_finite], equal_nan=True):
            return None
        actual, expected = np.where(is_finite, actual, 0), np.where(is_finite, expected, 0)
    with np.errstate(all="ignore"):
        distance = _measure_finite(actual, expected)
    if is_scalar:
        # msprobe gives a 0-d tensor only the two maxima of its six metrics.
        omitted = ("one_thousandth_ratio", "five_thousandths_ratio", "euclidean_distance")
        return distance._replace(metrics=distance.metrics._replace(**dict.fromkeys(omitted)))
    return distance


def _measure_finite(actual: NDArray[Any], expected: NDArray[Any]) -> Distance:
    count = actual.size
    epsilon = (expected == 0) * np.finfo(expected.dtype).eps
    relative = np.abs(((actual + epsilon) - (expected + epsilon)) / (expected + epsilon))
    actual, expected = (side.astype(np.float64, copy=False) for side in (actual, expected))
    errors = np.abs(actual - expected)
    distance, norm = _norm(errors), _norm(expected)
    metrics = Metrics(
        cosine=_cosine(actual, expected, norm) if count > 1 else None,
        max_abs_err=round(float(errors.max()), 12),
        max_relative_err=round(float(relative.max()), 12),
        one_thousandth_ratio=round(int(np.count_nonzero(relative < 0.001)) / count, 12),
        five_thousandths_ratio=round(int(np.count_nonzero(relative < 0.005)) / count, 12),
        euclidean_distance=distance,
        mse=distance * distance / count,
        l1_distance=float(errors.sum()),
        snr_db=float(20 * (np.log10(norm) - np.log10(distance))) if distance else math.inf,
    )
    return Distance(metrics, distance / math.sqrt(count), norm / math.sqrt(count))


def _norm(values: NDArray[np.float64]) -> float:
    norm = math.sqrt(values @ values)
    if math.isinf(norm):  # The squares overflowed.
        peak = float(np.abs(values).max())
        return peak if math.isinf(peak) else peak * _norm(values / peak)
    return norm


def _cosine(actual: NDArray[Any], expected: NDArray[Any], expected_norm: float) -> float:
    norm = _norm(actual)
    if min(norm, expected_norm) <= _NEGLIGIBLE_NORM:
        return 1.0 if max(norm, expected_norm) <= _NEGLIGIBLE_NORM else math.nan
    cosine = float((actual / norm) @ (expected / expected_norm))
    return round(cosine, 6 if cosine > 0.9999 else 12)
