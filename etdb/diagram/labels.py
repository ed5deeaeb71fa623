"""Describe a diagram's operators and tensors in a few characters."""

import json
import math
from functools import lru_cache
from typing import Any

from etdb.diagram.nodes import Weight
from etdb.values.dtypes import item_size
from etdb.values.literals import parse_shape

_MOST_SETTING_CHARACTERS = 200


@lru_cache(maxsize=1024)
def type_text(dtype: str | None, shape: str | None, literal: str | None = None) -> str:
    """Describe a value by its stored columns: `float32[1, 8]`, or `int = s0`."""
    if (sizes := parse_shape(shape)) is not None:
        return f"{dtype or ''}[{', '.join(map(str, sizes))}]"
    return (dtype or "unknown type") + ("" if literal is None else f" = {literal}")


def weight_of(name: str, dtype: str | None, shape: str | None) -> Weight:
    sizes, width = parse_shape(shape), item_size(dtype or "")
    if sizes is None or width is None or any(isinstance(size, str) for size in sizes):
        return Weight(name, type_text(dtype, shape))
    return Weight(name, type_text(dtype, shape), width * math.prod(map(int, sizes)))


@lru_cache(maxsize=1024)
def short_op(op: str) -> str:
    """Drop the namespace and overload: `aten.add.Tensor` and `aten::add.out` are both `add`."""
    words = op.replace("::", ".").split(".")
    return words[min(1, len(words) - 1)] or op


def settings_text(arguments: str | None) -> str | None:
    """List an operator's stored arguments that are not values of the graph: `dim=1, eps=1e-05`."""
    given = json.loads(arguments) if arguments else {}
    text = ", ".join(
        f"{name}={_argument_text(argument)}"
        for name, argument in given.items()
        if argument is not None and not _holds_only_values(argument)
    )
    if len(text) > _MOST_SETTING_CHARACTERS:
        return text[:_MOST_SETTING_CHARACTERS] + "…"
    return text or None


def _holds_only_values(argument: Any) -> bool:
    if isinstance(argument, list):
        return bool(argument) and all(map(_holds_only_values, argument))
    return isinstance(argument, dict) and ("value" in argument or "graph" in argument)


def _argument_text(argument: Any) -> str:
    if isinstance(argument, list):
        return f"[{', '.join(map(_argument_text, argument))}]"
    if isinstance(argument, dict) and len(argument) == 1:
        return _argument_text(*argument.values())
    return str(argument)
