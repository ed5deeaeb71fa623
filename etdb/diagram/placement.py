"""Say where each node runs, in which delegate call, and why a fallback stayed on the CPU."""

from collections.abc import Mapping
from functools import cache

import sqlalchemy as sa

from etdb.diagram.nodes import UNKNOWN, DelegateCall, Diagram, DiagramNode, Measure
from etdb.queries.delegation.placement import Placement
from etdb.queries.fallbacks.causes import read_causes
from etdb.queries.fallbacks.reasons import why_no_reason
from etdb.queries.outline.elements import CPU
from etdb.store.rows import quick_rows
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.values.operator_kinds import ORDINARY

_COLUMNS = (
    *("model_id", "operator_id", "position", "root_position", "kind"),
    *("reason", "inferred_reason", "reason_basis"),
)


def place_operators(
    connection: sa.Connection,
    diagram: Diagram,
    method: Placement,
    operators: Mapping[int, DiagramNode],
) -> None:
    """Place the operators of a linked stage, which are given by id."""
    calls = _add_calls(diagram, method)
    for row in method.operators:
        node = operators[row.operator_id]
        node.backends[row.backend or UNKNOWN] = 1
        if row.delegate_id in calls:
            node.partitions = [calls[row.delegate_id]]
            call = diagram.partitions[calls[row.delegate_id]]
            call.operators = (call.operators or 0) + 1
    _explain(connection, method, operators, "operator_id")
    if unplaced := sum(row.is_delegated is None for row in method.operators):
        remedy = "" if method.has_program else "; load the .pte"
        why = f"the files do not say where {counted(unplaced, 'operator')} run{remedy}"
        if unplaced == len(method.operators):
            diagram.measures["backend"] = Measure("Backend", why)
        else:
            diagram.notes.append(why)


def place_instructions(
    connection: sa.Connection,
    diagram: Diagram,
    method: Placement,
    instructions: Mapping[int, DiagramNode],
) -> None:
    """Place a program's instructions, which are given by position."""
    calls = _add_calls(diagram, method)
    delegates = {delegate.instruction: delegate for delegate in method.delegates}
    for position, node in instructions.items():
        delegate = delegates.get(position)
        node.backends[delegate.backend if delegate else CPU] = 1
        if delegate:
            node.partitions = [calls[delegate.id]]
            node.label = diagram.partitions[calls[delegate.id]].label
    _explain(connection, method, instructions, "position")


def add_up(root: DiagramNode) -> None:
    """Give each group the counts of the operators in it."""
    for node in reversed(list(root.walk())):
        if node.children:
            for child in node.children:
                _add_counts(node.backends, child.backends)
                _add_counts(node.precisions, child.precisions)
                node.fallbacks += child.fallbacks
            node.partitions = sorted({p for each in node.children for p in each.partitions})


def _add_counts(totals: dict[str, int], counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        totals[name] = totals.get(name, 0) + count


def _add_calls(diagram: Diagram, method: Placement) -> dict[int, int]:
    """List the delegate calls, and return the place of each in the list, by its delegate's id."""
    diagram.partitions = [
        DelegateCall(f"{row.backend} #{row.position}", row.backend, row.instruction)
        for row in method.delegates
    ]
    return {row.id: place for place, row in enumerate(method.delegates)}


def _explain(
    connection: sa.Connection, method: Placement, nodes: Mapping[int, DiagramNode], key: str
) -> None:
    fallback = view("fallback")
    query = sa.select(*fallback.c[_COLUMNS]).where(fallback.c.method_id == method.id)
    rows = quick_rows(connection, query)
    of_model = shared(read_causes, connection, rows[0].model_id) if rows else []
    causes = {row.root_position: row for row in of_model if row.method_id == method.id}
    why_none = cache(
        lambda model_id: why_no_reason(connection, model_id, method.name, method.kernel_library)
    )
    for row in rows:
        if (node := nodes.get(getattr(row, key))) is None:
            continue
        if row.kind != ORDINARY:
            node.role = row.kind
            continue
        root = causes[row.root_position]
        node.fallbacks, node.fix = 1, root.fix
        node.reason = row.reason or row.inferred_reason or root.reason
        if node.reason is None:
            node.reason = f"not known: {why_none(row.model_id).summary}"
        elif row.reason_basis == "unsure":
            node.reason += " (the log may mean another operator)"
        if row.root_position not in (None, row.position) and root.operator:
            node.root_cause = root.operator
