"""An exported graph, whichever file or object it came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct, field

from etdb.ingest.decoding.span import FormatError, Tensor
from etdb.ingest.records.program import TestCase
from etdb.values.module_paths import MAX_MODULE_DEPTH
from etdb.values.stages import DELEGATE_CALL

_QUANTIZING = re.compile(r"\.(de)?quantize(_|\.|$)")


class Module(NamedTuple):
    path: str  # Such as "blocks.0.conv"; empty for the model itself.
    class_name: str  # Qualified, as recorded.
    call: int = 0  # 0 for the module's first call, 1 for its second, and so on.


class Value(Struct):
    """A tensor or scalar that flows along edges. Its name is unique within its `Graph`."""

    name: str
    kind: str  # input, parameter, buffer, constant or result
    dtype: str | None = None  # As "float32"; for a scalar "int", "float", "bool" or "str".
    shape: tuple[int | str, ...] | None = None  # None for a scalar. A str is symbolic: "2*s27".
    qualified_name: str | None = None  # Of a parameter, buffer or constant: "stem.conv.weight".
    literal: str | None = None  # A constant scalar, or a symbolic one's expression, as text.


class GraphOutput(Struct):
    """One thing that a graph returns: a value, or else a literal."""

    value: str | None
    literal: str | None = None
    role: str = "user_output"  # As in the graph signature: buffer_mutation, loss_output, ...
    target: str | None = None  # The buffer or parameter that the role concerns.


class GraphNode(Struct):
    """One operator. As in the saved graphs, `getitem` is not a node."""

    name: str
    op: str  # Without the dialect's prefix: "aten.add.Tensor", "higher_order.cond", "operator.mul".
    #: By name, or by position as text where there is none. Each is plain JSON: a literal, a list,
    #: or a one-key object: value, graph, dtype, device, layout, memory_format, float (for "inf",
    #: "-inf" and "nan"), or text (for a kind of argument that etdb does not know).
    arguments: dict[str, Any] = field(default_factory=dict)
    inputs: list[tuple[str, str]] = field(default_factory=list)  # (argument, value), in order.
    #: A value for each result, in order. An unread one is named "<node>_unused_<position>".
    results: list[str] = field(default_factory=list)
    getitem_count: int = 0  # The `getitem` nodes that the live graph has for its results.
    modules: tuple[Module, ...] = ()  # Outermost first.
    stack_trace: str | None = None
    debug_handle: int | None = None
    torch_fn: str | None = None
    #: (name, op) of the nodes that it was made from, nearest first and without repeats.
    ancestors: tuple[tuple[str, str], ...] = ()
    subgraphs: list[Graph] = field(default_factory=list)  # Branches and bodies, in argument order.


class Graph(Struct):
    """A method's graph, a control-flow branch, or the body of a delegate."""

    name: str = ""
    nodes: list[GraphNode] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)  # Inputs first, in order; then results.
    outputs: list[GraphOutput] = field(default_factory=list)
    backend: str | None = None  # Set for the body of a delegate.

    def all_nodes(self) -> Iterator[GraphNode]:
        """Yield the nodes in order, each followed by those of the graphs that it calls."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.all_nodes()


class Export(Struct):
    """One method at one stage."""

    graph: Graph
    stage: str  # aten, quantized, edge, lowered, final, or an extra graph's own name.
    method: str | None = None  # None if the file does not name it.
    weights: dict[str, Tensor] = field(default_factory=dict)  # By qualified name.
    ranges: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)  # By symbol.


class MappedInstruction(Struct):
    """One instruction in an ETRecord's debug handle map and delegate map."""

    position: int
    handles: list[int]  # One for a kernel. For a delegate call, one for each node, with repeats.
    backend: str | None = None  # Set for a delegate call.
    output_count: int | None = None
    #: The backend's own event identifiers, as text, each with the handles that it covers.
    event_handles: dict[str, list[int]] = field(default_factory=dict)


class Record(Struct):
    """The graphs of an ETRecord, a .pt2 or a live object."""

    exports: list[Export]
    #: By method, in order of position. Empty if the record was saved before `to_executorch()`.
    maps: dict[str, list[MappedInstruction]] = field(default_factory=dict)
    cases: dict[str, list[TestCase]] = field(default_factory=dict)  # By origin.


def check_module_depth(depth: int) -> None:
    if depth > MAX_MODULE_DEPTH:
        raise FormatError(f"modules are nested more than {MAX_MODULE_DEPTH} deep")


def module_path(path: str) -> str:
    """Return `path`, after checking its depth."""
    check_module_depth(path.count(".") + 1)
    return path


def check_nesting(graph: Graph, around: frozenset[str] = frozenset()) -> None:
    """Check the depth of modules, adding a nested graph's to those of the node that calls it."""
    for node in graph.nodes:
        if node.subgraphs or (around and len(around) + len(node.modules) > MAX_MODULE_DEPTH):
            paths = around | {module.path for module in node.modules}
            check_module_depth(len(paths))
            for subgraph in node.subgraphs:
                check_nesting(subgraph, paths)


def stage_of(graph: Graph, is_edge: bool) -> str:
    """Return a graph's stage, going by its operators and by whether it is in the edge dialect."""
    ops = {node.op for node in graph.all_nodes()}
    if is_edge:
        return "lowered" if DELEGATE_CALL in ops else "edge"
    return "quantized" if is_quantized(ops) else "aten"


def is_quantized(ops: Iterable[str]) -> bool:
    return any(map(_QUANTIZING.search, ops))
