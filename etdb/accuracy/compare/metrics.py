"""How far apart two arrays are, element by element."""

from __future__ import annotations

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
    """For arrays of one size that are not empty. None if their infinities or NaNs differ."""
    is_scalar = target.ndim == 0
    if np.iscomplexobj(target) or np.iscomplexobj(reference):
        target, reference = (np.stack([side.real, side.imag]) for side in (target, reference))
    dtype = np.result_type(target, reference, np.float32)
    ours, theirs = (side.astype(dtype, copy=False).ravel() for side in (target, reference))
    is_finite = np.isfinite(ours) & np.isfinite(theirs)
    if not is_finite.all():
        if not np.array_equal(ours[~is_finite], theirs[~is_finite], equal_nan=True):
            return None
        ours, theirs = np.where(is_finite, ours, 0), np.where(is_finite, theirs, 0)
    with np.errstate(all="ignore"):
        distance = _measure_finite(ours, theirs)
    if is_scalar:
        # msprobe gives a 0-d tensor only the two maxima of its six metrics.
        lacking = ("one_thousandth_ratio", "five_thousandths_ratio", "euclidean_distance")
        return distance._replace(metrics=distance.metrics._replace(**dict.fromkeys(lacking)))
    return distance


def _measure_finite(ours: NDArray[Any], theirs: NDArray[Any]) -> Distance:
    count = ours.size
    nudge = (theirs == 0) * np.finfo(theirs.dtype).eps
    relative = np.abs(((ours + nudge) - (theirs + nudge)) / (theirs + nudge))
    ours, theirs = ours.astype(np.float64, copy=False), theirs.astype(np.float64, copy=False)
    errors = np.abs(ours - theirs)
    distance, norm = _norm(errors), _norm(theirs)
    metrics = Metrics(
        cosine=_cosine(ours, theirs, norm) if count > 1 else None,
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


def _cosine(ours: NDArray[np.float64], theirs: NDArray[np.float64], their_norm: float) -> float:
    our_norm = _norm(ours)
    if min(our_norm, their_norm) <= _NEGLIGIBLE_NORM:
        return 1.0 if max(our_norm, their_norm) <= _NEGLIGIBLE_NORM else math.nan
    cosine = float((ours / our_norm) @ (theirs / their_norm))
    return round(cosine, 6 if cosine > 0.9999 else 12)
