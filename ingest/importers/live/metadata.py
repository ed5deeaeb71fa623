"""Read an fx node's metadata, in the form that the readers of saved graphs give it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.fx.passes.shape_prop import TensorMetadata

from etdb.ingest.importers.export.graph_metadata import module_stack, operator_name, printed_op
from etdb.ingest.records.graph import Module, Value

#: Stands for the value of a node that was neither exported nor shape-propagated.
UNKNOWN = object()

_SCALARS = (
    ("bool", bool | torch.SymBool),
    ("int", int | torch.SymInt),
    ("float", float | torch.SymFloat),
    ("str", str),
)


def qualified(named: Any) -> str:
    """Return the full name of a class or function."""
    if isinstance(named, str):
        return named
    name = named.__qualname__ if isinstance(named, type) else getattr(named, "__name__", None)
    if name is None:  # An instance that can be called.
        return qualified(type(named))
    return ".".join(filter(None, (getattr(named, "__module__", None), name)))


def op_of(node: fx.Node, owner: fx.GraphModule) -> str:
    if node.op == "call_method":
        return f"method.{node.target}"
    if node.op == "call_module":
        return f"module.{type(owner.get_submodule(str(node.target))).__name__}"
    return operator_name(qualified(node.target))


def schema_of(node: fx.Node) -> Any:
    """Return the signature of an ATen, edge or custom operator; None for any other target."""
    return getattr(node.target, "_schema", None)


def example_of(node: fx.Node) -> Any:
    """Return the node's value when it was traced, as export, dynamo or `ShapeProp` noted it."""
    keys = ("val", "example_value", "tensor_meta")
    return next((node.meta[key] for key in keys if key in node.meta), UNKNOWN)


def is_sequence(example: object) -> bool:
    return isinstance(example, list | tuple) and not isinstance(example, TensorMetadata)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def value_of(name: str, kind: str, example: object) -> Value:
    if isinstance(example, torch.Tensor) and torch.nn.parameter.is_lazy(example):  # No shape yet.
        return Value(name, kind)
    if isinstance(example, torch.Tensor | TensorMetadata):
        # Printed, because int() of a symbolic size would fix it in the user's program.
        sizes = map(str, example.shape)
        shape = tuple(int(size) if size.isdigit() else size for size in sizes)
        return Value(name, kind, dtype_name(example.dtype), shape)
    for dtype, types in _SCALARS:
        if isinstance(example, types):
            return Value(name, kind, dtype, literal=str(example))
    return Value(name, kind, literal="None" if example is None and kind == "input" else None)


def modules_of(node: fx.Node, owner: fx.GraphModule) -> tuple[Module, ...]:
    if stack := node.meta.get("nn_module_stack"):
        entries = (f"{key},{path},{qualified(kind)}" for key, (path, kind) in stack.items())
        return module_stack(";".join(entries))
    if node.op == "call_module":
        path = str(node.target)
        return (Module(path, qualified(type(owner.get_submodule(path)))),)
    return ()


def ancestors_of(node: fx.Node) -> tuple[tuple[str, str], ...]:
    found = dict.fromkeys(_sources(node.meta.get("from_node") or []))
    return tuple(dict.fromkeys((name, printed_op(target)) for name, target in found))


def _sources(level: list[Any]) -> Iterator[tuple[str, str]]:
    """Yield the ancestors, nearest first. Skip older releases' tuples, as saved files do."""
    while level := [source for source in level if hasattr(source, "from_node")]:
        yield from ((source.name, source.target) for source in level)
        level = [earlier for source in level for earlier in source.from_node]
