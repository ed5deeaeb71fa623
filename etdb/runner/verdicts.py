"""Check a case's outputs against the expected ones, element by element."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from etdb.errors import CheckError
from etdb.ingest.decoding.span import Tensor
from etdb.runner.cases import Case
from etdb.text.numbers import counted
from etdb.values import dtypes
from etdb.values.dtypes import Scalar
from etdb.values.frames import frame
from etdb.values.slices import in_slices

PASSED, FAILED, NOT_CHECKED = "passed", "failed", "not checked"

#: The default (rtol, atol), as in `numpy.allclose`. Integers and booleans must be equal.
_DEFAULTS = {"float16": (1e-2, 1e-3), "bfloat16": (5e-2, 1e-2)}
_FLOAT_DEFAULTS = (1e-3, 1e-5)

_COLUMNS = {"run": str, "method": str, "test_case": int, "inputs": str, "output": int}
_COLUMNS |= {"verdict": str, "mismatch_count": int, "max_abs_err": float}
_COLUMNS |= {"max_relative_err": float, "rtol": float, "atol": float, "note": str}


class OutputCheck(NamedTuple):
    """The verdict on one output. Its fields are the columns of `test_result`."""

    position: int
    verdict: str
    mismatch_count: int | None = None
    max_abs_err: float | None = None
    max_relative_err: float | None = None
    rtol: float | None = None
    atol: float | None = None
    note: str | None = None


def verdict_table(rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """Return a run's answer. A row is its run, method, case and origin, and then a verdict."""
    return frame(list(rows), _COLUMNS)


def require_passed(table: pd.DataFrame, verdicts: Sequence[Sequence[OutputCheck]]) -> None:
    """Raise with the answer if any case failed. `verdicts` has those of each case."""
    if failed := sum(any(verdict.verdict == FAILED for verdict in own) for own in verdicts):
        raise CheckError(f"{failed} of {counted(len(verdicts), 'test case')} failed", table)


def judge(
    case: Case,
    outputs: list[Tensor | Scalar | None],
    rtol: float | None,
    atol: float | None,
    tap_count: int = 0,
) -> Iterator[OutputCheck]:
    """Judge the model's own outputs. Taps come last, and a case may or may not expect them."""
    expected = case.expected
    if tap_count:
        expected = expected[:-tap_count] if len(expected) == len(outputs) else expected
        outputs = outputs[:-tap_count]
    for position, (got, wanted) in enumerate(zip_longest(outputs, expected)):
        if not case.expected:
            note = "no output is expected of these inputs"
            if got is not None and (nans := _count_nans(_numbers(got)[0])):
                note = f"it holds {counted(nans, 'NaN')}, and {note}"
            yield OutputCheck(position, NOT_CHECKED, note=note)
        elif got is None or wanted is None:
            note = f"there are {len(outputs)} outputs, and {len(expected)} are expected"
            yield OutputCheck(position, FAILED, note=note)
        elif rtol is None and atol is None and position < len(case.error_limits):
            yield _compare(position, got, wanted, 0.0, case.error_limits[position])
        else:
            yield _compare(position, got, wanted, rtol, atol)


def _compare(
    position: int,
    got: Tensor | Scalar,
    wanted: Tensor | Scalar,
    rtol: float | None,
    atol: float | None,
) -> OutputCheck:
    (actual, dtype), (expected, expected_dtype) = _numbers(got), _numbers(wanted)
    if (dtype, actual.shape) != (expected_dtype, expected.shape):
        note = f"it is {dtype} {list(actual.shape)}, not {expected_dtype} {list(expected.shape)}"
        return OutputCheck(position, FAILED, note=note)
    defaults = _DEFAULTS.get(dtype, _FLOAT_DEFAULTS if actual.dtype.kind in "fc" else (0.0, 0.0))
    rtol, atol = defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol
    parts = [_count_mismatches(a, b, rtol, atol) for a, b in in_slices(actual, expected)]
    counts, errors, relative = zip((0, 0.0, 0.0), *parts, strict=True)
    verdict = FAILED if any(counts) else PASSED
    remark = None
    if verdict == PASSED and (nans := _count_nans(actual)):
        remark = f"it holds {counted(nans, 'NaN')}, as the expected output does"
    elif verdict == FAILED and max(errors) <= rtol * _largest_finite(expected):
        remark = "the errors are small beside the largest element, as those of rounding are"
    measured = sum(counts), max(errors), max(relative)
    return OutputCheck(position, verdict, *measured, rtol, atol, remark)


def _count_nans(array: NDArray[Any]) -> int:
    return sum(int(np.count_nonzero(part != part)) for [part] in in_slices(array))


def _largest_finite(array: NDArray[Any]) -> float:
    peaks = (np.abs(part[np.isfinite(part)]).max(initial=0) for [part] in in_slices(array))
    return float(max(peaks, default=0))


def _count_mismatches(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float
) -> tuple[int, float, float]:
    """Return the elements beyond the tolerance, and the largest absolute and relative errors."""
    with np.errstate(all="ignore"):
        both_nan = (actual != actual) & (expected != expected)
        is_same = (actual == expected) | both_nan
        wide = np.result_type(actual.dtype, np.float64)
        errors = np.where(is_same, 0, np.abs(actual.astype(wide) - expected.astype(wide)))
        errors = np.where(np.isnan(errors), np.inf, errors)
        size = np.nan_to_num(np.abs(expected.astype(wide)), nan=0, posinf=0)
        is_close = is_same | ((errors <= atol + rtol * size) & (bool(atol) or bool(rtol)))
        relative = np.where(is_same, 0, errors / size)
    return int(np.count_nonzero(~is_close)), float(errors.max()), float(relative.max())


def _numbers(value: Tensor | Scalar) -> tuple[NDArray[Any], str]:
    if not isinstance(value, Tensor):
        return np.array(value), type(value).__name__
    return dtypes.to_array(value.data.view, value.dtype).reshape(value.shape), value.dtype
