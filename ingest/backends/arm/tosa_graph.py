"""Convert a TOSA graph to the form of an exported one, so that it fills the same tables."""

import heapq
import json
from graphlib import CycleError, TopologicalSorter

from etdb.ingest.backends.arm.tosa_reader import Tosa, TosaBlock, TosaOperator, TosaTensor
from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.graph import (
    Graph,
    GraphNode,
    GraphOutput,
    Module,
    Value,
    check_module_depth,
    check_nesting,
    module_path,
)

_MAX_DEPTH = 64


def as_graph(tosa: Tosa) -> Graph:
    main, *others = tosa.blocks
    graph = _graph(main, {block.name: block for block in others}, depth=0)
    check_nesting(graph)
    return graph


def _graph(block: TosaBlock, uncalled: dict[str, TosaBlock], depth: int) -> Graph:
    """Convert a block. One that it calls goes under its first caller only, to be counted once."""
    if depth > _MAX_DEPTH:
        raise FormatError(f"damaged: its blocks nest more than {_MAX_DEPTH} deep")
    graph = Graph(block.name, outputs=[GraphOutput(tensor.name) for tensor in block.outputs])
    graph.values = {tensor.name: _value(tensor, "input") for tensor in block.inputs}
    for operator in _producers_first(block.operators):
        for tensor in operator.inputs:  # One that nothing produces is a variable.
            graph.values.setdefault(tensor.name, _value(tensor, "buffer"))
        graph.values |= {tensor.name: _value(tensor, "result") for tensor in operator.outputs}
        node = _node(operator, len(graph.nodes))
        for name in operator.calls:
            if name in uncalled:
                node.subgraphs.append(_graph(uncalled.pop(name), uncalled, depth + 1))
        graph.nodes.append(node)
    return graph


def _producers_first(operators: list[TosaOperator]) -> list[TosaOperator]:
    """Sort operators topologically, keeping the file's order where possible."""
    producers = {tensor.name: i for i, op in enumerate(operators) for tensor in op.outputs}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for index, op in enumerate(operators):
        sorter.add(index, *(producers[t.name] for t in op.inputs if t.name in producers))
    try:
        sorter.prepare()
    except CycleError:
        raise FormatError("damaged: an operator depends on its own result") from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        ordered.append(heapq.heappop(ready))
        sorter.done(ordered[-1])
    return [operators[index] for index in ordered]


def _value(tensor: TosaTensor, kind: str) -> Value:
    return Value(tensor.name, kind, tensor.dtype, tensor.shape)


def _node(operator: TosaOperator, position: int) -> GraphNode:
    """Convert an operator. TOSA names only tensors, so it takes the name of its first result."""
    results = [tensor.name for tensor in operator.outputs]
    inputs = [(str(number), tensor.name) for number, tensor in enumerate(operator.inputs)]
    return GraphNode(
        results[0] if results else f"{operator.op.lower()}_{position}",
        f"tosa.{operator.op}",
        arguments={number: {"value": name} for number, name in inputs},
        inputs=inputs,
        results=results,
        modules=_modules(operator.location),
    )


def _modules(location: str | None) -> tuple[Module, ...]:
    """Parse the module stack from ExecuTorch's debug information. Ignore any other location."""
    try:
        stack = json.loads(location or "")["torch_info"]["nn_module_stack"]
        texts = [[decode_string(text.encode()) for text in entry] for entry in stack.values()]
        check_module_depth(len(texts))
        return tuple(Module(module_path(path), class_name) for path, class_name in texts)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ()
