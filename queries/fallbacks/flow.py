"""Trace what a method's fallbacks read and write, and which delegates they separate."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

import sqlalchemy as sa

from etdb.queries.delegation.placement import Placement
from etdb.store import schema as s
from etdb.store.rows import Row, driver_rows, grouped
from etdb.store.views import view
from etdb.values.stages import DELEGATE_CALL

#: The positions of two delegates, from the first of which data flows to the second.
Gap = tuple[int, int]
#: Each as its position and its backend.
_Delegates = frozenset[tuple[int, str]]
#: A value's shape and dtype, as stored.
ValueType = tuple[str | None, str | None]


def describe_gaps(gaps: Iterable[Gap]) -> str | None:
    return ", ".join(f"{first}->{second}" for first, second in gaps) or None


@dataclass
class FallbackFlow:
    """A method's dataflow. Nodes are operators' ids or, with no graph, instructions' positions."""

    on_cpu: list[int] = field(default_factory=list)  # In topological order.
    delegates: dict[int, Row] = field(default_factory=dict)
    producers: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    inputs: dict[int, list[ValueType]] = field(default_factory=lambda: defaultdict(list))
    outputs: dict[int, list[ValueType]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def readers(self) -> dict[int, list[int]]:
        return grouped((each, node) for node, own in self.producers.items() for each in own)

    @cached_property
    def gaps(self) -> dict[int, tuple[Gap, ...]]:
        """For each fallback, the pairs of one backend's delegates that it lies between."""
        before = self._nearest_delegates(self.on_cpu, self.producers)
        after = self._nearest_delegates(self.on_cpu[::-1], self.readers)
        between = cache(_gaps_between)
        return {node: between(before[node], after[node]) for node in self.on_cpu}

    @cached_property
    def _own_delegates(self) -> dict[int, _Delegates]:
        alone = cache(lambda position, backend: frozenset([(position, backend)]))
        return {node: alone(own.position, own.backend) for node, own in self.delegates.items()}

    def _nearest_delegates(
        self, order: list[int], neighbours: dict[int, list[int]]
    ) -> dict[int, _Delegates]:
        found = dict(self._own_delegates)
        for node in order:
            nearest = [found[other] for other in neighbours.get(node, ()) if other in found]
            found[node] = nearest[0] if len(nearest) == 1 else frozenset().union(*nearest)
        return found


def _gaps_between(before: _Delegates, after: _Delegates) -> tuple[Gap, ...]:
    return tuple(
        (first, second)
        for first, backend in sorted(before)
        for second, other in sorted(after)
        if backend == other and first < second
    )


def graph_flow(connection: sa.Connection, method: Placement, on_cpu: list[int]) -> FallbackFlow:
    """Trace the operators with the ids `on_cpu`, which are in graph order."""
    flow, o = FallbackFlow(on_cpu), s.operator.c
    if not on_cpu:
        return flow
    stage_id = connection.scalar(sa.select(o.stage_id).where(o.id == on_cpu[0]))
    delegates = {delegate.id: delegate for delegate in method.delegates}
    placed = view("operator_placement").c
    inside = sa.select(o.id, o.scope_id, o.delegate_id).where(o.delegate_id.is_not(None))
    inside = inside.where(placed.operator_id == o.id, placed.method_id == method.id).order_by(o.id)
    # In a lowered graph, what fallbacks read and feed is the call around those operators.
    bodies = {}
    for operator_id, scope_id, delegate_id in driver_rows(connection, inside):
        flow.delegates[operator_id] = bodies[scope_id] = delegates[delegate_id]
    calls = (
        sa.select(s.subgraph.c.operator_id, s.subgraph.c.graph_id)
        .join(s.operator)
        .where(s.operator.c.stage_id == stage_id, s.operator.c.op == DELEGATE_CALL)
    )
    for call, body in connection.execute(calls):
        if body in bodies:
            flow.delegates[call] = bodies[body]

    v = s.value.c
    values = sa.select(v.operator_id, v.shape, v.dtype).where(v.stage_id == stage_id)
    reads = values.add_columns(s.edge.c.operator_id.label("reader")).join(s.edge)
    reads = reads.order_by(s.edge.c.operator_id, s.edge.c.position)
    for producer, shape, dtype, reader in driver_rows(connection, reads):
        if reader not in flow.delegates:
            flow.inputs[reader].append((shape, dtype))
        if producer is not None:
            flow.producers[reader].append(producer)
    results = values.join(s.operator, s.operator.c.id == v.operator_id)
    results = results.where(v.kind == "result", ~s.operator.c.is_delegated).order_by(v.position)
    for producer, shape, dtype in driver_rows(connection, results):
        flow.outputs[producer].append((shape, dtype))
    return flow


def program_flow(connection: sa.Connection, method: Placement) -> FallbackFlow:
    i, use, tensor = s.instruction.c, s.instruction_tensor.c, s.program_tensor.c
    kernels = sa.select(i.position).where(i.method_id == method.id, i.kind == "kernel")
    flow = FallbackFlow(
        list(connection.scalars(kernels.order_by(i.position))),
        {delegate.instruction: delegate for delegate in method.delegates},
    )
    uses = (
        sa.select(i.position, use.is_written, tensor.id, tensor.shape, tensor.dtype)
        .select_from(s.instruction.join(s.instruction_tensor).join(s.program_tensor))
        .where(i.method_id == method.id)
        .order_by(i.position, use.position)
    )
    writers: dict[int, int] = {}
    for row in connection.execute(uses):
        if row.is_written:
            flow.outputs[row.position].append((row.shape, row.dtype))
            writers[row.id] = row.position
        else:
            flow.inputs[row.position].append((row.shape, row.dtype))
            if row.id in writers:
                flow.producers[row.position].append(writers[row.id])
    return flow
