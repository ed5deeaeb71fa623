"""Print the fallbacks."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output
from etdb.output.times import times_for_people

#: The columns to drop from a narrow terminal, in that order.
_EXPENDABLE = (
    *("input_dtypes", "input_shapes", "output_dtypes", "output_shapes"),
    *("time_note", "operator", "source"),
)


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if output.is_for_people:
        frame = times_for_people(frame)
    if output.is_printed_table and not frame.empty:
        frame = _compact(frame)
    has_one_method = frame["method"].nunique() == 1
    output.show(frame, ["method", *_EXPENDABLE] if has_one_method else [*_EXPENDABLE, "method"])


def _compact(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the empty columns, and let any reasons share one with the splits."""
    if frame["reason"].isna().all():
        return frame.dropna(axis="columns", how="all")
    splits = "[splits " + frame["splits"].dropna().astype(str) + "]"
    shown = frame.drop(columns="splits")
    both = frame["reason"].fillna("").astype(str).str.cat(splits, sep=" ", na_rep="").str.strip()
    shown["reason"] = both.mask(both == "")
    return shown.dropna(axis="columns", how="all")
