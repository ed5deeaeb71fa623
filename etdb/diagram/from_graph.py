"""Make the nodes and edges of a diagram from a stage of the export."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sa

from etdb.diagram.grouping import Grouping, ModuleInfo
from etdb.diagram.labels import settings_text, short_op, type_text, weight_of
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
from etdb.queries.graph.stage_index import StageIndex
from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.rows import Row, driver_rows, grouped, quick_rows
from etdb.store.sharing import shared
from etdb.timing.events import read_sources
from etdb.timing.instances import LinkedStage
from etdb.values.operator_kinds import BOOKKEEPING
from etdb.values.stages import DELEGATE_CALL


class StageNodes:
    """A stage's tree of nodes. In a lowered stage, each delegate's body replaces its call."""

    def __init__(self, connection: sa.Connection, stage: Row, folding: Folding) -> None:
        self._connection = connection
        self._stage = stage
        self.index = StageIndex(connection, stage, names_only=True)
        self.top = next(iter(self.index.graphs.values()))
        self.root = DiagramNode(METHOD, stage.method_name, stage.method_name, self.top.op)
        #: By the operator's id.
        self.operators: dict[int, DiagramNode] = {}
        self._modules: dict[DiagramNode, Sequence[ModuleInfo]] = {}
        self._in_scope: dict[int, list[DiagramNode]] = defaultdict(list)
        # These are by the value's id.
        self._flows: dict[int, Flow] = {}
        self._weights: dict[int, Weight] = {}
        self._same_as: dict[int, int] = {}
        #: For each body that replaces its call, that call's id.
        self._inlined: dict[int, int] = {}
        values, reads = self._read_values(), self._read_edges()
        self._inline_delegates(values, reads)
        values = [value for value in values if value.id not in self._same_as]
        self._add_inputs(values)
        self._add_operators()
        self._connect(values, reads)
        self._add_outputs(values)
        self._fill_scopes(folding)

    @cached_property
    def linked(self) -> LinkedStage:
        return shared(LinkedStage, self._connection, self._stage.method_id)

    def _read_values(self) -> list[Row]:
        v = s.value.c
        query = (
            sa.select(v.id, v.scope_id, v.kind, v.name, v.qualified_name, v.output_role)
            .add_columns(v.operator_id, v.returned_id, v.dtype, v.shape, v.literal)
            .where(v.stage_id == self._stage.id)
        )
        return quick_rows(self._connection, query.order_by(v.id))

    def _read_edges(self) -> dict[int, list[int]]:
        e = s.edge.c
        query = sa.select(e.operator_id, e.value_id).join(s.operator)
        query = query.where(s.operator.c.stage_id == self._stage.id)
        return grouped(driver_rows(self._connection, query.order_by(e.operator_id, e.position)))

    def _read_modules(self) -> dict[int, tuple[ModuleInfo, ...]]:
        """Return the modules around each graph, as far out as its branch, body or method."""
        columns = s.graph.c["id", "parent_id", "kind", "module", "class_name", "call_count"]
        query = sa.select(*columns).where(s.graph.c.stage_id == self._stage.id)
        around: dict[int, tuple[ModuleInfo, ...]] = {}
        by_path: dict[str, ModuleInfo] = {}
        for row in quick_rows(self._connection, query.order_by(s.graph.c.id)):
            around[row.id] = ()
            if row.kind == "module":
                own = ModuleInfo(row.module, row.class_name or "", row.call_count)
                around[row.id] = (*around[row.parent_id], by_path.setdefault(row.module, own))
        return around

    def _inline_delegates(self, values: list[Row], reads: dict[int, list[int]]) -> None:
        """Pair each call's operands and results with its body's inputs and outputs, if they fit."""
        calls = {
            id_: call
            for id_, call in self.index.operators.items()
            if call.op == DELEGATE_CALL and len(call.elements) == 1
        }
        if not calls:
            return
        in_body = grouped(((value.scope_id, value.kind), value) for value in values)
        results = grouped((value.operator_id, value) for value in values)
        for id_, call in calls.items():
            body = call.elements[0].id
            inputs, outputs = (in_body.get((body, kind), []) for kind in ("input", "output"))
            outputs = [output for output in outputs if not _is_update(output)]
            operands, made = reads.get(id_, []), results.get(id_, [])
            if len(inputs) == len(operands) and len(outputs) == len(made):
                self._inlined[body] = id_
                self._same_as |= {a.id: b for a, b in zip(inputs, operands, strict=True)}
                for result, output in zip(made, outputs, strict=True):
                    self._same_as[result.id] = self._same_as[output.id] = output.returned_id

    def _resolved(self, value_id: int) -> int:
        while value_id in self._same_as:
            value_id = self._same_as[value_id]
        return value_id

    def _add_inputs(self, values: list[Row]) -> None:
        for value in values:
            if value.kind == "input":
                node = DiagramNode(INPUT, self.index.values[value.id].key, value.name)
                self._produce(node, value)
                self._in_scope[value.scope_id].append(node)

    def _produce(self, node: DiagramNode, value: Row) -> None:
        self._flows[value.id] = Flow(node, type_text(value.dtype, value.shape, value.literal))
        node.outputs.append(self._flows[value.id])

    def _add_operators(self) -> None:
        o = s.operator.c
        query = (
            sa.select(o.id, o.graph_id, o.scope_id, o.module, o.op_kind, o.source_id)
            .add_columns(s.operator_text.c.arguments)
            .select_from(s.operator.outerjoin(s.operator_text))
            .where(o.stage_id == self._stage.id)
        )
        used = sa.select(o.source_id).where(o.stage_id == self._stage.id)
        sources = read_sources(self._connection, s.source.c.id.in_(used))
        around = self._read_modules()
        bodies = {call: body for body, call in self._inlined.items()}
        rows = driver_rows(self._connection, query.order_by(o.position))
        for id_, graph_id, scope_id, module, op_kind, source_id, arguments in rows:
            if id_ in bodies:
                self._in_scope[bodies[id_]] = self._in_scope[scope_id]
                continue
            element = self.index.operators[id_]
            kind = CONTROL if element.elements else OPERATOR
            node = DiagramNode(kind, element.name, short_op(element.op), element.op, module)
            node.source, node.code = sources.get(source_id, (None, None))
            node.arguments = settings_text(arguments)
            node.role = BOOKKEEPING if op_kind == BOOKKEEPING else None
            if element.precision:
                node.precisions[element.precision] = 1
            self.operators[id_] = node
            self._modules[node] = around[graph_id]
            self._in_scope[scope_id].append(node)

    def _connect(self, values: list[Row], reads: dict[int, list[int]]) -> None:
        for value in values:
            if value.kind == "result":
                self._produce(self.operators[value.operator_id], value)
            elif value.kind not in ("input", "output") and value.shape is not None:
                name = value.qualified_name or value.name
                self._weights[value.id] = weight_of(name, value.dtype, value.shape)
        for id_, node in self.operators.items():
            for value_id in dict.fromkeys(map(self._resolved, reads.get(id_, ()))):
                self._read(node, value_id)

    def _read(self, node: DiagramNode, value_id: int) -> None:
        if value_id in self._flows:
            node.inputs.append(self._flows[value_id])
        elif value_id in self._weights:
            node.weights.append(self._weights[value_id])

    def _add_outputs(self, values: list[Row]) -> None:
        """Add the outputs. One that updates a buffer goes in the module that computes it."""
        counts: Counter[int] = Counter()
        for value in values:
            if value.kind != "output":
                continue
            if _is_update(value):
                label = f"update {value.qualified_name.rpartition('.')[2]}"
                node = DiagramNode(OUTPUT, value.qualified_name, label)
            else:
                label = f"output {counts[value.scope_id]}"
                node = DiagramNode(OUTPUT, self.index.values[value.id].key, label)
                counts[value.scope_id] += 1
            self._read(node, self._resolved(value.returned_id))
            if _is_update(value) and node.inputs:
                producer = node.inputs[0].node
                node.module, self._modules[node] = producer.module, self._modules.get(producer, ())
            self._in_scope[value.scope_id].append(node)

    def _fill_scopes(self, folding: Folding) -> None:
        grouping = Grouping(self._modules, folding)
        grouping.fill(self.root, self._in_scope[self.top.id])
        for id_, node in self.operators.items():
            for graph in self.index.operators[id_].elements:
                label = graph.name.rpartition("/")[2]
                branch = DiagramNode(BRANCH, graph.name, label, module=node.module, parent=node)
                node.children.append(branch)
                outer = {group.name for group in node.ancestors() if group.kind == MODULE}
                for each in self._in_scope[graph.id]:
                    own = self._modules.get(each, ())
                    self._modules[each] = [module for module in own if module.path not in outer]
                grouping.fill(branch, self._in_scope[graph.id])
        for node in self.operators.values():
            module = node.parent
            while module and module.kind != MODULE:
                module = module.parent
            if module and module.source is None:
                module.source, module.code = node.source, node.code


def _is_update(output: Row) -> bool:
    return bool(output.output_role not in (None, "user_output") and output.qualified_name)
