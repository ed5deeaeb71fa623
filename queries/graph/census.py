"""Count the operators at each stage of an export, as its printed graph would show them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.queries.choice import stages_of
from etdb.queries.delegation.placement import placements_of, total
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.values.frames import frame
from etdb.values.stages import DELEGATE_CALL, stage_order

#: What a delegate call is counted as.
CALL = DELEGATE_CALL.rpartition(".")[2]


def census(connection: sa.Connection, stage: Row) -> Counter[str]:
    """Count a stage's operators by `op`. Branches count; a delegate counts as one call."""
    hidden: set[int] = set()
    graphs = sa.select(s.graph.c.id, s.graph.c.parent_id, s.graph.c.kind)
    for graph in connection.execute(graphs.where(s.graph.c.stage_id == stage.id).order_by("id")):
        if graph.kind == "delegate" or graph.parent_id in hidden:
            hidden.add(graph.id)
    o = s.operator.c
    query = sa.select(o.scope_id, o.op, sa.func.count()).where(o.stage_id == stage.id)
    counts: Counter[str] = Counter()
    for scope_id, op, count in connection.execute(query.group_by(o.scope_id, o.op)):
        if scope_id not in hidden:
            counts[CALL if op == DELEGATE_CALL else op] += count
    return counts


def lowered_census(connection: sa.Connection, linked: Row) -> dict[str, int | None] | None:
    """Count a linked stage's operators after lowering, or return None if that is unknown."""
    method = connection.execute(sa.select(s.method).where(s.method.c.id == linked.method_id)).one()
    [placement] = placements_of(connection, method.model_id, method.name)
    if all(op.is_delegated is None for op in placement.operators):
        return None
    counts = placement.on_cpu_by(lambda op: op.op) | {CALL: placement.subgraphs}
    return {op: count for op, count in counts.items() if count != 0}


def stage_counts(connection: sa.Connection, model: Row, method: str | None) -> pd.DataFrame:
    """Tabulate operator counts by method and stage, with totals. A missing stage is empty."""
    methods: dict[str, dict[str, Mapping[str, int | None]]] = defaultdict(dict)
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
