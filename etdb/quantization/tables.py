"""Add what was measured to the list of quantizers, and group it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from etdb.store.folding import Folding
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
#: How the instances of a repeated block combine: amounts add up, and the rest takes the worst.
_FOLDED = {
    **dict.fromkeys(("harm_pct", "elements", "bytes", "activations", "weights"), "sum"),
    **dict.fromkeys(("sqnr_db", "range_min", "levels_used"), "min"),
    **dict.fromkeys(("clipped_pct", "scale", "range_max", "range_ratio", "is_cause"), "max"),
}
_OF_THE_WORST = ("worst_instance", "worst_channel", "worst_channel_sqnr_db", "suspicion")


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


def fold(table: pd.DataFrame, folding: Folding) -> pd.DataFrame:
    """Merge the instances of repeated blocks, in a table of quantizers or of modules.

    The table must be in order, worst first. A column that `_FOLDED` does not list keeps its value
    if all instances agree, and is otherwise null.
    """
    folded = table.assign(module=table["module"].map(folding.fold), worst_instance=table["module"])
    keys = ["method", "module"]
    if "name" in table:
        # Nodes are numbered across the graph, so activations pair up by their order in a module.
        is_node = table["kind"].eq("activation") & table["role"].ne("cache")
        places = table[is_node].groupby(keys)["_quantizer_id"].rank().astype(str)
        folded["name"] = table["name"].map(folding.fold)
        folded["_tensor"] = folded["name"].mask(is_node, places)
        keys += ["kind", "dtype", "_tensor"]
    groups = folded.groupby(keys, sort=False, dropna=False)
    merged = groups.head(1).reset_index(drop=True)
    for name in merged.columns.difference([*keys, *_OF_THE_WORST]):
        column, how = groups[name], _FOLDED.get(name)
        if how is None:
            merged[name] = _null_unless(merged[name], column.nunique(dropna=False).eq(1))
        else:
            combined = column.sum(min_count=1) if how == "sum" else column.agg(how)
            merged[name] = combined.reset_index(drop=True)
    worst = merged.pop("worst_instance")
    merged["instances"] = groups["worst_instance"].nunique().to_numpy()
    evidence = merged[merged.columns.intersection(["harm_pct", "suspicion"])]
    merged["worst_instance"] = worst.where(merged["instances"].gt(1) & evidence.notna().any(axis=1))
    merged = _by_harm(merged)
    merged.attrs.update(table.attrs)
    return merged


def _null_unless(column: "pd.Series[Any]", keep: "pd.Series[bool]") -> "pd.Series[Any]":
    """Blank some cells, keeping integers and booleans as such."""
    if keep.all():
        return column
    nullable = column.convert_dtypes() if column.dtype.kind in "bi" else column
    return nullable.where(keep.to_numpy())


def _by_harm(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("harm_pct", ascending=False, kind="stable", ignore_index=True)
