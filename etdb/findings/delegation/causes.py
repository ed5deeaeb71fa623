"""The causes of a model's fallbacks, with one row for each thing to change."""

from collections import Counter

import pandas as pd
import sqlalchemy as sa

from etdb.findings.finding import rows_in
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.fallbacks.causes import COLUMNS, CauseGroup, measured_causes, untimed_order
from etdb.queries.fallbacks.listing import FallbackListing
from etdb.store.folding import Folding, read_folding
from etdb.store.rows import grouped
from etdb.values.operator_kinds import (
    BOOKKEEPING,
    CUSTOM,
    ORDINARY,
    base_name,
    is_conversion,
    is_copy,
    is_recast,
)

_EXTRA: dict[str, type] = {
    "_modules": object,  # Its layers, folded where several instances have it; the costliest first.
    "_ordinary": int,
    "_slowest": float,  # The largest median among those, or 0.
    "_splitting": int,  # Its ordinary fallbacks that lie between two delegates.
    "_gaps": int,  # The places at which it divides a delegate.
    "_computes": bool,  # Whether it does arithmetic in float, which an accelerator would speed up.
}
#: These read as little of their float operand as they write.
_LOOKUPS = ("embedding", "gather", "index", "index_select", "full_like", "copy", "copy_")


def causes_by_fix(overview: Overview) -> list[Cells]:
    """Return the causes, with those of one operator and one fix together, wherever they are.

    Twenty norms of 1% each are one thing to change. Decode comes first, then the costliest.
    """
    return rows_in(overview.ask(_causes, overview.fallbacks_name))


def kernel_libraries(overview: Overview) -> dict[str, str]:
    """Return, by method, the title of the kernel library that it calls in place of a delegate."""
    table = overview.ask(_causes, overview.fallbacks_name).with_kinds
    libraries: dict[str, str] = {} if table is None else table.attrs["kernel_libraries"]
    return libraries


def _causes(connection: sa.Connection, name: str) -> pd.DataFrame:
    listing = FallbackListing(connection, name)
    folding = read_folding(connection, listing.model_id)
    median = f"p50_{listing.unit}"
    rows = [
        row | _place(folding, median, group) | _counts(group, row, median)
        for group, row in measured_causes(listing, _key)
    ]
    return listing.table(sorted(rows, key=untimed_order), COLUMNS | _EXTRA)


def _key(cause: Cells) -> tuple[str | None, ...]:
    if cause["kind"] == BOOKKEEPING:
        return (BOOKKEEPING,)
    return cause["kind"], cause["op"], cause["cause"], cause["fix"]


def _place(folding: Folding, median: str, group: CauseGroup) -> Cells:
    """Return the group's layers, and the source line at which it costs the most."""
    members = grouped((row["root_position"], row) for row in group.members)
    folded = [folding.fold(cause["module"] or "") for cause in group.causes]
    instances = grouped(zip(folded, (cause["module"] for cause in group.causes), strict=True))
    is_timed = any(row.get(median) for row in group.members)
    weights: Counter[tuple[str | None, str | None]] = Counter()
    for path, cause in zip(folded, group.causes, strict=True):
        module = path if len(set(instances[path])) > 1 else cause["module"]
        for row in members[cause["root_position"]]:
            weights[module, cause["source"]] += row.get(median, 0) if is_timed else 1
    places = [place for place, _ in weights.most_common()]
    modules = tuple(dict.fromkeys(module for module, _ in places if module))
    return {"module": places[0][0], "source": places[0][1], "_modules": modules}


def _counts(group: CauseGroup, row: Cells, median: str) -> Cells:
    ordinary = [each for each in group.members if each["kind"] == ORDINARY]
    gaps = {gap for each in group.members for gap in each["_gaps"]}
    return {
        "_ordinary": len(ordinary),
        "_slowest": max((each.get(median) or 0 for each in ordinary), default=0),
        "_splitting": sum(bool(each["splits"]) for each in ordinary),
        # A residual connection makes a second pair of delegates at one place.
        "_gaps": min(len({first for first, _ in gaps}), len({second for _, second in gaps})),
        "_computes": row["kind"] != CUSTOM and any(map(_computes, ordinary)),
    }


def _computes(row: Cells) -> bool:
    op = row["op"] or ""
    moves = is_conversion(op) or is_copy(op) or is_recast(op) or base_name(op) in _LOOKUPS
    return not moves and all(
        "float" in (row[side] or "") for side in ("input_dtypes", "output_dtypes")
    )
