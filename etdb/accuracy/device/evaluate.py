"""Evaluate a stored graph in PyTorch. Operators are looked up by name; nothing is unpickled."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeGuard

import torch
from numpy.typing import NDArray

from etdb.accuracy.device.operators import Kernel, find_kernel, higher_order
from etdb.errors import is_out_of_memory
from etdb.ingest.importers.live.metadata import dtype_name
from etdb.ingest.records.graph import Graph, GraphNode, Value

#: Called with each node's results. It returns the values that later nodes should read.
Observer = Callable[[GraphNode, list[Any]], list[Any]]
#: By operator, a function that takes a node's arguments as keywords and changes none of them.
Kernels = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Unknown:
    """A placeholder for a value that could not be computed."""

    why: str


def is_tensor(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor)


def to_torch(array: NDArray[Any], dtype: str) -> torch.Tensor:
    """Make a tensor that shares the array's memory. `dtype` restores a float that numpy lacks."""
    tensor = torch.from_numpy(array)
    kind = getattr(torch, dtype, None)
    return tensor.to(kind) if isinstance(kind, torch.dtype) and kind.is_floating_point else tensor


def to_numpy(tensor: torch.Tensor) -> tuple[NDArray[Any], str]:
    dtype = dtype_name(tensor.dtype)
    needs_widening = dtype == "bfloat16" or dtype.startswith("float8")
    return (tensor.float() if needs_widening else tensor).detach().contiguous().numpy(), dtype


def evaluate(
    graph: Graph,
    inputs: Sequence[Any],
    observe: Observer,
    *,
    kernels: Kernels | None = None,
    with_gradients: bool = False,
) -> list[Any]:
    """Return the graph's outputs. `inputs` has, in order, each value that no node computes.

    No input is changed, nor any value that was observed. `kernels` come before all other operators.
    """
    with torch.set_grad_enabled(with_gradients):
        return _Evaluation(graph, inputs, observe, kernels or {}).outputs()


def evaluate_part(
    graph: Graph, targets: Collection[str], given: Callable[[str], Any]
) -> dict[str, Any]:
    """Compute some of a graph's values, by name, from the nearest ones that `given` returns."""
    needed, inputs, nodes = set(targets), {}, []
    for node in (node for node in reversed(graph.nodes) if not needed.isdisjoint(node.results)):
        nodes.append(node)
        for name in (name for _, name in node.inputs if name not in inputs):
            if (value := given(name)) is None:
                needed.add(name)
            else:
                inputs[name] = value
    computed = {}

    def observe(node: GraphNode, results: list[Any]) -> list[Any]:
        named = dict(zip(node.results, results, strict=True))
        computed.update({name: result for name, result in named.items() if name in targets})
        return [inputs.get(name, result) for name, result in named.items()]

    part = Graph(nodes=nodes[::-1], values={name: Value(name, "input") for name in inputs})
    evaluate(part, list(inputs.values()), observe)
    return computed


class _Evaluation:
    """One pass through one graph."""

    def __init__(
        self, graph: Graph, inputs: Sequence[Any], observe: Observer, kernels: Kernels
    ) -> None:
        self._graph, self._observe, self._kernels = graph, observe, kernels
        names = [name for name, value in graph.values.items() if value.kind != "result"]
        self._known = dict(zip(names, inputs, strict=False))
        # A stored graph leaves out the working memory of Cortex-M's kernels. PyTorch needs none.
        for node in (node for node in graph.nodes if node.op.startswith("cortex_m.")):
            for name in (name for argument, name in node.inputs if argument.endswith("scratch")):
                self._known[name] = torch.empty(0, dtype=torch.uint8)
        self._returned = {output.value for output in graph.outputs}
        self._last_reader = {name: node for node in graph.nodes for _, name in node.inputs}
        #: For a view, the name of the value that owns its memory.
        self._owners: dict[str, str] = {}
        self._find_kernel = cache(find_kernel)

    def outputs(self) -> list[Any]:
        for node in self._graph.nodes:
            results = self._results(node)
            self._note_views(node, results)
            for _, name in node.inputs:  # Free each value as soon as nothing else needs it.
                if self._last_reader[name] is node and name not in self._returned:
                    self._known.pop(name, None)
            observed = zip(node.results, self._observe(node, results), strict=True)
            self._known.update(pair for pair in observed if self._is_read(pair[0]))
        return [self._known.get(output.value or "") for output in self._graph.outputs]

    def _is_read(self, name: str) -> bool:
        return name in self._last_reader or name in self._returned

    def _results(self, node: GraphNode) -> list[Any]:
        count, op = len(node.results), _wrapped_op(node) or node.op
        read = (self._known.get(name, Unknown(f"{name} has no value")) for _, name in node.inputs)
        unknown = _first_unknown(read)
        # An unknown operator whose results are not read must be there to change its arguments.
        written = [] if any(map(self._is_read, node.results)) else [n for _, n in node.inputs]
        try:
            kernel = self._kernel(node)
            written = [name for argument, name in node.inputs if argument in kernel.written]
            if unknown is None:
                for name in written:
                    self._copy_before_writing(name)
                results = _flattened(kernel.function(**self._arguments(node)))[:count]
                return results + [Unknown(f"{op} gave too few results")] * (count - len(results))
        except Exception as error:  # Whatever a kernel raises, the rest can still be compared.
            if is_out_of_memory(error):
                raise
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            unknown = unknown or Unknown(f"{op} could not be evaluated: {cause}")
        for name in written:
            self._known.update(dict.fromkeys(self._sharing_memory(name), unknown))
        return [unknown] * count

    def _kernel(self, node: GraphNode) -> Kernel:
        if node.subgraphs:
            call = partial(self._nested, node)
            return Kernel(
                lambda **given: higher_order.call_nested(node.op, [*given.values()], call)
            )
        wrapped = _wrapped_op(node)
        op = wrapped or node.op
        kernel = Kernel(self._kernels[op]) if op in self._kernels else self._find_kernel(op)
        if wrapped:
            return Kernel(lambda **given: higher_order.call_functionalized(kernel.function, given))
        return kernel

    def _arguments(self, node: GraphNode) -> dict[str, Any]:
        stored = list(node.arguments.items())[1 if _wrapped_op(node) else 0 :]
        return {name: _argument(each, self._known) for name, each in stored}

    def _nested(self, node: GraphNode, index: int, *operands: Any) -> list[Any]:
        graph = node.subgraphs[index]
        results = _Evaluation(graph, operands, self._observe, self._kernels).outputs()
        if unknown := _first_unknown(results):
            raise ValueError(unknown.why)
        return results

    def _note_views(self, node: GraphNode, results: list[Any]) -> None:
        for _, source in node.inputs:
            if is_tensor(tensor := self._known.get(source)):
                for name, result in zip(node.results, results, strict=True):
                    if is_tensor(result) and _base(result) is _base(tensor):
                        self._owners[name] = self._owners.get(source, source)

    def _sharing_memory(self, name: str) -> list[str]:
        """Return the tensors, still to be read, that the graph would change by writing to one."""
        owner = self._owners.get(name, name)
        tensors = (each for each, value in self._known.items() if is_tensor(value))
        return [each for each in tensors if self._owners.get(each, each) == owner]

    def _copy_before_writing(self, name: str) -> None:
        """Move a tensor and its views to new memory, so that only later nodes see a change."""
        base = _base(self._known[name])
        copy = base.new_empty_strided(base.shape, base.stride()).copy_(base)
        for each in self._sharing_memory(name):
            view = self._known[each]
            if view is base:
                self._known[each] = copy
            elif view._base is base:
                offset = view.storage_offset() - base.storage_offset()
                self._known[each] = copy.as_strided(view.shape, view.stride(), offset)


def _base(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def _wrapped_op(node: GraphNode) -> str | None:
    """Return the operator that a functionalizing node calls, which is its first argument."""
    first = next(iter(node.arguments.values()), None)
    is_wrapper = node.op == higher_order.FUNCTIONALIZED and isinstance(first, dict)
    return str(first.get("text")) if is_wrapper and first else None


def _first_unknown(values: Iterable[Any]) -> Unknown | None:
    return next((value for value in values if isinstance(value, Unknown)), None)


def _flattened(result: Any) -> list[Any]:
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _flattened(item)]
    return [result]


def _argument(stored: Any, known: dict[str, Any]) -> Any:
    if isinstance(stored, list):
        return [_argument(item, known) for item in stored]
    if not isinstance(stored, dict):
        return stored
    [(kind, content)] = stored.items()
    if kind in ("dtype", "layout", "memory_format"):
        found = getattr(torch, content, None)
        if isinstance(found, torch.dtype | torch.layout | torch.memory_format):
            return found
    makers = {"value": known.get, "float": float, "graph": str, "device": lambda _: "cpu"}
    if kind not in makers:
        raise ValueError(f"its argument {content} is of a kind that etdb does not know")
    return makers[kind](content)  # type: ignore[operator]
