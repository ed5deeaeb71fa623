"""Count the operators at each stage of an export, as its printed graph would show them."""

from __future__ import annotations

from collections import Counter

import sqlalchemy as sa

from etdb.options import DELEGATE_CALL
from etdb.queries.delegation.placement import placements_of
from etdb.store import schema as s
from etdb.store.rows import Row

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
    if not linked.is_linked or all(op.is_delegated is None for op in placement.operators):
        return None
    by_op = placement.counts_by(lambda op, is_getitem: "" if is_getitem else op.op)
    counts = {op: found.non_delegated for op, found in by_op.items() if op}
    counts[CALL] = placement.subgraphs
    return {op: count for op, count in counts.items() if count != 0}
