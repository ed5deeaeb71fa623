"""Print a graph's table."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output
from etdb.output.times import times_for_people

_LISTS = ("Input Nodes", "Output Nodes", "Output Shapes")


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if output.format != "json":
        frame = frame.assign(**{name: frame[name].map(_joined) for name in _LISTS if name in frame})
    if output.is_for_people and (bounds := frame.attrs.get("resolution")):
        frame = times_for_people(frame.assign(resolution=pd.Series(bounds)))
    if output.is_printed_table and not frame.empty:
        frame = frame.dropna(axis="columns", how="all")
    output.show(frame)


def _joined(items: list[object] | None) -> str | None:
    return ", ".join("-" if item is None else str(item) for item in items or ()) or None
