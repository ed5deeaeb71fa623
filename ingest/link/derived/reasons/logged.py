"""Tie the rejections in partitioners' logs to operators, as far as the evidence goes.

A log gives a node's name, or only its operator and perhaps its tensors. It never names a method.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.link.derived.reasons.nodes import LinkedGraph, is_fallback
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.writer import Writer


class _Tie(NamedTuple):
    operator: Row
    reason: str | None  # None if the node of that name may be another.
    is_certain: bool = True


def write_logged_reasons(writer: Writer, model_id: int) -> None:
    """Write `rejected_operator`."""
    connection = writer.connection
    stages = sa.select(s.stage.c.id).join(s.method).where(s.method.c.model_id == model_id)
    linked = stages.where(s.stage.c.is_linked).order_by(s.method.c.name)
    graphs = [LinkedGraph(connection, stage_id) for stage_id in connection.scalars(linked).all()]
    named = _rejections(connection, s.rejection, model_id)
    ties = list(_by_name(named, graphs))
    ties += _by_ancestor(named, graphs, {tie.operator for tie in ties})
    unnamed = _rejections(connection, s.unnamed_rejection, model_id)
    by_source = grouped(((each.artifact_id, each.rejecting_backend), each) for each in unnamed)
    for (_, backend), own in by_source.items():
        for messages, operators in _described_by(own, backend, graphs):
            ties += _by_description(messages, operators, graphs)
    for operator, found in grouped((tie.operator, tie) for tie in ties).items():
        reasons = dict.fromkeys(tie.reason for tie in found if tie.reason)
        writer.add_keyed(
            s.rejected_operator,
            operator_id=operator.id,
            reason="; ".join(reasons) or None,
            is_certain=all(tie.is_certain for tie in found),
        )


def _rejections(connection: sa.Connection, table: sa.Table, model_id: int) -> list[Row]:
    query = sa.select(table).join(s.artifact).where(s.artifact.c.model_id == model_id)
    return quick_rows(connection, query.order_by(s.artifact.c.sha256, table.c.position))


def _by_name(rejections: Sequence[Row], graphs: Sequence[LinkedGraph]) -> Iterator[_Tie]:
    """Match names. Any method may hold a node of the name, so all are searched."""
    nodes = grouped((op.name, op) for graph in graphs for op in graph.operators)
    table_methods = _methods_of_tables(rejections, nodes)
    for rejection in rejections:
        methods = table_methods.get((rejection.artifact_id, rejection.table_position))
        candidates = [
            node
            for node in nodes[rejection.node_name]
            if not node.is_delegated and (not methods or node.method in methods)
        ]
        reason = rejection.reason
        if len(candidates) > 1:
            places = sorted(f"{node.method}/{node.branch}".rstrip("/") for node in candidates)
            reason = f"{reason} (unsure whether in {' or '.join(places)})"
        for node in candidates:
            yield _Tie(node, None if node.stage == "final" else reason, len(candidates) == 1)


def _by_ancestor(
    rejections: Sequence[Row], graphs: Sequence[LinkedGraph], explained: set[Row]
) -> Iterator[_Tie]:
    """Give the reason for a node that was refused, and so decomposed, to its parts on the CPU."""
    reasons = grouped((each.node_name, each.reason) for each in rejections)
    parts = grouped(
        (whole, op)
        for graph in graphs
        for op in graph.operators
        if reasons and is_fallback(op) and op not in explained and op.stage != "final"
        if (whole := graph.decomposed_from(op))
    )
    for whole, ops in parts.items():
        is_certain = len({(op.method, op.branch) for op in ops}) == 1
        whose = f"{'said' if is_certain else 'unsure whether said'} of the {whole.op}"
        for reason in reasons.get(whole.name, ()):
            words = f"{reason} ({whose} that it was made from)"
            yield from (_Tie(op, words, is_certain) for op in ops)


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


def _described_by(
    messages: Sequence[Row], backend: str, graphs: Sequence[LinkedGraph]
) -> Iterator[tuple[list[Row], list[Row]]]:
    """Yield each group of like messages, with the operators outside the backend that fit it."""
    # Each method may have had its own partitioner.
    graphs = [graph for graph in graphs if backend in graph.backends] or graphs
    by_op = grouped((each.rejected_op.lower(), each) for each in messages)
    by_base = grouped((name.rpartition(".")[0], m) for name, own in by_op.items() for m in own)
    with_tensors = {each.rejected_op.lower() for each in messages if each.rejected_tensors}
    groups: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for graph in graphs:
        for op in graph.operators:
            if op.backend == backend:
                continue
            name = op.op.lower()
            if op.stage == "final":  # It calls an out variant, which has other arguments too.
                groups[name.rpartition(".")[0], None].append(op)
            elif name in by_op or (name := name.partition(".")[2]) in by_op:
                has_tensors = name in with_tensors
                groups[name, graph.describe(op) if has_tensors else None].append(op)
    for (name, tensors), operators in groups.items():
        own = by_op.get(name) or by_base[name]
        if own := [m for m in own if tensors is None or m.rejected_tensors in (tensors, None)]:
            yield own, operators


def _by_description(
    messages: Sequence[Row], operators: Sequence[Row], graphs: Sequence[LinkedGraph]
) -> Iterator[_Tie]:
    """Share out messages among the operators that they describe equally well."""
    reasons = list(dict.fromkeys(each.reason for each in messages))
    on_cpu = sum(op.is_delegated is not None and not op.is_delegated for op in operators)
    is_each_rejected = len(messages) >= on_cpu or any(m.covers_type for m in messages)
    if len(reasons) == 1 and is_each_rejected:
        ties = [_Tie(op, reasons[0]) for op in operators]
    elif len(messages) == len(operators) and _keep_their_order(operators, graphs):
        # A partitioner judges a graph's nodes from the last to the first.
        ties = [_Tie(op, m.reason) for op, m in zip(operators, messages[::-1], strict=True)]
    else:
        doubt = "unsure which: the log gives each for such an operator"
        if not is_each_rejected:
            doubt = f"unsure: the log rejects {len(messages):,} of {on_cpu:,} such operators"
        ties = [_Tie(op, f"{' or '.join(reasons)} ({doubt})", False) for op in operators]
    yield from (tie for tie in ties if not tie.operator.is_delegated)


def _keep_their_order(operators: Sequence[Row], graphs: Sequence[LinkedGraph]) -> bool:
    """Return whether these are in one graph, and in the order in which its partitioner saw them."""
    if len({(op.stage_id, op.branch) for op in operators}) > 1:
        return False
    # Each partitioner's lowering sorts the graph again.
    is_sorted_again = any(len(graph.backends) > 1 for graph in graphs)
    return operators[0].stage not in ("lowered", "final") and not is_sorted_again
