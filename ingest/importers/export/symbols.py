"""Format symbolic sizes as expressions. Newer releases of torch record sympy's `srepr`."""

import ast
import re
from functools import lru_cache

_MAX_LENGTH = 10_000
_SREPR = re.compile(r"\b(Symbol|Integer|Float|Rational)\(")

# Precedences, lowest first.
_COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
_INFIX = {
    "Equality": (" == ", _COMPARISON),
    "Unequality": (" != ", _COMPARISON),
    "LessThan": (" <= ", _COMPARISON),
    "StrictLessThan": (" < ", _COMPARISON),
    "GreaterThan": (" >= ", _COMPARISON),
    "StrictGreaterThan": (" > ", _COMPARISON),
    "Add": (" + ", _SUM),
    "Mul": ("*", _PRODUCT),
    "Rational": ("/", _PRODUCT),
    "FloorDiv": ("//", _PRODUCT),
    "Pow": ("**", _POWER),
}


@lru_cache(maxsize=1024)
def readable(expression: str) -> str:
    """Format `Mul(Integer(2), Symbol('s27'))` as `2*s27`. Return anything else as it is."""
    # No real symbol has an escape, and one could stand for a character that cannot be stored.
    if len(expression) > _MAX_LENGTH or "\\" in expression or not _SREPR.search(expression):
        return expression
    try:
        return _format(ast.parse(expression, mode="eval").body)[0]
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The last two: deep nesting.
        return expression


def _format(node: ast.expr) -> tuple[str, int]:
    """Return the text of an expression, and its precedence."""
    if isinstance(node, ast.Constant):
        return str(node.value), _ATOM
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args):
        return ast.unparse(node), _ATOM
    name = node.func.id
    operands = [_format(argument) for argument in node.args]
    if name in ("Symbol", "Integer", "Float"):
        return operands[0]
    if name not in _INFIX:
        return f"{name}({', '.join(written for written, _ in operands)})", _ATOM
    sign, precedence = _INFIX[name]
    joined = sign.join(
        f"({written})" if inner <= precedence else written for written, inner in operands
    )
    if name == "Mul" and joined.startswith("-1*"):
        joined = "-" + joined.removeprefix("-1*")
    return joined.replace(" + -", " - "), precedence
