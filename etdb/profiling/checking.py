"""Decide whether a build's outputs are wrong, and not merely rounded."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch

from etdb.runner.verdicts import FAILED

#: How far an element may be off, as a share of the largest in the eager output.
_FLOAT, _BFLOAT, _QUANTIZED = 0.01, 0.05, 2.0
_ANY_INTEGER = 2.0**64


def error_limits(outputs: Sequence[Any], is_quantized: bool) -> list[float]:
    """Return the largest error allowed in an element of each output.

    A good quantized build may get single elements far off, so its limit is the output's range, and
    its relative error says more. An index that it gives, as by `argmax`, may be any other.
    """
    limits = []
    for output in map(torch.as_tensor, outputs):
        if output.is_floating_point() or output.is_complex():
            share = _BFLOAT if output.dtype == torch.bfloat16 else _FLOAT
            largest = float(output.abs().nan_to_num(0, 0, 0).max()) if output.numel() else 0.0
            limits.append(largest * (_QUANTIZED if is_quantized else share))
        else:
            limits.append(_ANY_INTEGER if is_quantized else 0.0)
    return limits


def describe_wrong_output(results: pd.DataFrame) -> str | None:
    """Describe the first wrong output in `Database.run`'s results, if there is one."""
    for row in results[results.verdict == FAILED].to_dict("records"):
        wrong, error = f"output {row['output']} is wrong", row["max_abs_err"]
        if pd.isna(error):
            return f"{wrong}: {row['note']}"
        if error == float("inf"):
            return f"{wrong}: its NaNs or infinities are not the eager module's"
        return f"{wrong}: off by up to {error:.3g}, where {row['atol']:.3g} is allowed"
    return None


def changed_integers(results: pd.DataFrame) -> list[int]:
    """Return the integer outputs that quantizing changed. The relative error leaves them out."""
    return list(results.output[(results.atol == _ANY_INTEGER) & (results.max_abs_err > 0)])
