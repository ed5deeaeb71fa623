"""Prepare a table of times for people, so that no cell says more than was measured."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from etdb.output.cells import Cells, column_names, rows_of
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
    rows = rows_of(frame)
    for row in rows:
        row["bound"] = next((row[name] for name in bounds if row[name] is not None), None)
    total = next((name for name in names if name.startswith("total_p50_")), None)
    rows = [row | _own_times(row, times) | _total(row, total, rows) for row in rows]
    changed = [n for n in names if n in times or n.startswith(("total_p50_", "typical_"))]
    cells = {name: pd.Series([row[name] for row in rows], frame.index, object) for name in changed}
    shown = frame.assign(**cells)[_in_order(names, bounds)]
    if total:
        shown = shown.rename(columns={name: f"own_{name}" for name in times})
    if set(frame.attrs.get("iterations", {}).values()) == {1}:  # One time is no median.
        others = [name for name in column_names(shown) if _BESIDE_MEDIAN.fullmatch(name)]
        shown = shown.drop(columns=others).rename(columns=_as_one_time)
    return shown


def _own_times(row: Cells, times: list[str]) -> Cells:
    """Return what to show for the row's zeros, and for its share if that rests on one."""
    changed: dict[str, Any] = {}
    if row["bound"] is not None:
        changed = {name: Below(row["bound"]) for name in times if row[name] == 0}
    if changed and row.get("typical_share_pct") == 0:
        changed["typical_share_pct"] = None
    return changed


def _total(row: Cells, total: str | None, rows: list[Cells]) -> Cells:
    """Return what to show for a module's total, if it is incomplete or 0."""
    if total is None or row[total] is None:
        return {}
    if row["total_is_lower_bound"]:
        return {total: AtLeast(row[total]) if row[total] else None}
    if row[total] or row["bound"] is None:
        return {}
    inside = (r for r in rows if f"{r['module']}.".startswith(f"{row['module']}."))
    alike = (r for r in inside if all(r.get(key) == row.get(key) for key in ("method", "phase")))
    return {total: Below(sum(r["bound"] or 0 for r in alike))}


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
