"""Write an exported graph's modules, operators, values and edges, and an ETRecord's maps."""

import re
from collections import Counter
from itertools import count

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.records.graph import Export, Graph, GraphNode, MappedInstruction, Module, Value
from etdb.ingest.rows.methods import Methods
from etdb.ingest.rows.shared_text import source_ids, text_ids
from etdb.ingest.rows.tensors import write_tensor
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.literals import shape_text
from etdb.values.stages import TOSA_STAGE

_NUMERIC_SUFFIX = re.compile(r"_\d+$")


def write_export(writer: Writer, method_id: int, export: Export, artifact_id: int) -> int:
    """Write a graph as a stage, and return the stage's id."""
    stage = _StageWriter(writer, method_id, export, artifact_id)
    stage.write()
    return stage.stage_id


def write_maps(
    writer: Writer, methods: Methods, maps: dict[str, list[MappedInstruction]], artifact_id: int
) -> None:
    for method, steps in maps.items():
        for step in steps:
            step_id = writer.add(
                s.mapped_instruction,
                artifact_id=artifact_id,
                method_id=methods.id_of(method),
                position=step.position,
                backend=step.backend,
                output_count=step.output_count,
            )
            lists = [(None, step.handles), *step.event_handles.items()]
            pairs = ((event, handle) for event, handles in lists for handle in handles)
            for position, (event, handle) in enumerate(pairs):
                writer.add_keyed(
                    s.mapped_handle,
                    mapped_instruction_id=step_id,
                    position=position,
                    backend_event=event,
                    debug_handle=handle,
                )


class _Scope(Struct):
    """The root, a branch or a delegate's body, while its rows are being written."""

    id: int
    graph: Graph
    branch: str = ""
    modules: tuple[Module, ...] = ()  # The enclosing modules.
    value_ids: dict[str, int] = field(default_factory=dict)
    module_ids: dict[tuple[int, str], int] = field(default_factory=dict)  # By parent and path.


class _StageWriter:
    def __init__(self, writer: Writer, method_id: int, export: Export, artifact_id: int) -> None:
        self.writer = writer
        self.export = export
        self.artifact_id = artifact_id
        nodes = list(export.graph.all_nodes())
        self.sources = source_ids(writer, (node.stack_trace for node in nodes))
        self.text_ids = text_ids(writer, nodes)  # By position.
        self.positions = count()
        self.is_tosa = export.stage.startswith(TOSA_STAGE)  # Its node names do not give the type.
        calls = {(m.path, m.call) for stack in {node.modules for node in nodes} for m in stack}
        self.call_counts = Counter(path for path, _ in calls)
        self.stage_id = writer.add(
            s.stage,
            artifact_id=artifact_id,
            method_id=method_id,
            name=export.stage,
            is_linked=False,
        )

    def add(self, table: sa.Table, /, **row: object) -> int:
        return self.writer.add(table, stage_id=self.stage_id, **row)

    def write(self) -> None:
        graph = self.export.graph
        roots = (m for node in graph.all_nodes() for m in node.modules if not m.path)
        class_name = _short_class(next(roots, None))
        root_id = self.add(s.graph, kind="root", name="", module="", class_name=class_name)
        self.write_scope(_Scope(root_id, graph))
        for name, (lower, upper) in self.export.ranges.items():
            self.writer.add_keyed(
                s.symbol, stage_id=self.stage_id, name=name, lower_bound=lower, upper_bound=upper
            )

    def write_scope(self, scope: _Scope) -> None:
        stacks = dict.fromkeys(node.modules for node in scope.graph.nodes)
        parents = {stack: self.parent_of(scope, stack) for stack in stacks}
        by_path = {path: graph_id for (_, path), graph_id in reversed(scope.module_ids.items())}
        inputs = [value for value in scope.graph.values.values() if value.kind != "result"]
        for position, value in enumerate(inputs):
            owner = (value.qualified_name or "").rpartition(".")[0]
            value_id = self.write_value(scope, by_path.get(owner, scope.id), value, position)
            self.write_weight(value, value_id)
        for node in scope.graph.nodes:
            self.write_node(scope, node, *parents[node.modules])
        self.write_outputs(scope)

    def parent_of(self, scope: _Scope, stack: tuple[Module, ...]) -> tuple[int, tuple[Module, ...]]:
        """Return the id of the graph that holds the nodes of a stack, and the enclosing modules."""
        around = {module.path for module in scope.modules} | {""}
        inner = tuple(module for module in stack if module.path not in around)
        graph_id = scope.id
        for module in inner:
            key = (graph_id, module.path)
            if key not in scope.module_ids:
                scope.module_ids[key] = self.add(
                    s.graph,
                    parent_id=graph_id,
                    kind="module",
                    name=module.path,
                    module=module.path,
                    class_name=_short_class(module),
                    call_count=self.call_counts[module.path],
                )
            graph_id = scope.module_ids[key]
        return graph_id, scope.modules + inner

    def write_node(
        self, scope: _Scope, node: GraphNode, graph_id: int, modules: tuple[Module, ...]
    ) -> None:
        index = next(self.positions)
        operator_id = self.writer.add(
            s.operator,
            stage_id=self.stage_id,
            graph_id=graph_id,
            scope_id=scope.id,
            position=index,
            name=node.name,
            branch=scope.branch,
            op=node.op,
            op_type=node.op if self.is_tosa else _NUMERIC_SUFFIX.sub("", node.name),
            module=modules[-1].path if modules else "",
            source_id=self.sources.get(node.stack_trace),
            text_id=self.text_ids[index],
            debug_handle=node.debug_handle,
            getitem_count=node.getitem_count,
        )
        for position, (argument, name) in enumerate(node.inputs):
            if name in scope.value_ids:
                self.writer.add_keyed(
                    s.edge,
                    operator_id=operator_id,
                    position=position,
                    argument=argument,
                    value_id=scope.value_ids[name],
                )
        for position, name in enumerate(node.results):
            self.write_value(scope, graph_id, scope.graph.values[name], position, operator_id)
        for position, subgraph in enumerate(node.subgraphs):
            inner = self.open_scope(scope, subgraph, graph_id, modules)
            self.writer.add_keyed(
                s.subgraph, operator_id=operator_id, position=position, graph_id=inner.id
            )
            self.write_scope(inner)

    def open_scope(
        self, outer: _Scope, graph: Graph, parent_id: int, modules: tuple[Module, ...]
    ) -> _Scope:
        is_branch = graph.backend is None
        graph_id = self.add(
            s.graph,
            parent_id=parent_id,
            kind="branch" if is_branch else "delegate",
            name=graph.name,
            module=modules[-1].path if modules else "",
            backend=graph.backend,
        )
        branch = f"{outer.branch}/{graph.name}".lstrip("/") if is_branch else outer.branch
        return _Scope(graph_id, graph, branch, modules)

    def write_value(
        self, scope: _Scope, graph_id: int, value: Value, position: int, producer: int | None = None
    ) -> int:
        scope.value_ids[value.name] = self.writer.add(
            s.value,
            stage_id=self.stage_id,
            graph_id=graph_id,
            scope_id=scope.id,
            name=value.name,
            kind=value.kind,
            position=position,
            operator_id=producer,
            qualified_name=value.qualified_name,
            dtype=value.dtype,
            shape=shape_text(value.shape),
            literal=value.literal,
        )
        return scope.value_ids[value.name]

    def write_weight(self, value: Value, value_id: int) -> None:
        if weight := self.export.weights.get(value.qualified_name or ""):
            write_tensor(
                self.writer,
                weight,
                artifact_id=self.artifact_id,
                value_id=value_id,
                name=value.qualified_name,
                kind="weight",
            )

    def write_outputs(self, scope: _Scope) -> None:
        for position, output in enumerate(scope.graph.outputs):
            value = scope.graph.values.get(output.value or "")
            self.add(
                s.value,
                graph_id=scope.id,
                scope_id=scope.id,
                name=f"output_{position}",
                kind="output",
                position=position,
                returned_id=scope.value_ids.get(output.value or ""),
                output_role=output.role,
                qualified_name=output.target,
                dtype=value.dtype if value else None,
                shape=shape_text(value.shape) if value else None,
                literal=value.literal if value else output.literal,
            )


def _short_class(module: Module | None) -> str | None:
    return (module.class_name.rpartition(".")[2] or None) if module else None
