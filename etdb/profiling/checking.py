"""Decide whether a build's outputs are wrong, and not merely rounded."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch

from etdb.runner.verdicts import FAILED

#: How far an element may be off, as a share of the largest in the eager output.
_FLOAT, _BFLOAT = 0.01, 0.05


def error_limits(outputs: Sequence[Any], is_quantized: bool) -> list[float]:
    """Return the largest error allowed in an element of each output.

    A good quantized build may get single elements far off, so its limit is the output's range, and
    its relative error says more.
    """
    limits = []
    for output in map(torch.as_tensor, outputs):
        is_float = output.is_floating_point() or output.is_complex()
        sizes = (output if is_float else output.double()).abs().nan_to_num(0, 0, 0)
        largest = float(sizes.max()) if output.numel() else 0.0
        if is_quantized:
            limits.append(2 * largest if is_float else max(2 * largest, 1))
        else:
            limits.append(
                largest * is_float * (_BFLOAT if output.dtype == torch.bfloat16 else _FLOAT)
            )
    return limits


def describe_wrong_output(results: pd.DataFrame, limits: Sequence[float]) -> str | None:
    """Describe the first wrong output in `Database.run`'s results, if there is one."""
    for row in results.to_dict("records"):
        position, error = row["output"], row["max_abs_err"]
        wrong = f"output {position} is wrong"
        if pd.isna(error):
            if row["verdict"] == FAILED:
                return f"{wrong}: {row['note']}"
        elif error == float("inf"):
            return f"{wrong}: its NaNs or infinities are not the eager module's"
        elif error > limits[position]:
            return f"{wrong}: off by up to {error:.3g}, where {limits[position]:.3g} is allowed"
    return None
