"""Name an fx node's arguments, and convert them to the JSON of `GraphNode.arguments`."""

import inspect
import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from etdb.ingest.decoding.json_text import INT64_MAX, INT64_MIN
from etdb.ingest.importers.export.graph_metadata import operator_name
from etdb.ingest.importers.live.metadata import dtype_name, qualified, schema_of
from etdb.values.stages import DELEGATE_CALL

_BY_POSITION = ("higher_order.", "executorch.exir.memory.", "method.", "module.")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def named_arguments(node: fx.Node, op: str) -> dict[str, Any]:
    """Return the arguments that were passed, by name or else by position."""
    if (schema := schema_of(node)) is not None:
        order = [argument.name for argument in schema.arguments]
        given = {**dict(zip(order, node.args, strict=False)), **node.kwargs}
        return {name: given[name] for name in order if name in given}
    if op == DELEGATE_CALL and isinstance(body := node.args[0], fx.Node):
        names = [str(body.target), *(f"delegate_arg_{n}" for n in range(len(node.args) - 1))]
    else:
        names = [] if op.startswith(_BY_POSITION) else _parameter_names(node.target)
    names += map(str, range(len(names), len(node.args)))
    return {**dict(zip(names, node.args, strict=False)), **node.kwargs}


def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Most functions written in C have no signature.
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def out_arguments(node: fx.Node) -> set[str]:
    """Return the names of the arguments that an out variant writes its results to."""
    schema = schema_of(node)
    if schema is None:
        return {"out"} & node.kwargs.keys()
    return {argument.name for argument in schema.arguments if argument.is_out}


def plain(argument: Any, refer: Callable[[fx.Node], Any]) -> Any:
    """Convert an argument to plain JSON. `refer` converts a node."""
    match argument:
        case fx.Node():
            return refer(argument)
        case None | bool() | str():
            return argument
        case int() if INT64_MIN <= argument <= INT64_MAX:
            return int(argument)
        case float():
            return float(argument) if math.isfinite(argument) else {"float": str(argument)}
        case list() | tuple():
            return [plain(item, refer) for item in argument]
        case dict():
            return [[str(key), plain(item, refer)] for key, item in argument.items()]
        case slice(start=a, stop=b, step=c) if any(isinstance(x, fx.Node) for x in (a, b, c)):
            return plain([a, b, c], refer)
        case torch.dtype():
            return {"dtype": dtype_name(argument)}
        case torch.device():
            return {"device": str(argument)}
        case torch.layout() | torch.memory_format():
            return {type(argument).__name__: str(argument).removeprefix("torch.")}
    if callable(argument):
        return {"text": operator_name(qualified(argument))}
    return {"text": _ADDRESS.sub("", str(argument))}  # An address would differ at each load.
