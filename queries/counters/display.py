"""Print the main counters in words, and then the table."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output
from etdb.output.terminal import say

_EXPENDABLE = ("iterations", "method", "capacity", "instruction", "meaning")


def with_whole_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn the columns of counts into integers, if none has a fraction."""
    frame = frame.copy()
    for name in ("value", "per_iteration", "capacity"):
        values = frame[name].dropna()
        if ((values % 1 == 0) & (values.abs() < 2**63)).all():
            frame[name] = frame[name].astype("Int64")
    return frame


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    lines = frame.attrs["lines"]
    frame = with_whole_numbers(frame)
    if not output.is_printed_table:
        output.show(frame)
        return
    for line in [*lines, ""] if lines else ():
        say(line)
    # The notes have been printed as warnings.
    output.show(frame.drop(columns="note").dropna(axis="columns", how="all"), _EXPENDABLE)
