"""Print the latency table."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output, expendable_columns

#: The columns to drop from a narrow terminal, in that order. The mean, median and share stay.
_EXPENDABLE = ("min_", "p10_", "max_", "coldstart_", "p90_", "backend", "source", "module")


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if output.format == "table":
        frame = _for_reading(frame, options["by"])
    output.show(frame, expendable_columns(frame, options["by"], _EXPENDABLE))


def _for_reading(frame: pd.DataFrame, by: str) -> pd.DataFrame:
    """Drop what only programs need: empty columns, repeated values, and names that are JSON."""
    frame = frame.dropna(axis="columns", how="all") if len(frame) else frame
    if by == "iteration":
        frame = frame.filter(regex="^(iteration|method|p50_.*|outlier)$")
        return frame.rename(columns=lambda name: name.replace("p50_", "time_"))
    if by == "event" and "kernel" in frame:
        is_json = frame["name"].str.startswith("{") & frame["kernel"].notna()
        return frame.assign(name=frame["name"].mask(is_json, frame["kernel"])).drop(
            columns="kernel"
        )
    return frame
