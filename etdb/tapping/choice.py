"""Choose the nodes to tap: those around the modules, but none inside a pattern that backends fuse.

A value that is returned must be computed. A tap between a convolution and its batch norm would stop
their fusion, and one before a quantize node would leave its layer in float or out of the delegate.
"""

import operator
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

import torch
from torch import fx
from torch.export import ExportedProgram

from etdb.errors import UsageError
from etdb.ingest.importers.live.metadata import modules_of, op_of
from etdb.ingest.records import taps
from etdb.ingest.records.graph import Module
from etdb.store.names import listed
from etdb.store.rows import grouped

_NEAR_NAMES = 5
_STATIC_QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
#: Lowering removes these, so their result is the value that they read.
_IDENTITIES = ("aten.clone.", "aten.alias.", "aten.detach.", "aten.dropout.", "aten.contiguous.")


def choose(program: ExportedProgram, patterns: Sequence[str]) -> dict[fx.Node, str]:
    """Return the nodes to tap, in order, each with a name."""
    graph = _Layers(program)
    calls = grouped((module, node) for node in graph.nodes for module in graph.modules(node))
    chosen: set[fx.Node] = set()
    for pattern in patterns:
        matching = [module for module in calls if _matches(module.path, pattern)]
        if not matching:
            paths = sorted({module.path for module in calls} - {""})
            near = get_close_matches(pattern, paths, _NEAR_NAMES, cutoff=0)
            hint = f"the nearest are {listed(near)}" if near else "it has no submodules"
            raise UsageError(f"no module of the program matches {pattern!r}; {hint}")
        chosen.update(node for module in matching for node in graph.boundary(calls[module]))
    chosen -= set(map(graph.source, graph.output.all_input_nodes))
    found = {
        _as_stored(node): graph.label(node)
        for node in graph.nodes
        if node in chosen and isinstance(node.meta.get("val"), torch.Tensor)
    }
    if not found:
        raise UsageError(
            f"there is nothing to tap in {listed(patterns)}: "
            "only the model's own inputs and outputs go in and come out"
        )
    return found


def _matches(path: str, pattern: str) -> bool:
    return path == pattern or fnmatchcase(path, pattern)


class _Layers:
    """The nodes that compute activations, seen without the conversions and copies between them."""

    def __init__(self, program: ExportedProgram) -> None:
        self._owner = program.graph_module
        self.output = program.graph.output_node()
        signature = program.graph_signature
        state = set(signature.buffers_to_mutate.values())
        varying = {name for name, path in signature.inputs_to_buffers.items() if path in state}
        varying.update(name for name in signature.user_inputs if isinstance(name, str))
        self.nodes: list[fx.Node] = []
        for node in (node for node in program.graph.nodes if node.op == "call_function"):
            reads = [each.name in varying for each in node.all_input_nodes]
            # What only rearranges weights is left alone, since backends do that ahead of time.
            if any(reads) or not reads or "embedding" in self._op(node):
                varying.add(node.name)
                if not self._is_transparent(node):
                    self.nodes.append(node)
        #: By node, the last node of the fused layer that it is part of.
        self._ends: dict[fx.Node, fx.Node] = {}
        for node in reversed(self.nodes):
            follower = self._fused_follower(node)
            self._ends[node] = self._ends[follower] if follower else node
        self._fused = grouped((end, node) for node, end in self._ends.items())

    def modules(self, node: fx.Node) -> tuple[Module, ...]:
        return modules_of(node, self._owner)

    def label(self, node: fx.Node) -> str:
        """Return the path of the node's module, or its own name if it is the model's own code."""
        return "".join(module.path for module in self.modules(node)[-1:]) or node.name

    def boundary(self, nodes: Sequence[fx.Node]) -> Iterator[fx.Node]:
        """Yield the values into and out of the nodes, together with what is fused with them."""
        inside = {member for node in nodes for member in self._fused[self._ends[node]]}
        for node in inside:
            yield from (
                each for each in map(self.source, node.all_input_nodes) if each not in inside
            )
            if any(reader not in inside for reader in self._readers(node)):
                yield node

    def source(self, node: fx.Node) -> fx.Node:
        while self._is_transparent(node):
            node = node.all_input_nodes[0]
        return node

    def _readers(self, node: fx.Node) -> Iterator[fx.Node]:
        for user in node.users:
            if self._is_transparent(user):
                yield from self._readers(user)
            elif not _is_metadata(self._op(user)):
                yield user

    def _is_transparent(self, node: fx.Node) -> bool:
        op = self._op(node)
        if node.target is operator.getitem:
            return "choose_qparams" in self._op(node.all_input_nodes[0])
        return op.startswith(_IDENTITIES) or "quantize_" in op or "choose_qparams" in op

    def _fused_follower(self, node: fx.Node) -> fx.Node | None:
        """Return the batch norm or activation that alone reads the node, if backends fuse them."""
        readers = [user for user in node.users if not _is_metadata(self._op(user))]
        if len(readers) != 1 or readers[0] not in self._ends:
            return None
        is_result = readers[0].target is operator.getitem
        first = node.all_input_nodes[0] if node.target is operator.getitem else node
        return (
            readers[0] if is_result or taps.fuses(self._op(first), self._op(readers[0])) else None
        )

    def _op(self, node: fx.Node) -> str:
        return op_of(node, self._owner) if node.op == "call_function" else ""


def _is_metadata(op: str) -> bool:
    return "_assert_" in op or "sym_size" in op


def _as_stored(node: fx.Node) -> fx.Node:
    """Return the node that quantizes the value if nothing reads it in float, or else the node."""
    readers = [user for user in node.users if not _is_metadata(str(user.target))]
    is_quantized = readers and all(str(each.target) == _STATIC_QUANTIZE for each in readers)
    return readers[0] if is_quantized else node
