"""Judging a case's outputs against the expected ones, element by element."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdb.ingest.decoding.span import Tensor
from etdb.runner.cases import Case
from etdb.values import dtypes
from etdb.values.dtypes import Scalar

PASSED, FAILED, NOT_CHECKED = "passed", "failed", "not checked"

#: For what is not given, as `numpy.allclose` takes them. Integers and booleans must be equal.
_DEFAULTS = {"float16": (1e-2, 1e-3), "bfloat16": (5e-2, 1e-2)}
_FOR_FLOATS = (1e-3, 1e-5)


class Verdict(NamedTuple):
    """The columns of `test_result`."""

    position: int
    verdict: str
    mismatch_count: int | None = None
    max_abs_err: float | None = None
    max_relative_err: float | None = None
    rtol: float | None = None
    atol: float | None = None
    note: str | None = None


def judge(
    case: Case, outputs: list[Tensor | Scalar | None], rtol: float | None, atol: float | None
) -> Iterator[Verdict]:
    for position, (got, wanted) in enumerate(zip_longest(outputs, case.expected)):
        if not case.expected:
            yield Verdict(position, NOT_CHECKED, note="no output is expected of these inputs")
        elif got is None or wanted is None:
            note = f"there are {len(outputs)} outputs, and {len(case.expected)} are expected"
            yield Verdict(position, FAILED, note=note)
        else:
            yield _compare(position, got, wanted, rtol, atol)


def _compare(
    position: int,
    got: Tensor | Scalar,
    wanted: Tensor | Scalar,
    rtol: float | None,
    atol: float | None,
) -> Verdict:
    (ours, our_type), (theirs, their_type) = _numbers(got), _numbers(wanted)
    if (our_type, ours.shape) != (their_type, theirs.shape):
        note = f"it is {our_type} {list(ours.shape)}, not {their_type} {list(theirs.shape)}"
        return Verdict(position, FAILED, note=note)
    defaults = _DEFAULTS.get(our_type, _FOR_FLOATS if ours.dtype.kind in "fc" else (0.0, 0.0))
    rtol, atol = defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol
    with np.errstate(all="ignore"):
        is_same = (ours == theirs) | ((ours != ours) & (theirs != theirs))  # NaN equals NaN here.
        wide = np.result_type(ours.dtype, np.float64)
        errors = np.where(is_same, 0, np.abs(ours.astype(wide) - theirs.astype(wide)))
        errors = np.where(np.isnan(errors), np.inf, errors)
        size = np.nan_to_num(np.abs(theirs.astype(wide)), nan=0, posinf=0)
        is_close = is_same | ((errors <= atol + rtol * size) & (bool(atol) or bool(rtol)))
        relative = np.where(is_same, 0, errors / size)
    mismatches = int(is_close.size - np.count_nonzero(is_close))
    verdict = FAILED if mismatches else PASSED
    largest, largest_relative = float(errors.max(initial=0)), float(relative.max(initial=0))
    return Verdict(position, verdict, mismatches, largest, largest_relative, rtol, atol)


def _numbers(value: Tensor | Scalar) -> tuple[NDArray[Any], str]:
    if not isinstance(value, Tensor):
        return np.array(value), type(value).__name__
    return dtypes.to_array(value.data.read(), value.dtype).reshape(value.shape), value.dtype
