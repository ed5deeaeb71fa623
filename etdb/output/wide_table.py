"""Arrange an answer for a table that scrolls sideways, as in the report and the browser."""

import re

import pandas as pd

from etdb.output.cells import column_names
from etdb.output.times import times_for_people

_LEADING = re.compile(r"(own_|total_)?p50_(ms|cycles)|typical_share_pct")
_SPREAD = re.compile(r"(own_)?(coldstart|mean|min|p10|p90|max)_(ms|cycles)")


def phase_beside_method(frame: pd.DataFrame) -> pd.DataFrame:
    """Move `phase`, which data has last, to beside the method that it divides."""
    names = column_names(frame)
    if "phase" in names and "method" in names[: names.index("phase")]:
        names.remove("phase")
        names.insert(names.index("method") + 1, "phase")
    return frame[names]


def wide_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the empty columns, and put the median and its share where no scrolling is needed."""
    shown = times_for_people(frame)
    names = column_names(shown)
    if "typical_share_pct" in names and (spread := list(filter(_SPREAD.fullmatch, names))):
        start = names.index(spread[0])
        rest = sorted(names[start:], key=lambda name: not _LEADING.fullmatch(name))
        shown = shown[[*names[:start], *rest]]
    return phase_beside_method(shown).dropna(axis="columns", how="all")
