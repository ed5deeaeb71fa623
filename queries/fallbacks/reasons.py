"""Which operator each of a partitioner's rejections is about. Its log gives only a node's name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.text.numbers import counted


def reasons_of(connection: sa.Connection, model_id: int) -> dict[int, str]:
    """By the operator's id. All methods are looked at, as any may hold a node of that name."""
    query = sa.select(s.rejection).join(s.artifact).where(s.artifact.c.model_id == model_id)
    rejections = connection.execute(query.order_by(s.artifact.c.sha256, "position")).all()
    if not rejections:
        return {}
    nodes = _nodes_by_name(connection, model_id)
    table_methods = _methods_of_tables(rejections, nodes)
    reasons: dict[int, list[str]] = defaultdict(list)
    unsettled, renamed = set(), set()
    for rejection in rejections:
        methods = table_methods.get((rejection.artifact_id, rejection.table_position))
        candidates = [
            node
            for node in nodes[rejection.node_name]
            if not node.is_delegated and (not methods or node.method in methods)
        ]
        reason = rejection.reason
        if len(candidates) > 1:
            places = " or ".join(sorted(map(_place, candidates)))
            reason = f"{reason} (unsure whether in {places})"
            unsettled.add(rejection.node_name)
        for node in candidates:
            if node.stage == "final":
                renamed.add(node.method)
            else:
                reasons[node.id].append(reason)
    if unsettled:
        warn(
            f"the log does not say which method or branch it means by "
            f"{counted(len(unsettled), 'name')} that several fallbacks have: "
            f"{listed(sorted(unsettled))}"
        )
    if renamed:
        warn(
            f"no reasons are shown for {listed(sorted(renamed))}: to_executorch() renames nodes; "
            "load the ETRecord or the lowered graph"
        )
    return {key: "; ".join(dict.fromkeys(texts)) for key, texts in reasons.items()}


def _place(node: Row) -> str:
    return f"{node.method}/{node.branch}".rstrip("/")


def _nodes_by_name(connection: sa.Connection, model_id: int) -> dict[str, list[Row]]:
    o = s.operator.c
    query = (
        sa.select(o.id, o.name, o.branch, o.is_delegated)
        .add_columns(s.method.c.name.label("method"), s.stage.c.name.label("stage"))
        .select_from(s.operator.join(s.stage).join(s.method))
        .where(s.method.c.model_id == model_id, s.stage.c.is_linked)
    )
    nodes = defaultdict(list)
    for node in connection.execute(query):
        nodes[node.name].append(node)
    return nodes


def _methods_of_tables(
    rejections: Sequence[Row], nodes: dict[str, list[Row]]
) -> dict[tuple[int, int], set[str]]:
    """A table is about one method, which must have every operator that the table lists."""
    methods: dict[tuple[int, int], set[str]] = {}
    for rejection in rejections:
        holders = {node.method for node in nodes[rejection.node_name]}
        if holders and rejection.table_position is not None:
            table = (rejection.artifact_id, rejection.table_position)
            methods[table] = methods.get(table, holders) & holders
    return methods
