"""Lay out the rows of a comparison as a table, largest slowdown first."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from etdb.queries.diff.blocks import Blocks
from etdb.queries.diff.time.doubts import MethodShift
from etdb.queries.diff.time.medians import ADDED, NEWLY_TIMED, NO_LONGER_TIMED, REMOVED, Shift
from etdb.queries.diff.time.rows import RowShift
from etdb.store.labels import MODULE
from etdb.timing.phases import phase_order
from etdb.values.frames import frame


def table_of(
    shifts: Sequence[tuple[MethodShift, Mapping[str, RowShift]]],
    by: str,
    unit: str,
    blocks: Blocks,
    is_folded: bool,
) -> pd.DataFrame:
    """Lay out each phase's rows in turn."""
    records = [
        {
            "method": total.subject.pair.name or None,
            by: name,
            **_cells(row.shift, row.resolutions, unit),
            "verdict": (verdict := _verdict(name, row, total, blocks)),
            **(_instances(row.shift, verdict, *blocks.instances(name)) if is_folded else {}),
            "phase": total.subject.phase,
            "_kind": row.group and row.group.kind,
            "_label": total.subject.label,
        }
        for total, own in shifts
        for name, row in own.items()
    ]

    def order(record: dict[str, Any]) -> tuple[Any, ...]:
        change = record[f"change_{unit}"]
        size = math.inf if math.isnan(change) else -change
        return phase_order(record["phase"]), size, record[by], record["_label"]

    records.sort(key=order)
    columns: dict[str, type] = {by: str, "method": str}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"{name}_{suffix}": float for name in ("base", "new", "change")}
    columns |= {"change_pct": float, "verdict": str}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"change_{name}_{suffix}": float for name in ("low", "high")}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"{side}_resolution_{suffix}": float for side in ("base", "new")}
    if is_folded:
        columns |= {"base_instances": int, "instances": int, "instance_change_pct": float}
    if any(record["phase"] for record in records):
        columns["phase"] = str
    columns |= {"_kind": str, "_label": str}
    return frame(([record.get(name) for name in columns] for record in records), columns)


def _verdict(name: str, row: RowShift, total: MethodShift, blocks: Blocks) -> str:
    """Call a module added or removed only if a build lacks it, and not just a time for it."""
    verdict = row.shift.verdict
    if row.group is None or row.group.kind != MODULE or not total.shift.is_on_both_sides:
        return verdict
    base_lacks, new_lacks = blocks.lacks(name)
    if verdict == ADDED and not base_lacks:
        return NEWLY_TIMED
    return NO_LONGER_TIMED if verdict == REMOVED and not new_lacks else verdict


def _instances(row: Shift, verdict: str, base: int, new: int) -> dict[str, Any]:
    """Return the cells that tell a slower block from more blocks."""
    base, new = base * (verdict != ADDED), new * (verdict != REMOVED)
    has_ratio = row.is_on_both_sides and row.base > 0
    change = 100 * (row.new / new / (row.base / base) - 1) if has_ratio else None
    return {"base_instances": base, "instances": new, "instance_change_pct": change}


def _cells(row: Shift, resolutions: Sequence[float | None], unit: str) -> dict[str, Any]:
    times: dict[str, float | None] = {"base": row.base, "new": row.new, "change": row.change}
    times |= {"change_low": row.low, "change_high": row.high}
    times |= zip(("base_resolution", "new_resolution"), resolutions, strict=True)
    cells = {f"{name}_{unit}": time for name, time in times.items()}
    return {**cells, "change_pct": row.change_pct}
