"""Read a stored stage back as a graph that can be evaluated."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa

from etdb.ingest.records.graph import Graph, GraphNode, GraphOutput, Value
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows

_NO_GRAD = "higher_order.wrap_with_set_grad_enabled"


@dataclass
class StoredGraph:
    """A graph whose values are named by their ids, since names repeat across branches."""

    graph: Graph
    values: dict[int, Row]
    operators: dict[int, Row]  # With their arguments, and their source's file, line and code.
    reads: dict[int, list[int]] = field(default_factory=dict)  # By operator, the values' ids.
    bodies: dict[int, list[int]] = field(default_factory=dict)  # By operator, its nested graphs.

    def top_level(self, *kinds: str) -> list[Row]:
        return [value for value in self._top_level if value.kind in kinds]

    def returned(self, scope_id: int | None = None) -> list[int]:
        """Return the ids of the values that a nested graph, or else the top one, returns."""
        scope_id = scope_id or min(self._outputs, default=0)
        return [row.returned_id for row in self._outputs[scope_id] if row.returned_id is not None]

    def zero_point(self, value_id: int) -> int:
        """Return the zero point of a value that was quantized with a fixed one, or else 0."""
        return self._zero_points.get(value_id, 0)

    @cached_property
    def _zero_points(self) -> dict[int, int]:
        quantizers = (op for op in self.operators.values() if ".quantize_per_tensor" in op.op)
        zeros = ((op.id, json.loads(op.arguments).get("zero_point")) for op in quantizers)
        fixed = ((id_, zero) for id_, zero in zeros if isinstance(zero, int))
        return {value.id: zero for id_, zero in fixed for value in self.results[id_]}

    def is_unread(self, value_id: int) -> bool:
        return value_id not in self._read

    def __post_init__(self) -> None:
        self._read = {id_ for ids in self.reads.values() for id_ in ids}
        self._read |= {value.returned_id for value in self.values.values()}
        self._outputs = grouped((v.scope_id, v) for v in self.values.values() if v.kind == "output")
        root = min((value.scope_id for value in self.values.values()), default=None)
        self._top_level = [value for value in self.values.values() if value.scope_id == root]
        #: By operator, the values that it computes.
        self.results = grouped((value.operator_id, value) for value in self.values.values())


def select_operators(stage_id: int) -> sa.Select[Any]:
    """Select the rows of `StoredGraph.operators`, in order."""
    o = s.operator.c
    text = s.operator_text.c["arguments", "torch_fn", "ancestors"]
    query = sa.select(s.operator, *text, *s.source.c["file", "line", "code", "function_name"])
    query = query.select_from(s.operator.join(s.operator_text).outerjoin(s.source))
    return query.where(o.stage_id == stage_id).order_by(o.id)


def read_graph(connection: sa.Connection, stage_id: int) -> StoredGraph:
    scopes = sa.select(s.graph).where(s.graph.c.stage_id == stage_id, s.graph.c.kind != "module")
    graphs = {
        row.id: Graph(row.name, backend=row.backend)
        for row in connection.execute(scopes.order_by(s.graph.c.id))
    }
    o = s.operator.c
    operators = {row.id: row for row in quick_rows(connection, select_operators(stage_id))}
    query = sa.select(s.value).where(s.value.c.stage_id == stage_id).order_by(s.value.c.id)
    values = {row.id: row for row in quick_rows(connection, query)}
    ids: dict[int, dict[str, str]] = {scope_id: {} for scope_id in graphs}  # By scope and name.
    for row in values.values():
        if row.kind != "output":
            ids[row.scope_id][row.name] = str(row.id)

    nodes: dict[int, GraphNode] = {}
    reads: dict[int, list[int]] = {}
    for row in operators.values():
        nodes[row.id] = node = GraphNode(str(row.id), row.op, json.loads(row.arguments))
        _rename_inputs(node, ids[row.scope_id])
        reads[row.id] = _read_ids(node)
        graphs[row.scope_id].nodes.append(node)
    for row in values.values():
        graph = graphs[row.scope_id]
        if row.kind == "output":
            graph.outputs.append(GraphOutput(str(row.returned_id), row.literal))
        elif row.operator_id is not None:
            nodes[row.operator_id].results.append(str(row.id))
        else:
            graph.values[str(row.id)] = Value(str(row.id), row.kind)
    calls = sa.select(s.subgraph).join(s.operator, o.id == s.subgraph.c.operator_id)
    bodies: dict[int, list[int]] = {}
    for call in connection.execute(calls.where(o.stage_id == stage_id).order_by("graph_id")):
        nodes[call.operator_id].subgraphs.append(graphs[call.graph_id])
        bodies.setdefault(call.operator_id, []).append(call.graph_id)
    stored = StoredGraph(next(iter(graphs.values())), values, operators, reads, bodies)
    return (
        _with_no_grad_inlined(stored) if any(n.op == _NO_GRAD for n in nodes.values()) else stored
    )


def _with_no_grad_inlined(stored: StoredGraph) -> StoredGraph:
    """Put the nodes of each `torch.no_grad()` block in its place, as lowering does.

    Inside a block, a weight would otherwise look like an input.
    """
    same: dict[str, str] = {}  # For a block's input or result, the value that it stands for.

    def inline(graph: Graph) -> None:
        nodes = []
        for node in graph.nodes:
            _rename_inputs(node, same)
            stored.reads[int(node.name)] = _read_ids(node)
            operands = [name for _, name in node.inputs]
            if node.op == _NO_GRAD and [len(b.values) for b in node.subgraphs] == [len(operands)]:
                [body] = node.subgraphs
                same.update(zip(body.values, operands, strict=True))
                inline(body)
                returned = (str(output.value) for output in body.outputs)
                same.update(zip(node.results, returned, strict=False))
                nodes += body.nodes
                stored.reads[int(node.name)] = []
                del stored.bodies[int(node.name)]
            else:
                for body in node.subgraphs:
                    inline(body)
                nodes.append(node)
        graph.nodes = nodes
        for output in graph.outputs:
            output.value = same.get(str(output.value), output.value)

    inline(stored.graph)
    values: dict[int, Any] = dict(stored.values)
    for id_, row in stored.values.items():
        if (returned := same.get(str(row.returned_id), "")).isdigit():
            values[id_] = SimpleNamespace(**{**row._asdict(), "returned_id": int(returned)})
    return replace(stored, values=values)


def _rename_inputs(node: GraphNode, names: Mapping[str, str]) -> None:
    """Rename the values in a node's arguments, and list them as its inputs."""
    node.inputs = []
    node.arguments = {key: _renamed(node, key, each, names) for key, each in node.arguments.items()}


def _renamed(node: GraphNode, argument: str, stored: object, names: Mapping[str, str]) -> object:
    if isinstance(stored, list):
        return [_renamed(node, argument, item, names) for item in stored]
    if isinstance(stored, dict) and "value" in stored:
        name = names.get(stored["value"], str(stored["value"]))
        node.inputs.append((argument, name))
        return {"value": name}
    return stored


def _read_ids(node: GraphNode) -> list[int]:
    return [int(name) for _, name in node.inputs if name.isdigit()]
