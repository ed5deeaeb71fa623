"""Convert an fx graph, without changing it, to the `Export` that its saved form gives."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

import torch
from msgspec import Struct, field
from msgspec.structs import replace
from torch import fx
from torch.export import ExportedProgram

from etdb.ingest.decoding.json_text import INT64_MAX
from etdb.ingest.importers.export.graph_arguments import literal_text, values_in
from etdb.ingest.importers.live import WRAPPER_CLASSES, metadata
from etdb.ingest.importers.live.arguments import named_arguments, out_arguments, plain
from etdb.ingest.importers.live.results import is_planning, results_of
from etdb.ingest.records.graph import Export, Graph, GraphNode, GraphOutput, stage_of
from etdb.ingest.records.taps import mark_live_taps
from etdb.values.stages import DELEGATE_CALL

_INPUT_KINDS = {
    "PARAMETER": "parameter",
    "BUFFER": "buffer",
    "CONSTANT_TENSOR": "constant",
    "CUSTOM_OBJ": "constant",
}
_GUARDS = "_guards_fn"  # The check of its inputs that `ExportedProgram.module()` adds.


def module_of(source: Any) -> fx.GraphModule:
    module: fx.GraphModule = source.graph_module if isinstance(source, ExportedProgram) else source
    return module


def _is_emitted(module: fx.GraphModule) -> bool:
    """Return whether `to_executorch()` has run on it. A fully delegated graph has no `alloc`."""
    nodes = module.graph.nodes
    is_planned = "non_const_buffer_sizes" in module.meta and any("spec" in n.meta for n in nodes)
    return is_planned or any(map(is_planning, nodes))


def walk(source: Any, handles: Mapping[int, int]) -> tuple[Export, dict[str, torch.Tensor]]:
    """Return the export, without its stage or weights, and its weights by name.

    `handles` has the debug handle of each kernel instruction, if the graph was emitted.
    """
    context = _Context(handles if _is_emitted(module_of(source)) else None)
    export = Export(_Walker(source, context).read(), stage="")
    if isinstance(source, ExportedProgram):
        mark_live_taps(export.graph, source.call_spec.out_spec)
    # A module that came from `ExportedProgram.module()` has these too, or an empty list.
    for symbol, limits in dict(getattr(source, "range_constraints", {})).items():
        export.ranges[str(symbol)] = (_bound(limits.lower), _bound(limits.upper))
    return export, context.weights


def _bound(limit: Any) -> int | None:
    return int(limit) if limit.is_Integer and abs(int(limit)) < INT64_MAX - 1 else None


class _Context(Struct, frozen=True):
    handles: Mapping[int, int] | None  # None if the nodes still have their own.
    prefix: str = ""  # The path of a branch, whose attributes may be named as the root's are.
    weights: dict[str, torch.Tensor] = field(default_factory=dict)


class _Walker:
    def __init__(self, source: Any, context: _Context) -> None:
        self._module = module_of(source)
        self._context = context
        self._graph = Graph()
        self._aliases: dict[fx.Node, str] = {}
        is_program = isinstance(source, ExportedProgram)
        self._input_specs = iter(source.graph_signature.input_specs if is_program else ())
        self._output_specs = iter(source.graph_signature.output_specs if is_program else ())
        self._state = {**source.state_dict, **source.constants} if is_program else {}

    def read(self) -> Graph:
        for node in self._module.graph.nodes:
            if node.op == "placeholder":
                self._add_input(node)
            elif node.op == "get_attr":
                if not isinstance(self._attribute(node.target), torch.nn.Module):
                    self._add_attribute(node.name, node.target)
            elif node.op == "output":
                fx.node.map_aggregate(node.args[0], self._add_output)
            elif not (node in self._aliases or is_planning(node) or node.target == _GUARDS):
                self._add_node(node)
        return self._graph

    def _attribute(self, path: str) -> Any:
        return reduce(getattr, path.split(".") if path else [], self._module)

    def _add_value(self, name: str, kind: str, example: object, target: str | None) -> None:
        self._graph.values[name] = replace(
            metadata.value_of(name, kind, example), qualified_name=target
        )

    def _keep_weight(self, target: str | None, weight: object) -> None:
        if target and isinstance(weight, torch.Tensor):
            self._context.weights.setdefault(target, weight)

    def _add_input(self, node: fx.Node) -> None:
        spec = next(self._input_specs, None)
        kind = _INPUT_KINDS.get(spec.kind.name, "input") if spec else "input"
        target = spec.target if spec else None
        self._add_value(node.name, kind, metadata.example_of(node), target)
        self._keep_weight(target, self._state.get(target))

    def _add_attribute(self, name: str, path: str) -> None:
        attribute = self._attribute(path)
        owner, _, own_name = path.rpartition(".")
        kind = "buffer" if own_name in getattr(self._attribute(owner), "_buffers", ()) else None
        kind = "parameter" if isinstance(attribute, torch.nn.Parameter) else kind or "constant"
        self._add_value(name, kind, attribute, self._context.prefix + path)
        self._keep_weight(self._context.prefix + path, attribute)

    def _add_output(self, returned: Any) -> None:
        spec = next(self._output_specs, None)
        role, target = (spec.kind.name.lower(), spec.target) if spec else ("user_output", None)
        argument = plain(returned, self._value)
        name = next(iter(values_in(argument)), None)
        literal = literal_text(argument) if name is None else None
        self._graph.outputs.append(GraphOutput(name, literal, role, target))

    def _value(self, node: fx.Node) -> dict[str, str]:
        return {"value": self._aliases.get(node, node.name)}

    def _add_node(self, source: fx.Node) -> None:
        node = GraphNode(source.name, metadata.op_of(source, self._module))
        self._add_arguments(node, source)
        if source.op == "call_module":
            self._add_module_state(node, str(source.target))
        results = results_of(source)
        self._aliases |= results.aliases
        self._graph.values |= {value.name: value for value in results.values}
        node.results = [value.name for value in results.values]
        node.getitem_count = results.getitem_count
        node.modules = metadata.modules_of(source, self._module)
        node.stack_trace = source.meta.get("stack_trace") or None
        node.debug_handle = self._handle(source, node.op)
        node.torch_fn = ";".join(source.meta.get("torch_fn") or ()) or None
        node.ancestors = metadata.ancestors_of(source)
        self._graph.nodes.append(node)

    def _add_arguments(self, node: GraphNode, source: fx.Node) -> None:
        def refer(given: fx.Node) -> dict[str, str]:
            subgraph = self._subgraph(str(given.target)) if given.op == "get_attr" else None
            if subgraph is None:
                return self._value(given)
            node.subgraphs.append(subgraph)
            return {"graph": subgraph.name}

        written = out_arguments(source)
        for name, given in named_arguments(source, node.op).items():
            if is_planning(given) and name in source.kwargs:
                continue
            argument = node.arguments[name] = plain(given, refer)
            if name not in written:
                node.inputs += [(name, value) for value in values_in(argument)]

    def _add_module_state(self, node: GraphNode, path: str) -> None:
        """Add a called module's weights as inputs, since it reads them without a node."""
        module = self._module.get_submodule(path)
        for name, _ in (*module.named_parameters(), *module.named_buffers()):
            self._add_attribute(f"{path}.{name}", f"{path}.{name}")
            node.inputs.append((name, f"{path}.{name}"))

    def _subgraph(self, path: str) -> Graph | None:
        attribute, context = self._attribute(path), self._context
        if isinstance(attribute, fx.GraphModule):
            # Instructions are numbered afresh in each branch, and no map of them is kept.
            handles: dict[int, int] | None = None if context.handles is None else {}
            inner = replace(context, handles=handles, prefix=f"{context.prefix}{path}.")
            return replace(_Walker(attribute, inner).read(), name=path)
        if hasattr(attribute, "backend_id"):
            body = _Walker(attribute.original_module, replace(context, handles=None)).read()
            return replace(body, name=path, backend=attribute.backend_id)
        return None

    def _handle(self, source: fx.Node, op: str) -> int | None:
        """Return the node's own debug handle, which emitting replaces with an instruction id."""
        handle: int | None = source.meta.get("debug_handle")
        has_instruction = op == DELEGATE_CALL or metadata.schema_of(source) is not None
        if handle is None or self._context.handles is None or not has_instruction:
            return handle
        return self._context.handles.get(handle)


def _graph_modules(root: fx.GraphModule) -> Iterator[fx.GraphModule]:
    """Yield the root, its branches, and the bodies of its delegates."""
    module: Any
    for module in root.modules():
        if isinstance(module, fx.GraphModule):
            yield module
        elif hasattr(module, "backend_id"):
            yield from _graph_modules(module.original_module.graph_module)


def stage_of_module(root: fx.GraphModule, graph: Graph) -> str:
    """Return the stage of a module, given the `graph` that `walk` made of it."""
    if _is_emitted(root):
        return "final"
    targets = {
        metadata.qualified(n.target) for module in _graph_modules(root) for n in module.graph.nodes
    }
    if any(target.endswith(".executorch_call_delegate") for target in targets):
        return "lowered"
    return stage_of(graph, any(t.startswith("executorch.exir.dialects.") for t in targets))


def traced_class(roots: Iterable[fx.GraphModule]) -> str | None:
    """Return the name of the class that the graphs were traced from, if it is known."""
    names = (name.rpartition(".")[2] for root in roots for name in _class_names(root))
    return next((name for name in names if name not in WRAPPER_CLASSES), None)


def _class_names(root: fx.GraphModule) -> Iterator[str]:
    for module in _graph_modules(root):
        for node in module.graph.nodes:
            yield from (
                outer.class_name for outer in metadata.modules_of(node, module) if not outer.path
            )
    yield type(root).__name__  # `symbolic_trace` names its result after what it traced.
