"""Make the nodes and edges of a diagram from a stage of the export."""

import json
from collections import defaultdict
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from etdb.diagram.grouping import Grouping, ModuleInfo
from etdb.diagram.nodes import (
    BRANCH,
    CONTROL,
    INPUT,
    METHOD,
    MODULE,
    OPERATOR,
    OUTPUT,
    DiagramNode,
    Flow,
    Weight,
)
from etdb.diagram.tensors import estimated_bytes, short_op, type_text
from etdb.queries.graph.stage_index import Element, StageIndex
from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.rows import Row, quick_rows
from etdb.timing.instances import LinkedStage
from etdb.timing.recording import source_line
from etdb.values.operator_kinds import BOOKKEEPING

_MOST_ARGUMENT_CHARACTERS = 200


class StageNodes:
    """A stage's tree of nodes, and what each stands for in the database."""

    def __init__(self, connection: sa.Connection, stage: Row, folding: Folding) -> None:
        self.stage = stage
        self._connection = connection
        self.index = StageIndex(connection, stage)
        #: By the operator's id.
        self.operators: dict[int, DiagramNode] = {}
        #: The element of each operator, branch and module. A module's parts have the same one.
        self.elements: dict[DiagramNode, Element] = {}
        self._modules: dict[DiagramNode, tuple[ModuleInfo, ...]] = {}
        self._in_scope: dict[int, list[DiagramNode]] = defaultdict(list)
        self._around = self._read_modules(connection)
        values = self._read_values(connection)
        self._add_inputs(values)
        self._add_operators(connection)
        self._connect(connection, values)
        top = next(iter(self.index.graphs.values()))
        self.root = DiagramNode(METHOD, stage.method_name, stage.method_name, top.op)
        self._fill_scopes(top, Grouping(self._modules, folding))

    @cached_property
    def linked(self) -> LinkedStage:
        return LinkedStage(self._connection, self.stage.method_id)

    def _read_modules(self, connection: sa.Connection) -> dict[int, tuple[ModuleInfo, ...]]:
        """Return the modules around each graph, as far out as its branch or method."""
        g = s.graph.c
        query = sa.select(g.id, g.parent_id, g.kind, g.module, g.class_name, g.call_count)
        around: dict[int, tuple[ModuleInfo, ...]] = {}
        for row in quick_rows(connection, query.where(g.stage_id == self.stage.id).order_by(g.id)):
            own = ModuleInfo(row.module, row.class_name or "", row.call_count)
            around[row.id] = (*around[row.parent_id], own) if row.kind == "module" else ()
        return around

    def _read_values(self, connection: sa.Connection) -> list[Row]:
        query = sa.select(s.value).where(s.value.c.stage_id == self.stage.id)
        return quick_rows(connection, query.order_by(s.value.c.id))

    def _add_inputs(self, values: list[Row]) -> None:
        self._flows: dict[int, Flow] = {}
        for value in values:
            if value.kind == "input":
                node = DiagramNode(INPUT, self.index.values[value.id].key, value.name)
                self._produce(node, value)
                self._in_scope[value.scope_id].append(node)

    def _produce(self, node: DiagramNode, value: Row) -> None:
        flow = self._flows[value.id] = Flow(node, _type_of(value))
        node.outputs.append(flow)

    def _add_operators(self, connection: sa.Connection) -> None:
        o, where_called = s.operator.c, s.source.c["file", "line", "code"]
        query = (
            sa.select(o.id, o.graph_id, o.scope_id, o.module, s.operator_text.c.arguments)
            .add_columns(o.op_kind, *where_called)
            .select_from(s.operator.outerjoin(s.operator_text).outerjoin(s.source))
            .where(o.stage_id == self.stage.id)
        )
        for row in quick_rows(connection, query.order_by(o.position)):
            element = self.index.operators[row.id]
            kind = CONTROL if element.elements else OPERATOR
            node = DiagramNode(kind, element.name, short_op(element.op), element.op, row.module)
            node.source, node.code = source_line(row.file, row.line), row.code
            node.arguments = _settings(row.arguments)
            node.role = BOOKKEEPING if row.op_kind == BOOKKEEPING else None
            if element.precision:
                node.precisions[element.precision] = 1
            self.operators[row.id], self.elements[node] = node, element
            self._modules[node] = self._around[row.graph_id]
            self._in_scope[row.scope_id].append(node)

    def _connect(self, connection: sa.Connection, values: list[Row]) -> None:
        weights: dict[int, Weight] = {}
        for value in values:
            if value.kind == "result":
                self._produce(self.operators[value.operator_id], value)
            elif value.kind not in ("input", "output") and value.shape is not None:
                size = estimated_bytes(value.dtype, value.shape)
                weights[value.id] = Weight(
                    value.qualified_name or value.name, _type_of(value), size
                )
        e = s.edge.c
        query = sa.select(e.operator_id, e.value_id).join(s.operator)
        query = query.where(s.operator.c.stage_id == self.stage.id)
        reads = connection.execute(query.order_by(e.operator_id, e.position)).tuples()
        for operator_id, value_id in dict.fromkeys(map(tuple, reads)):
            if value_id in self._flows:
                self.operators[operator_id].inputs.append(self._flows[value_id])
            elif value_id in weights:
                self.operators[operator_id].weights.append(weights[value_id])
        for value in values:
            if value.kind == "output":
                self._add_output(value, weights.get(value.returned_id))

    def _add_output(self, value: Row, weight: Weight | None) -> None:
        """Add an output. One that updates a buffer goes in the module that computes it."""
        is_update = value.output_role not in (None, "user_output") and value.qualified_name
        label = f"output {value.position}"
        if is_update:
            label = f"update {value.qualified_name.rpartition('.')[2]}"
        name = value.qualified_name if is_update else self.index.values[value.id].key
        node = DiagramNode(OUTPUT, name, label, weights=[weight] if weight else [])
        if flow := self._flows.get(value.returned_id):
            node.inputs.append(flow)
            if is_update:
                node.module, self._modules[node] = (
                    flow.node.module,
                    self._modules.get(flow.node, ()),
                )
        self._in_scope[value.scope_id].append(node)

    def _fill_scopes(self, top: Element, grouping: Grouping) -> None:
        scopes = [(self.root, top)]
        for node, element in list(self.elements.items()):
            for graph in element.elements:
                label = graph.name.rpartition("/")[2]
                branch = DiagramNode(BRANCH, graph.name, label, module=node.module, parent=node)
                node.children.append(branch)
                scopes.append((branch, graph))
        for scope, graph in scopes:
            self.elements[scope] = graph
            grouping.fill(scope, self._in_scope[graph.id])
        for node, element in list(self.elements.items()):
            if node.kind in (OPERATOR, CONTROL):
                self._name_modules(node, element)

    def _name_modules(self, operator: DiagramNode, element: Element) -> None:
        """Find the elements of the modules around an operator; the innermost takes its source."""
        modules = (group for group in operator.ancestors() if group.kind == MODULE)
        graphs = (graph for graph in element.ancestors() if graph.kind == "module")
        for depth, (module, graph) in enumerate(zip(modules, graphs, strict=False)):
            if depth == 0 and module.source is None:
                module.source, module.code = operator.source, operator.code
            if module in self.elements:
                break
            self.elements[module] = graph


def _type_of(value: Row) -> str:
    return type_text(value.dtype, value.shape, value.literal)


def _settings(arguments: str | None) -> str | None:
    """List the arguments that are not values of the graph: `dim=1, keepdim=true`."""
    given = json.loads(arguments) if arguments else {}
    text = ", ".join(
        f"{name}={_encode(argument)}"
        for name, argument in given.items()
        if argument is not None and not _holds_only_values(argument)
    )
    if len(text) > _MOST_ARGUMENT_CHARACTERS:
        return text[:_MOST_ARGUMENT_CHARACTERS] + "…"
    return text or None


def _holds_only_values(argument: Any) -> bool:
    if isinstance(argument, list):
        return bool(argument) and all(map(_holds_only_values, argument))
    return isinstance(argument, dict) and ("value" in argument or "graph" in argument)


def _encode(argument: Any) -> str:
    if isinstance(argument, list):
        return f"[{', '.join(map(_encode, argument))}]"
    if isinstance(argument, dict) and len(argument) == 1:
        return _encode(*argument.values())
    return str(argument)
