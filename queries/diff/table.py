"""Lay out the rows of a comparison as a table, largest slowdown first."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from etdb.queries.diff.builds import Pair
from etdb.queries.diff.medians import Shift
from etdb.queries.diff.runs import RowShift
from etdb.values.frames import frame


def table_of(shifts: Mapping[Pair, Mapping[str, RowShift]], by: str, unit: str) -> pd.DataFrame:
    rows = [(name, pair.name, *row) for pair, own in shifts.items() for name, row in own.items()]
    rows.sort(key=lambda r: (math.inf if math.isnan(r[2].change) else -r[2].change, r[:2]))
    columns: dict[str, type] = {by: str, "method": str}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"{name}_{suffix}": float for name in ("base", "new", "change")}
    columns |= {"change_pct": float, "verdict": str}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"change_{name}_{suffix}": float for name in ("low", "high")}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"{side}_resolution_{suffix}": float for side in ("base", "new")}
    columns["_kind"] = str
    records = (
        {
            by: name,
            "method": method,
            **_cells(row, resolutions, unit),
            "_kind": group and group.kind,
        }
        for name, method, row, group, resolutions, _ in rows
    )
    return frame(([record.get(name) for name in columns] for record in records), columns)


def _cells(row: Shift, resolutions: Sequence[float | None], unit: str) -> dict[str, Any]:
    times: dict[str, float | None] = {"base": row.base, "new": row.new, "change": row.change}
    times |= {"change_low": row.low, "change_high": row.high}
    times |= zip(("base_resolution", "new_resolution"), resolutions, strict=True)
    cells = {f"{name}_{unit}": time for name, time in times.items()}
    return {**cells, "change_pct": row.change_pct, "verdict": row.verdict}
