"""List the operators that stayed on the CPU, or their causes."""

from collections.abc import Iterator

import pandas as pd
import sqlalchemy as sa

from etdb.options import require_choice
from etdb.output.cells import Cells
from etdb.queries.fallbacks import FALLBACKS_BY
from etdb.queries.fallbacks.causes import causes_table
from etdb.queries.fallbacks.folding import merged, repeats_among
from etdb.queries.fallbacks.listing import FallbackListing, MethodFallbacks
from etdb.queries.folding import asked_folding
from etdb.store.folding import Folding
from etdb.store.sharing import sharing
from etdb.timing.selection import Iterations

_COLUMNS: dict[str, type] = {
    "op": str,
    "module": str,
    "source": str,
    "p50_ms": float,
    "share_pct": float,
    "reason": str,
    "p50_cycles": float,
    "operator": str,
    "method": str,
    "input_shapes": str,
    "input_dtypes": str,
    "output_shapes": str,
    "output_dtypes": str,
    "splits": str,
    "time_note": str,
    "typical_share_pct": float,
    "resolution_ms": float,
    "resolution_cycles": float,
    "kind": str,
    "inferred_reason": str,
    "reason_basis": str,
    "root": str,
}


@sharing()
def fallbacks(
    connection: sa.Connection,
    name: str | None,
    method: str | None,
    warmup: int,
    iterations: Iterations = None,
    *,
    by: str = "operator",
    phase: str | None = None,
    fold: bool = False,
) -> pd.DataFrame:
    require_choice("by", by, FALLBACKS_BY)
    order = "the most fallbacks come first" if by == "cause" else "they are in graph order"
    listing = FallbackListing(connection, name, method, warmup, iterations, phase, order)
    folding = asked_folding(connection, listing.model_id) if fold else None
    if by == "cause":
        return causes_table(listing, folding)
    rows = [row for part in listing.parts for row in _rows(listing, part, folding)]
    return listing.table(rows, _COLUMNS | ({"operators": int, "instances": int} if fold else {}))


def _rows(
    listing: FallbackListing, part: MethodFallbacks, folding: Folding | None
) -> Iterator[Cells]:
    names = {row["position"]: row["operator"] for row in part.rows}
    rows = [row | {"root": names.get(row["root_position"])} for row in part.rows]
    if folding is None:
        yield from rows
        return
    groups = repeats_among(rows, folding)
    for own, times in zip(groups, listing.times_of(part, groups), strict=True):
        yield merged(own, folding) | times
