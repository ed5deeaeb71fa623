"""Find the graph values that each instruction reads and writes, in the order that it logs them."""

from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.records.kernels import WRAPPERS
from etdb.store import schema as s
from etdb.store.labels import HELD_KINDS
from etdb.store.rows import Row, grouped


class Boundary(NamedTuple):
    inputs: list[Row]  # Rows of `value`.
    outputs: list[Row]


class Boundaries:
    def __init__(self, connection: sa.Connection, method: MethodFacts) -> None:
        stage_id = method.stage.id if method.stage else None
        query = sa.select(s.value).where(s.value.c.stage_id == stage_id).order_by(s.value.c.id)
        self._values = {row.id: row for row in connection.execute(query)}
        self._results: dict[int, list[Row]] = defaultdict(list)
        self._readers: dict[int, set[int | None]] = defaultdict(set)
        for value in self._values.values():
            self._results[value.operator_id].append(value)
            self._readers[value.returned_id].add(None)
        self._reads: dict[int, list[Row]] = defaultdict(list)
        o = s.operator.c
        edges = sa.select(s.edge).join(s.operator, o.id == s.edge.c.operator_id)
        for edge in connection.execute(
            edges.where(o.stage_id == stage_id).order_by(*s.edge.primary_key)
        ):
            self._reads[edge.operator_id].append(self._values[edge.value_id])
            self._readers[edge.value_id].add(edge.operator_id)
        links = (
            sa.select(s.instruction.c.position, o.id, o.debug_handle, o.scope_id, o.op)
            .select_from(s.instruction.join(s.instruction_operator))
            .join(s.operator, o.id == s.instruction_operator.c.operator_id)
        )
        rows = connection.execute(links.where(o.stage_id == stage_id).order_by(o.id))
        self._operators = grouped((row.position, row) for row in rows)
        #: By instruction and debug handle, the last backend event that lists the handle.
        self._last_events: dict[int, dict[int, str]] = {}
        self._root = min((value.scope_id for value in self._values.values()), default=None)
        self._bodies = {
            row.graph_id: row.operator_id
            for row in connection.execute(
                sa.select(s.subgraph)
                .join(s.graph, s.graph.c.id == s.subgraph.c.graph_id)
                .where(s.graph.c.stage_id == stage_id, s.graph.c.kind == "delegate")
            )
        }

    def of_method(self) -> Boundary:
        """Return the method's inputs and returned values. A literal output is its own value."""
        own = [value for value in self._values.values() if value.scope_id == self._root]
        outputs = [self._values.get(v.returned_id, v) for v in own if v.kind == "output"]
        return Boundary([value for value in own if value.kind == "input"], outputs)

    def of_kernel(self, step: Step) -> list[Row]:
        """Return the results of every operator that the kernel may implement."""
        own = self._operators[step.position]
        operators = [op for op in own if op.op in WRAPPERS or "higher_order" not in op.op]
        return [value for operator in operators for value in self._results[operator.id]]

    def of_delegate(self, step: Step) -> Boundary:
        """Return a delegate's inputs and outputs, which follow the order of its nodes' handles."""
        operators = self._operators[step.position]
        if operators and (call := self._bodies.get(operators[0].scope_id)):
            return Boundary(self._reads[call], self._results[call])
        rank = {handle: index for index, handle in reversed(list(enumerate(step.handles)))}
        operators = sorted(operators, key=lambda operator: rank.get(operator.debug_handle, 0))
        inside = {operator.id for operator in operators}
        read = {v.id: v for operator in operators for v in self._reads[operator.id]}
        written = [value for operator in operators for value in self._results[operator.id]]
        return Boundary(
            [v for v in read.values() if v.operator_id not in inside and v.kind not in HELD_KINDS],
            [value for value in written if self._readers[value.id] - inside],
        )

    def of_backend_event(self, step: Step, event: str) -> list[Row]:
        """Return the results of the last operator that the delegate map lists for the event.

        A backend can make several steps of one operator, as Core ML does when it casts the input.
        They share its handle, and only the last of them in the map gives its result.
        """
        handles = step.event_handles.get(event, set())
        own = [op for op in self._operators[step.position] if op.debug_handle in handles]
        if not own:
            return []
        if step.position not in self._last_events:
            self._last_events[step.position] = {
                handle: name for name, listed in step.event_handles.items() for handle in listed
            }
        is_last = self._last_events[step.position][own[-1].debug_handle] == event
        return self._results[own[-1].id] if is_last else []
