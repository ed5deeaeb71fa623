"""A stored stage's operators and values, joined across the edges of branches and delegates."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.records.kernels import LAYOUT_FAMILIES, op_family
from etdb.store.labels import HELD_KINDS
from etdb.store.rows import grouped, quick_rows
from etdb.values.literals import parse_shape
from etdb.values.stages import DELEGATE_CALL

_OPERATORS = """
SELECT operator.id, name, op, module, graph_id, scope_id, is_delegated, delegate_id, debug_handle,
    source_id, CASE WHEN op LIKE '%quantize%' THEN arguments END
FROM operator LEFT JOIN operator_text ON operator_text.id = text_id
WHERE stage_id = :id ORDER BY operator.id
"""
_VALUES = """
SELECT value.id, value.name, value.kind, value.dtype, value.shape, qualified_name, min_value,
    max_value, scope_id, value.operator_id, returned_id
FROM value LEFT JOIN tensor ON tensor.value_id = value.id
WHERE stage_id = :id ORDER BY value.id
"""
_EDGES = """
SELECT operator_id, argument, value_id FROM operator JOIN edge ON operator_id = operator.id
WHERE stage_id = :id ORDER BY operator_id, edge.position
"""
_CALLS = """
SELECT operator_id, subgraph.graph_id FROM operator JOIN subgraph ON operator_id = operator.id
WHERE stage_id = :id
"""
_GRAPHS = "SELECT id, parent_id, kind, module, class_name FROM graph WHERE stage_id = :id"
#: Until the edge stage, a weight of torchao's is one parameter that holds integers and scales.
_KEEPS_ELEMENTS = LAYOUT_FAMILIES | {"access_subclass_inner_tensor"}


class StageValue(Struct, eq=False):
    id: int
    name: str
    kind: str
    dtype: str | None
    shape_text: str | None
    qualified_name: str | None
    low: float | None  # The least and the greatest element, if it is stored.
    high: float | None
    scope_id: int
    producer: StageNode | None = None
    readers: list[StageNode] = field(default_factory=list)
    is_written: bool = False  # A buffer that the method updates.

    @property
    def shape(self) -> tuple[int | str, ...]:
        return parse_shape(self.shape_text) or ()

    @property
    def element_count(self) -> int | None:
        sizes = [size for size in self.shape if isinstance(size, int)]
        return math.prod(sizes) if len(sizes) == len(self.shape) else None

    @property
    def is_float(self) -> bool:
        return self.shape_text is not None and "float" in (self.dtype or "")

    @property
    def is_constant(self) -> bool:
        return self.kind in HELD_KINDS and not self.is_written

    def source(self) -> StageValue:
        """Return the value that this is a rearranged or cast copy of, or else itself."""
        value = self
        while value.producer and value.producer.is_layout:
            value = value.producer.inputs[0][1]
        return value

    def uses(self, passes: Callable[[StageNode], bool]) -> Iterator[tuple[StageNode, StageValue]]:
        """Yield each reader with what it reads, going on through the operators that it `passes`."""
        pending = [(reader, self) for reader in reversed(self.readers)]
        while pending:
            reader, value = pending.pop()
            if passes(reader) and reader.inputs[0][1] is value and reader.results:
                result = reader.results[0]
                pending += ((later, result) for later in reversed(result.readers))
            else:
                yield reader, value


class StageNode(Struct, eq=False):
    id: int
    name: str
    op: str
    module: str
    graph_id: int
    scope_id: int
    is_delegated: bool | None
    delegate_id: int | None
    debug_handle: int | None
    source_id: int | None
    arguments_text: str | None  # Read only for operators that have to do with quantization.
    inputs: list[tuple[str, StageValue]] = field(
        default_factory=list
    )  # With their arguments' names.
    results: list[StageValue] = field(default_factory=list)
    is_layout: bool = False  # It only rearranges or casts its first input.

    @property
    def family(self) -> str:
        return op_family(self.op)

    def arguments(self) -> dict[str, Any]:
        return dict(json.loads(self.arguments_text or "{}"))

    def input(self, *arguments: str) -> StageValue | None:
        """Return the value that is passed as one of these arguments."""
        return next((value for name, value in self.inputs if name in arguments), None)


class StageFlow:
    """An operator inside a branch or a delegate reads the values that were passed in."""

    def __init__(self, connection: sa.Connection, stage_id: int) -> None:
        def rows(query: str) -> Any:
            return connection.execute(sa.text(query), {"id": stage_id}).all()

        graphs = quick_rows(connection, sa.text(_GRAPHS).bindparams(id=stage_id))
        self.graphs = {graph.id: graph for graph in graphs}
        self.nodes = {row[0]: StageNode(*row) for row in rows(_OPERATORS)}
        self.values: dict[int, StageValue] = {}
        self._inputs: dict[int, list[StageValue]] = {}  # Both by scope.
        self._returned: dict[int, list[int | None]] = {}
        written = set()
        for *columns, operator_id, returned_id in rows(_VALUES):
            value = self.values[columns[0]] = StageValue(*columns)
            if operator_id is not None:
                value.producer = self.nodes[operator_id]
                value.producer.results.append(value)
            elif value.kind == "input":
                self._inputs.setdefault(value.scope_id, []).append(value)
            elif value.kind == "output":
                self._returned.setdefault(value.scope_id, []).append(returned_id)
                written.add(value.qualified_name)
        for value in self.values.values():
            value.is_written = value.kind == "buffer" and value.qualified_name in written
        self._connect(rows(_EDGES), grouped(map(tuple, rows(_CALLS))))

    def _connect(self, edges: Any, calls: dict[int, list[int]]) -> None:
        """Fill in inputs and readers. Callers come before their graphs' nodes, and after inputs."""
        by_node = {id_: list(own) for id_, own in groupby(edges, itemgetter(0))}
        same: dict[int, int] = {}  # For a value that only passes another on, that other.
        for node in self.nodes.values():
            graph_ids = calls.get(node.id, ())
            for _, argument, value_id in by_node.get(node.id, ()):
                while value_id in same:
                    value_id = same[value_id]
                value = self.values[value_id]
                node.inputs.append((argument, value))
                if not graph_ids and not (value.readers and value.readers[-1] is node):
                    value.readers.append(node)
            for graph_id in graph_ids:
                same.update(self._passed(node, graph_id))
            if node.inputs:
                node.is_layout = op_family(node.op) in _KEEPS_ELEMENTS
                if _writes_in_place(node.op):
                    node.inputs[0][1].source().is_written = True

    def _passed(self, call: StageNode, graph_id: int) -> Iterator[tuple[int, int]]:
        """Pair a graph's inputs with its caller's last operands, and a delegate's results too."""
        inputs = [value for value in self._inputs.get(graph_id, ()) if value.shape_text]
        operands = [value for _, value in call.inputs if value.shape_text]
        for inner, outer in zip(reversed(inputs), reversed(operands), strict=False):
            if (inner.dtype, inner.shape_text) == (outer.dtype, outer.shape_text):
                yield inner.id, outer.id
        returned = self._returned.get(graph_id, [])
        if call.op == DELEGATE_CALL and len(returned) == len(call.results):
            yield from ((v.id, id_) for v, id_ in zip(call.results, returned, strict=True) if id_)

    def around(self, graph_id: int) -> list[int]:
        """Return a graph and those that hold it, outermost first."""
        path = [graph_id]
        while (parent_id := self.graphs[path[-1]].parent_id) is not None:
            path.append(parent_id)
        return path[::-1]


@cache
def _writes_in_place(op: str) -> bool:
    base = op.partition(".")[2].partition(".")[0]
    return base.endswith("_") and not base.endswith("__") and base != "detach_"
