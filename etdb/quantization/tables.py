"""Add what was measured to the list of quantizers, and group it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from etdb.values.frames import frame


class Measures(NamedTuple):
    harm_pct: float | None = None
    sqnr_db: float | None = None
    clipped_pct: float | None = None
    worst_channel: int | None = None
    worst_channel_sqnr_db: float | None = None
    is_cause: bool | None = None


_TYPES: dict[str, type] = dict.fromkeys(Measures._fields, float) | {
    "worst_channel": int,
    "is_cause": bool,
}
_BY_MODULE = {"sqnr_db": "min", "clipped_pct": "max", "inputs": "first"}


def finite(value: float | None) -> float | None:
    """Return None for the SQNR of an exact copy, since JSON has no infinity."""
    return value if value is not None and math.isfinite(value) else None


def with_measures(
    listed: pd.DataFrame, measures: Mapping[int, Measures], inputs: str | None
) -> pd.DataFrame:
    """Return the list with the measured columns, most harmful first. Unknown cells are null."""
    ids = list(listed["_quantizer_id"])
    rows = [(*measures.get(id_, Measures()), inputs if id_ in measures else None) for id_ in ids]
    table = pd.concat(
        [listed.reset_index(drop=True), frame(rows, _TYPES | {"inputs": str})], axis=1
    )
    return _by_harm(table)


def group(table: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return the table as it is, or with a row for each module."""
    if by != "module":
        return table
    counts = {f"{kind}s": table["kind"].eq(kind) for kind in ("activation", "weight")}
    groups = table.assign(**counts).groupby(["method", "module"], sort=False, dropna=False)
    modules = groups.agg(dict.fromkeys(counts, "sum") | {"source": "first"})
    if "harm_pct" in table:
        modules["harm_pct"] = groups["harm_pct"].sum(min_count=1)
        modules = _by_harm(modules.assign(**groups.agg(_BY_MODULE)).reset_index())
    else:
        modules = modules.reset_index()
    modules.attrs.update(table.attrs)
    return modules


def _by_harm(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("harm_pct", ascending=False, kind="stable", ignore_index=True)
