"""How many of each operator there are at each stage of the export."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.options import stage_order
from etdb.queries.choice import stages_of
from etdb.queries.delegation.placement import total
from etdb.queries.graph.census import census, lowered_census
from etdb.store.rows import Row
from etdb.values.frames import frame

Counts = Mapping[str, int | None]


def stage_counts(connection: sa.Connection, model: Row, method: str | None) -> pd.DataFrame:
    """Tabulate operator counts by method and stage, with totals. A missing stage is empty."""
    methods: dict[str, dict[str, Counts]] = defaultdict(dict)
    for stage in stages_of(connection, model, method):
        counts = methods[stage.method_name]
        # A stored lowered stage comes later, and so replaces the one that is derived.
        counts[stage.name] = census(connection, stage)
        is_edge = stage.is_linked and stage.name.startswith("edge")
        if is_edge and (lowered := lowered_census(connection, stage)) is not None:
            counts["lowered"] = lowered
    stages = sorted({name for counts in methods.values() for name in counts}, key=stage_order)
    rows: list[tuple[Any, ...]] = []
    for name, counts in methods.items():
        columns = [counts.get(stage) for stage in stages]
        for op in sorted({op for column in counts.values() for op in column}):
            rows.append((name, op, *(None if c is None else c.get(op, 0) for c in columns)))
        rows.append((name, "Total", *(None if c is None else total(c.values()) for c in columns)))
    # The user names stages, and may have taken one of the two headings.
    headings = [f"{stage} (stage)" if stage in ("Method", "op") else stage for stage in stages]
    return frame(rows, {"Method": str, "op": str} | dict.fromkeys(headings, int))
