"""Match a partitioner's rejections to operators. Its log gives only each node's name."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.writer import Writer

# Every load runs these, and text takes far less time to compile than Core does.
_RESET = """
DELETE FROM rejected_operator WHERE operator_id IN (
    SELECT operator.id FROM method
    JOIN stage ON stage.method_id = method.id JOIN operator ON operator.stage_id = stage.id
    WHERE method.model_id = :model
)"""
_REJECTIONS = """
SELECT rejection.* FROM artifact JOIN rejection ON rejection.artifact_id = artifact.id
WHERE artifact.model_id = :model ORDER BY artifact.sha256, rejection.position
"""


def derive_reasons(writer: Writer, model_id: int) -> None:
    """Write `rejected_operator`. Any method may hold a node of the name, so all are searched."""
    connection = writer.connection
    connection.execute(sa.text(_RESET), {"model": model_id})
    rejections = connection.execute(sa.text(_REJECTIONS), {"model": model_id}).all()
    if not rejections:
        return
    nodes = _nodes_by_name(connection, model_id)
    table_methods = _methods_of_tables(rejections, nodes)
    reasons: dict[Row, list[str]] = defaultdict(list)
    unsure = set()
    for rejection in rejections:
        methods = table_methods.get((rejection.artifact_id, rejection.table_position))
        candidates = [
            node
            for node in nodes[rejection.node_name]
            if not node.is_delegated and (not methods or node.method in methods)
        ]
        reason = rejection.reason
        if len(candidates) > 1:
            graphs = sorted(f"{node.method}/{node.branch}".rstrip("/") for node in candidates)
            reason = f"{reason} (unsure whether in {' or '.join(graphs)})"
            unsure.update(candidates)
        for node in candidates:
            reasons[node].append(reason)
    for node, texts in reasons.items():
        writer.add_keyed(
            s.rejected_operator,
            operator_id=node.id,
            reason=None if node.stage == "final" else "; ".join(dict.fromkeys(texts)),
            is_certain=node not in unsure,
        )


def _nodes_by_name(connection: sa.Connection, model_id: int) -> dict[str, list[Row]]:
    o = s.operator.c
    query = (
        sa.select(o.id, o.name, o.branch, o.is_delegated)
        .add_columns(s.method.c.name.label("method"), s.stage.c.name.label("stage"))
        .select_from(s.operator.join(s.stage).join(s.method))
        .where(s.method.c.model_id == model_id, s.stage.c.is_linked)
    )
    return grouped((node.name, node) for node in connection.execute(query))


def _methods_of_tables(
    rejections: Sequence[Row], nodes: dict[str, list[Row]]
) -> dict[tuple[int, int], set[str]]:
    """Return the methods that each table of a log may describe: those with all of its nodes."""
    methods: dict[tuple[int, int], set[str]] = {}
    for rejection in rejections:
        containing = {node.method for node in nodes[rejection.node_name]}
        if containing and rejection.table_position is not None:
            table = (rejection.artifact_id, rejection.table_position)
            methods[table] = methods.get(table, containing) & containing
    return methods
