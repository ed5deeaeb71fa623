"""Read the JSON of an exported program, from any release, into a `Graph`."""

import re
from collections import Counter
from typing import Any

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.export import graph_metadata
from etdb.ingest.importers.export.graph_arguments import (
    DtypeNames,
    literal_text,
    plain_argument,
    scalar_type,
    value_name,
    values_in,
)
from etdb.ingest.importers.export.graph_document import parse_program, parsed
from etdb.ingest.importers.export.graph_values import Signature, ValueTypes
from etdb.ingest.importers.export.symbols import readable
from etdb.ingest.records.graph import Export, Graph, GraphNode, GraphOutput, Value, check_nesting
from etdb.ingest.records.taps import mark_saved_taps
from etdb.values.stages import DELEGATE_CALL

MAX_DEPTH = 32  # Of graphs within graphs.

_ALLOCATION = "memory.alloc"  # Memory planning adds these in place. They are not operators.
_GETITEM = re.compile(r"getitem(_\d+)?")
_UNUSED = re.compile(r"(.+)_unused_\d+")
_UNBOUNDED = js.INT64_MAX - 1  # How releases without an integer infinity write one.


def read_export(span: Span, stage: str, dtype_names: DtypeNames) -> Export:
    """Read a graph and its symbols' ranges. The caller adds its method and weights."""
    program = js.mapping(parse_program(span), "an exported program")
    ranges = js.optional_mapping(parsed(program.get("range_constraints")), "the ranges of symbols")
    graph = _program_graph(program, dtype_names, depth=0)
    check_nesting(graph)
    return Export(
        graph,
        stage,
        ranges={readable(js.text(symbol)): _range(limits) for symbol, limits in ranges.items()},
    )


def read_member(name: str, document: Span, dtype_names: DtypeNames) -> Export:
    """Read a graph in an archive, naming the member in any error. The caller sets its stage."""
    try:
        return read_export(document, "", dtype_names)
    except FormatError as error:
        raise FormatError(f"damaged graph {name!r}: {error}") from error


def _range(saved: object) -> tuple[int | None, int | None]:
    limits = js.mapping(saved, "a range")
    low, high = (
        limit if type(limit) is int and abs(limit) < _UNBOUNDED else None
        for limit in (limits.get("min_val"), limits.get("max_val"))
    )
    return low, high


def _program_graph(program: object, dtype_names: DtypeNames, depth: int) -> Graph:
    saved = js.mapping(program, "an exported program").get("graph_module")
    module = js.mapping(saved, "a graph module")
    graph = _GraphReader(module.get("graph"), dtype_names, depth).read(
        Signature(module.get("signature"))
    )
    mark_saved_taps(graph, module.get("module_call_graph"))
    return graph


class _GraphReader:
    def __init__(self, saved: object, dtype_names: DtypeNames, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise FormatError(f"graphs are nested more than {MAX_DEPTH} deep")
        self._saved = js.mapping(saved, "a graph")
        self._dtype_names = dtype_names
        self._depth = depth
        self._types = ValueTypes(self._saved, dtype_names)
        self._graph = Graph()
        self._names_by_target: list[tuple[GraphNode, str]] = []

    def read(self, signature: Signature) -> Graph:
        for position, saved in enumerate(self._list("inputs")):
            self._add_input(position, self._plain(saved), signature)
        for position, saved in enumerate(self._list("nodes")):
            try:
                self._add_node(js.mapping(parsed(saved), "a node"))
            except FormatError as error:
                raise FormatError(f"node {position}: {error}") from error
        for position, saved in enumerate(self._list("outputs")):
            self._add_output(position, self._plain(saved), signature)
        self._name_remaining_nodes()
        self._add_values_without_source()
        return self._graph

    def _list(self, key: str) -> list[Any]:
        return js.sequence(self._saved.get(key), f"a graph's {key}")

    def _plain(self, saved: object) -> Any:
        kind, content = js.union(saved, "an argument")
        return plain_argument(kind, content, self._dtype_names)

    def _add_value(self, value: Value) -> None:
        if self._graph.values.setdefault(value.name, value) is not value:
            raise FormatError(f"two values are named {value.name!r}")

    def _add_input(self, position: int, argument: Any, signature: Signature) -> None:
        names = values_in(argument)
        for name in names:
            spec = signature.input(position, name)
            value = self._types.value(name, spec.role)
            value.qualified_name = spec.target
            self._add_value(value)
        if not names:  # Export fixed this input to a literal.
            name = signature.input(position, None).name or f"<input {position}>"
            literal = literal_text(argument)
            self._add_value(Value(name, "input", scalar_type(argument), literal=literal))

    def _add_output(self, position: int, argument: Any, signature: Signature) -> None:
        names: list[str | None] = [*values_in(argument)]
        for name in names or [None]:
            spec = signature.output(position, name)
            literal = literal_text(argument) if name is None else None
            self._graph.outputs.append(GraphOutput(name, literal, spec.role, spec.target))

    def _add_node(self, saved: js.Object) -> None:
        target = js.text(saved.get("target"), "its target")
        if target == _ALLOCATION:
            return
        name = js.optional_text(saved.get("name"), "its name")
        node = GraphNode(name or "", graph_metadata.operator_name(target))
        for position, argument in enumerate(js.sequence(saved.get("inputs"), "its inputs")):
            self._add_argument(node, position, js.mapping(argument, "an argument"))
        results = list(map(self._plain, js.sequence(saved.get("outputs"), "its outputs")))
        node.name = node.name or _name_from_results(results)
        if not node.name:
            self._names_by_target.append((node, graph_metadata.node_name_for(target)))
        self._add_results(node, results)
        _add_metadata(node, js.optional_mapping(saved.get("metadata"), "its metadata"))
        self._graph.nodes.append(node)

    def _add_argument(self, node: GraphNode, position: int, saved: js.Object) -> None:
        name = js.optional_text(saved.get("name"), "an argument's name")
        if not name or name in node.arguments:
            name = str(position)
        kind, content = js.union(saved.get("arg"), "an argument")
        if kind == "as_tensor":  # The most common, by far.
            value = value_name(content)
            node.arguments[name] = {"value": value}
            node.inputs.append((js.short_name(name), value))
            return
        if kind == "as_graph":
            subgraph = self._branch(js.mapping(content, "a nested graph"))
        elif kind == "as_string" and position == 0 and node.op == DELEGATE_CALL:
            subgraph = self._delegate_body(name, content)
        else:
            argument = node.arguments[name] = plain_argument(kind, content, self._dtype_names)
            for value in values_in(argument):
                node.inputs.append((js.short_name(name), value))
            return
        node.subgraphs.append(subgraph)
        node.arguments[name] = {"graph": subgraph.name}

    def _branch(self, saved: js.Object) -> Graph:
        reader = _GraphReader(saved.get("graph"), self._dtype_names, self._depth + 1)
        graph = reader.read(Signature())
        graph.name = js.text(saved.get("name"), "a nested graph's name")
        return graph

    def _delegate_body(self, name: str, document: object) -> Graph:
        lowered = js.mapping(js.parse(js.text(document)), "a lowered module")
        graph = _program_graph(lowered.get("original_module"), self._dtype_names, self._depth + 1)
        graph.name = name
        graph.backend = js.text(lowered.get("backend_id"), "a backend's name")
        return graph

    def _add_results(self, node: GraphNode, results: list[Any]) -> None:
        if results == [None]:  # It returns nothing, as an assertion does.
            return
        for result in results:
            names = values_in(result)
            if not names and result != []:
                # An absent result gets a placeholder, so that later ones keep their positions.
                owner = js.short_name(node.name) or f"node_{len(self._graph.nodes)}"
                names = [f"{owner}_unused_{len(node.results)}"]
            for name in names:
                self._add_value(self._types.value(name, "result"))
                node.results.append(name)
                node.getitem_count += name != node.name and not _UNUSED.fullmatch(name)
            if isinstance(result, list) and len(results) > 1:
                node.getitem_count += 1  # The one that takes this list out of the tuple.

    def _name_remaining_nodes(self) -> None:
        names = Counter(node.name for node in self._graph.nodes if node.name)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise FormatError(f"two nodes are named {repeated[0]!r}")
        taken = {*names, *self._graph.values}
        numbers: Counter[str] = Counter()
        for node, stem in self._names_by_target:
            node.name = stem
            while node.name in taken:
                numbers[stem] += 1
                node.name = f"{stem}_{numbers[stem]}"
            taken.add(node.name)

    def _add_values_without_source(self) -> None:
        """Add values that no node produces: old graphs' attributes, and some saved results."""
        graph = self._graph
        attributes = js.optional_mapping(self._saved.get("constants"), "a graph's constants")
        read = [name for node in graph.nodes for _, name in node.inputs]
        for name in read + [output.value for output in graph.outputs if output.value is not None]:
            if name not in graph.values:
                kind = "constant" if name in attributes else "result"
                self._add_value(self._types.value(name, kind))


def _name_from_results(results: list[Any]) -> str:
    """Infer a node's name, which was not saved before 1.0, from its results; or return ""."""
    names = values_in(results)
    for name in names:
        if unused := _UNUSED.fullmatch(name):
            return unused[1]
    is_own = len(results) == 1 and isinstance(results[0], dict) and len(names) == 1
    return names[0] if is_own and not _GETITEM.fullmatch(names[0]) else ""


def _add_metadata(node: GraphNode, metadata: js.Object) -> None:
    node.stack_trace = js.optional_text(metadata.get("stack_trace"), "a stack trace")
    node.torch_fn = js.optional_text(metadata.get("torch_fn"), "a function's name")
    if (handle := metadata.get("debug_handle")) not in (None, "None"):
        node.debug_handle = js.decimal(handle, "a debug handle")
    if modules := js.optional_text(metadata.get("nn_module_stack"), "a stack of modules"):
        node.modules = graph_metadata.module_stack(modules)
    if from_node := js.optional_text(metadata.get("from_node"), "a node's ancestors"):
        node.ancestors = graph_metadata.ancestors(from_node)
