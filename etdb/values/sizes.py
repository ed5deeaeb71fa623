"""Evaluate a graph's symbolic sizes, such as `(s27 - 3)//2 + 1`, without running them as code."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

_FUNCTIONS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # This overflows at once, where a power of integers could take hours.
    ast.USub: operator.neg,
    "Max": max,
    "Min": min,
    "ToFloat": float,
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("floor", "FloorToInt", "TruncToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    "PowByNatural": math.pow,
}
#: The last two are from deep nesting.
_FAILURES = (
    ArithmeticError,
    KeyError,
    SyntaxError,
    TypeError,
    ValueError,
    MemoryError,
    RecursionError,
)


def size_at(size: int | str, symbols: Mapping[str, int]) -> int | None:
    """Return a size's value, or None if it has a symbol or a function that is not known."""
    if isinstance(size, int):
        return size
    try:
        return int(_value(ast.parse(size, mode="eval").body, symbols))
    except _FAILURES:
        return None


def symbols_in(size: str) -> set[str]:
    return set(re.findall(r"\b[a-z]+\d+\b", size))


def _value(node: ast.expr, symbols: Mapping[str, int]) -> float:
    if isinstance(node, ast.Constant):
        return float(node.value)  # type: ignore[arg-type]
    if isinstance(node, ast.Name):
        return symbols[node.id]
    function: object
    if isinstance(node, ast.BinOp):
        function, operands = type(node.op), [node.left, node.right]
    elif isinstance(node, ast.UnaryOp):
        function, operands = type(node.op), [node.operand]
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        function, operands = node.func.id, node.args
    else:
        raise ValueError(node)
    return float(_FUNCTIONS[function](*(_value(each, symbols) for each in operands)))
