"""Evaluate a stored graph in PyTorch. Operators are looked up by name; nothing is unpickled."""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeGuard

import torch
from numpy.typing import NDArray

from etdb.errors import is_out_of_memory
from etdb.ingest.importers.live.metadata import dtype_name
from etdb.ingest.records.graph import Graph, GraphNode

#: Called with each node's results. It returns the values that later nodes should read.
Observer = Callable[[GraphNode, list[Any]], list[Any]]

MAX_LOOP_PASSES = 100_000
_ARITHMETIC = "add sub mul truediv floordiv mod neg pos eq ne lt le gt ge and_ or_"
_SCALAR_OPS: dict[str, Callable[..., Any]] = {
    **{f"operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "trunc")},
    **{
        f"torch.sym_{name}": getattr(torch, f"sym_{name}")
        for name in ("int", "float", "max", "min", "not", "ite")
    },
    "builtins.round": round,
}
#: ExecuTorch's operators for memory layout, which does not change a number.
_LAYOUT_OPS: dict[str, Callable[..., Any]] = {
    "_to_dim_order_copy": lambda self, dtype=None, **_: self.to(dtype or self.dtype),
    "_clone_dim_order": lambda self, **_: self.clone(),
}
#: Modules that register operators when imported.
_PROVIDERS = {"quantized_decomposed": "torch.ao.quantization.fx._decomposed", "torchao": "torchao"}
#: These reach outside the process, or are not operators of a model.
_FORBIDDEN = (
    *("aten.from_file", "aten.save", "aten._print", "aten.warn", "prim.", "profiler."),
    *("c10d", "_c10d", "debugprims.", "inductor", "export.", "symm_mem."),
)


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
    return (tensor.float() if needs_widening else tensor).contiguous().numpy(), dtype


def evaluate(graph: Graph, inputs: Sequence[Any], observe: Observer) -> list[Any]:
    """Return the graph's outputs. `inputs` has, in order, each value that no node computes."""
    names = [name for name, value in graph.values.items() if value.kind != "result"]
    known = dict(zip(names, inputs, strict=False))
    returned = {output.value for output in graph.outputs}
    last_reader = {name: node for node in graph.nodes for _, name in node.inputs}
    with torch.no_grad():
        for node in graph.nodes:
            results = _results(node, known, observe)
            for _, name in node.inputs:  # Free each value as soon as nothing else needs it.
                if last_reader[name] is node and name not in returned:
                    known.pop(name, None)
            known.update(zip(node.results, observe(node, results), strict=True))
    return [known.get(output.value or "") for output in graph.outputs]


def _results(node: GraphNode, known: dict[str, Any], observe: Observer) -> list[Any]:
    count = len(node.results)
    read = [known.get(name, Unknown(f"{name} has no value")) for _, name in node.inputs]
    if unknown := next((value for value in read if isinstance(value, Unknown)), None):
        return [unknown] * count
    try:
        arguments = {name: _argument(stored, known) for name, stored in node.arguments.items()}
        if node.subgraphs:
            result = _higher_order(node, list(arguments.values()), observe)
        else:
            result = _call(node.op, arguments)
    except Exception as error:  # Whatever a kernel raises, the rest can still be compared.
        if is_out_of_memory(error):
            raise
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        return [Unknown(f"{node.op} could not be evaluated: {cause}")] * count
    results = _flattened(result)[:count]
    return results + [Unknown(f"{node.op} gave too few results")] * (count - len(results))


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


def _call(op: str, arguments: dict[str, Any]) -> Any:
    if op in _SCALAR_OPS:
        return _SCALAR_OPS[op](*arguments.values())
    namespace, name, overload = [*op.split("."), "default", "default"][:3]
    if namespace == "dim_order_ops" and name in _LAYOUT_OPS:
        return _LAYOUT_OPS[name](**arguments)
    if "empty" in name:
        raise ValueError("its result is uninitialised memory")
    function = find_operator(namespace, name, overload)
    is_random = torch.Tag.nondeterministic_seeded in function.tags
    if is_random and not ("attention" in name or arguments.get("train") is False):
        raise ValueError("its result is random")
    if function._schema.is_mutable:  # Values that were already observed must stay as they were.
        arguments = {k: v.clone() if is_tensor(v) else v for k, v in arguments.items()}
    return function(**arguments)


def find_operator(namespace: str, name: str, overload: str) -> Any:
    if f"{namespace}.{name}".startswith(_FORBIDDEN):
        raise ValueError("etdb does not call it")
    if namespace in _PROVIDERS:
        with suppress(ImportError):
            import_module(_PROVIDERS[namespace])
    found: Any = torch.ops
    for part in (namespace, name, overload):
        found = getattr(found, part, None)
    if not isinstance(found, torch._ops.OpOverload):
        raise LookupError("it is not registered; import its library, then use the Python API")
    return found


def _higher_order(node: GraphNode, arguments: list[Any], observe: Observer) -> list[Any]:
    def call(index: int, *operands: Any) -> list[Any]:
        results = evaluate(node.subgraphs[index], operands, observe)
        if unknown := next((value for value in results if isinstance(value, Unknown)), None):
            raise ValueError(unknown.why)
        return results

    kind = node.op.rpartition(".")[2]
    if kind == "cond":
        return call(0 if arguments[0] else 1, *arguments[3])
    if kind == "map_impl":
        rows = [call(0, *row, *arguments[2]) for row in zip(*arguments[1], strict=True)]
        return [torch.stack(column) for column in zip(*rows, strict=True)]
    if kind == "scan":
        carry, rows = list(arguments[1]), []
        for row in zip(*arguments[2], strict=True):
            results = call(0, *carry, *row, *arguments[3])
            carry, rows = results[: len(carry)], [*rows, results[len(carry) :]]
        return [*carry, *(torch.stack(column) for column in zip(*rows, strict=True))]
    if kind == "while_loop":
        carry = arguments[2]
        for _ in range(MAX_LOOP_PASSES):
            if not call(0, *carry, *arguments[3])[0]:
                return list(carry)
            carry = call(1, *carry, *arguments[3])
        raise ValueError(f"it did not end within {MAX_LOOP_PASSES:,} passes")
    raise ValueError("etdb does not evaluate this kind of nested graph")
