"""Rewrite a graph so that each quantizer is a single node, which can be switched off.

The nodes that implement a quantizer move into a small graph of their own. In their place stands a
node whose operator is `SWITCH`, with one result for each operator that reads the quantized tensor.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records.graph import Graph, GraphNode, GraphOutput, Value
from etdb.quantization.attention import QuantizedAttention
from etdb.store.labels import HELD_KINDS
from etdb.store.rows import Row, grouped

SWITCH = "etdb.switch"
#: The names that operators give to their scales.
_SCALES = ("scale", "scales", "weight_scales")


@dataclass(eq=False)
class QuantizerSite:
    """A place where a graph reads a quantized tensor as floats."""

    quantizer: Row
    #: Computes the dequantized tensor and, unless `arguments` has it as a number, its scale.
    graph: Graph
    #: The arguments of the node that dequantizes, which say how its scales are laid out.
    arguments: dict[str, Any]
    #: If its integers are stored, the names of the weights that are the inputs of `graph`.
    #: Otherwise the first input is the float tensor that it rounds.
    weights: dict[str, str] = field(default_factory=dict)
    #: For a fused embedding, the input of `graph` that has the rows to look up.
    indices: str | None = None
    #: The ids of the operators that read it. None stands for the graph's outputs.
    readers: list[int | None] = field(default_factory=list)

    @property
    def is_stored(self) -> bool:
        return bool(self.weights)

    @property
    def literal_scale(self) -> Any:
        return _scale_of(self.arguments)


def _scale_of(arguments: Mapping[str, Any]) -> Any:
    return next((arguments[name] for name in _SCALES if name in arguments), None)


def _value_of(argument: Any) -> str | None:
    return argument.get("value") if isinstance(argument, dict) else None


class Rewriter:
    """Makes `graph` and `sites`. A quantizer whose nodes it cannot separate stays in the graph."""

    def __init__(
        self, stored: StoredGraph, quantizers: Mapping[int, Row], outputs: list[GraphOutput]
    ) -> None:
        self._stored, self._quantizers = stored, quantizers
        self._producers = {name: n for n in stored.graph.all_nodes() for name in n.results}
        weights = stored.top_level(*HELD_KINDS)
        updated = {output.qualified_name for output in stored.top_level("output")}
        #: By value, the name of the weight that it always is.
        self._weights = {
            str(row.id): row.qualified_name for row in weights if row.qualified_name not in updated
        }
        self._attention = QuantizedAttention(stored.graph)
        #: The buffers that must be passed in float.
        self.float_buffers = self._attention.buffers
        self.sites: list[QuantizerSite] = []
        self.graph = self._rewrite(replace(stored.graph, outputs=outputs))

    def _quantizer_of(self, node: GraphNode) -> Row | None:
        return self._quantizers.get(self._stored.operators[int(node.name)].quantizer_id)

    def _rewrite(self, graph: Graph) -> Graph:
        readers = grouped((name, int(node.name)) for node in graph.nodes for _, name in node.inputs)
        returned = {output.value for output in graph.outputs}
        switches: dict[str, GraphNode] = {}
        renamed: dict[tuple[str | None, int | None], str] = {}  # By value and reader.
        nodes = []
        for node in graph.nodes:
            node = self._attention.in_float(node)
            site = self._site(node)
            if site is None:
                op = "aten.alias.default" if node.op.startswith("aten.detach") else node.op
                self._pass_weights(node)
                bodies = [self._rewrite(body) for body in node.subgraphs]
                nodes.append(_reading(replace(node, op=op, subgraphs=bodies), renamed))
                continue
            # A tensor is often dequantized again for each reader, with the same arguments.
            key = f"{node.op} {node.arguments}"
            if key not in switches:
                switches[key] = self._switch(site, renamed)
                nodes.append(switches[key])
            switch, [result] = switches[key], node.results
            own: list[int | None] = [*readers[result], *[None] * (result in returned)]
            for reader in [int(node.name)] if site.indices else dict.fromkeys(own):
                self.sites[switch.arguments["site"]].readers.append(reader)
                switch.results.append(f"{result}>{reader}")
                renamed[result, reader] = switch.results[-1]
            if site.indices:
                nodes.append(_lookup(node, switch.results[-1], site.indices))
        outputs = [replace(o, value=renamed.get((o.value, None), o.value)) for o in graph.outputs]
        return replace(graph, nodes=_without_unread(nodes, outputs), outputs=outputs)

    def _switch(
        self, site: QuantizerSite, renamed: Mapping[tuple[str | None, int | None], str]
    ) -> GraphNode:
        # What it reads may itself come from a switch, under the name given to one of its nodes.
        own = [int(node.name) for node in site.graph.nodes]
        operands = [
            next((renamed[name, id_] for id_ in own if (name, id_) in renamed), name)
            for name in ([] if site.is_stored else site.graph.values)
        ]
        arguments = {"site": len(self.sites), "operands": [{"value": name} for name in operands]}
        self.sites.append(site)
        return GraphNode(SWITCH, SWITCH, arguments, [("operands", name) for name in operands])

    def _site(self, node: GraphNode) -> QuantizerSite | None:
        quantizer = self._quantizer_of(node)
        if quantizer is not None and (undoing := self._attention.dequantizing(node)):
            rounded = node.inputs[0][1]
            nodes = [*self._ancestors(node, rounded, quantizer), undoing]
            return QuantizerSite(quantizer, _own_graph(nodes, rounded), undoing.arguments)
        is_lookup = node.op.startswith("quantized_decomposed.embedding_")
        if quantizer is None or not node.inputs or not (is_lookup or ".dequantize" in node.op):
            return None
        source = self._producers.get(node.inputs[0][1])
        if source and ".quantize_" in source.op and not is_lookup:
            rounded = source.inputs[0][1]
            nodes = self._ancestors(node, rounded, quantizer)
            return QuantizerSite(quantizer, _own_graph(nodes, rounded), node.arguments)
        indices = _value_of(node.arguments.get("indices"))
        graph = _own_graph(self._ancestors(node, indices, None), None)
        if not graph.values.keys() - {indices} <= self._weights.keys():
            return None
        weights = {name: self._weights[name] for name in graph.values if name != indices}
        return QuantizerSite(quantizer, graph, node.arguments, weights, indices)

    def _pass_weights(self, node: GraphNode) -> None:
        """Note which inputs of a node's nested graphs are weights.

        The operands that no loop changes come last, in a list of their own or else one by one.
        """
        arguments = list(node.arguments.values())
        for body in node.subgraphs:
            operands = arguments[-1] if isinstance(arguments[-1], list) else arguments
            for inner, outer in zip(reversed(body.values), reversed(operands), strict=False):
                if weight := self._weights.get(_value_of(outer) or ""):
                    self._weights[inner] = weight

    def _ancestors(self, last: GraphNode, stop: str | None, within: Row | None) -> list[GraphNode]:
        """Return the nodes that `last` depends on, in order, short of the value `stop`."""
        found, pending = {last.name: last}, [last]
        while pending:
            for _, name in pending.pop().inputs:
                node = self._producers.get(name)
                is_new = node is not None and name != stop and node.name not in found
                if node and is_new and (within is None or self._quantizer_of(node) is within):
                    found[node.name] = node
                    pending.append(node)
        return sorted(found.values(), key=lambda node: int(node.name))


def _own_graph(nodes: list[GraphNode], first_input: str | None) -> Graph:
    computed = {name for node in nodes for name in node.results}
    read = [first_input, *(name for node in nodes for _, name in node.inputs)]
    values = {name: Value(name, "input") for name in read if name and name not in computed}
    outputs = [nodes[-1].results[0], _value_of(_scale_of(nodes[-1].arguments))]
    return Graph("", nodes, values, [GraphOutput(name) for name in outputs if name])


def _lookup(node: GraphNode, table: str, indices: str) -> GraphNode:
    """Return a plain embedding, to stand for one that dequantizes the rows that it looks up."""
    inputs = [("weight", table), ("indices", indices)]
    arguments = {argument: {"value": name} for argument, name in inputs}
    return replace(node, op="aten.embedding.default", arguments=arguments, inputs=inputs)


def _reading(node: GraphNode, renamed: Mapping[tuple[str | None, int | None], str]) -> GraphNode:
    """Return the node, reading its own result of each switch."""

    def rename(name: str) -> str:
        return renamed.get((name, int(node.name)), name)

    def rewrite(argument: Any) -> Any:
        if isinstance(argument, list):
            return [rewrite(item) for item in argument]
        name = _value_of(argument)
        return argument if name is None else {"value": rename(name)}

    arguments = {key: rewrite(argument) for key, argument in node.arguments.items()}
    return replace(node, arguments=arguments, inputs=[(a, rename(n)) for a, n in node.inputs])


def _without_unread(nodes: list[GraphNode], outputs: Iterable[GraphOutput]) -> list[GraphNode]:
    """Drop the quantizing nodes and switches whose results nothing reads."""
    read = {output.value for output in outputs}
    kept = []
    for node in reversed(nodes):
        is_quantizing = node.op == SWITCH or ".quantize_" in node.op or "qparams" in node.op
        if not is_quantizing or read.intersection(node.results):
            kept.append(node)
            read.update(name for _, name in node.inputs)
    return kept[::-1]


def upstream_sites(graph: Graph) -> Iterator[tuple[int, set[int]]]:
    """Yield each site's number with those of the nearest sites that its tensor is computed from."""
    sources: dict[str, set[int]] = {}
    for node in graph.all_nodes():
        found = {site for _, name in node.inputs for site in sources.get(name, ())}
        if node.op == SWITCH:
            yield node.arguments["site"], found
            found = {node.arguments["site"]}
        sources.update(dict.fromkeys(node.results, found))
