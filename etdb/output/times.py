"""Prepare a table of times for people, so that no cell says more than was measured."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from etdb.output.cells import Cells, column_names, column_values, rows_of
from etdb.text.numbers import AtLeast, Below

if TYPE_CHECKING:
    import pandas as pd

#: A row's own time or a statistic of it, in `latency`, `fallbacks`, `graph` or a timeline.
_TIME = re.compile(
    r"(coldstart|mean|min|p10|p50|p90|max|duration)(_| \()(ms|cycles)\)?", re.IGNORECASE
)
_BESIDE_MEDIAN = re.compile(r"(own_)?(coldstart|mean|min|max|p[19]0)_(ms|cycles)")


def times_for_people(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame to show in place of one from `latency`, `fallbacks` or `graph`.

    A time below the timer's resolution becomes `Below`, and an incomplete total `AtLeast`. The
    share of the median replaces that of the mean. Any other frame comes back unchanged.
    """
    import pandas as pd

    names = column_names(frame)
    times = [name for name in names if _TIME.fullmatch(name)]
    bounds = [name for name in names if name.startswith("resolution")]
    if not bounds:
        return frame
    below = reduce(pd.Series.fillna, (frame[name].astype(float) for name in bounds))
    cells = _with_zeros_marked(frame, times, below)
    if total := next((name for name in names if name.startswith("total_p50_")), None):
        totals = _totals(frame, *column_values(pd.concat([frame[total], below], axis="columns")))
        cells[total] = pd.Series(totals, frame.index, object)
    shown = frame.assign(**cells)[_in_order(names, bounds)]
    if total:
        shown = shown.rename(columns={name: f"own_{name}" for name in times})
    if set(frame.attrs.get("iterations", {}).values()) == {1}:  # One time is no median.
        others = [name for name in column_names(shown) if _BESIDE_MEDIAN.fullmatch(name)]
        shown = shown.drop(columns=others).rename(columns=_as_one_time)
    return shown


def _with_zeros_marked(
    frame: pd.DataFrame, times: list[str], below: pd.Series[float]
) -> dict[str, pd.Series[Any]]:
    """Return the columns that change: a time of 0 becomes its bound, and its share is dropped."""
    import numpy as np
    import pandas as pd

    changed: dict[str, pd.Series[Any]] = {}
    bounds, places = np.unique(below.to_numpy(), return_inverse=True)
    marks = np.array(list(map(Below, bounds.tolist())), object)[places]
    is_bounded, is_marked = below.notna().to_numpy(), np.zeros(len(frame), bool)
    for name in times:
        is_zero = is_bounded & (frame[name].to_numpy(float, na_value=np.nan) == 0)
        if is_zero.any():
            cells = frame[name].to_numpy(object, copy=True)
            cells[is_zero] = marks[is_zero]
            changed[name] = pd.Series(cells, frame.index, object)
            is_marked |= is_zero
    if (shares := frame.get("typical_share_pct")) is not None:
        changed["typical_share_pct"] = shares.mask(shares.eq(0) & is_marked)
    return changed


def _totals(frame: pd.DataFrame, totals: list[Any], below: list[float | None]) -> list[Any]:
    """Return what to show for the modules' totals, which may be incomplete or 0."""
    rows = rows_of(frame.filter(["module", "method", "phase", "total_is_lower_bound"]))
    inside: dict[tuple[str | None, ...], float] = defaultdict(float)  # The sum of their bounds.
    for row, bound in zip(rows, below, strict=True):
        for path in accumulate(row["module"].split("."), "{}.{}".format) if bound else ():
            inside[path, row.get("method"), row.get("phase")] += bound or 0

    def shown(row: Cells, total: float | None, bound: float | None) -> float | None:
        if row["total_is_lower_bound"]:
            return AtLeast(total) if total else None
        if total != 0 or bound is None:
            return total
        return Below(inside[row["module"], row.get("method"), row.get("phase")])

    return list(map(shown, rows, totals, below))


def _in_order(names: list[str], bounds: list[str]) -> list[str]:
    """Put each of the columns that data has last beside the one that it goes with."""
    hidden = {*bounds, "total_is_lower_bound", "typical_share_pct"}
    totals = {name.removeprefix("total_"): name for name in names if name.startswith("total_p50_")}
    ordered = []
    for name in names:
        if name not in hidden and name not in totals.values():
            ordered.append("typical_share_pct" if name == "share_pct" else name)
            ordered += [totals[name]] if name in totals else []
    return ordered


def _as_one_time(name: str) -> str:
    return name.replace("p50_", "time_").replace("typical_", "")
