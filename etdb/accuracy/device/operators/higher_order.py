"""Operators that call a nested graph, or another operator."""

from collections.abc import Callable
from typing import Any

import torch

MAX_LOOP_PASSES = 100_000
#: Wraps an operator that writes to its arguments, and returns what was written instead.
FUNCTIONALIZED = "higher_order.auto_functionalized_v2"


def call_nested(op: str, arguments: list[Any], call: Callable[..., list[Any]]) -> list[Any]:
    """Return a node's results. `call(index, *operands)` evaluates one of its nested graphs."""
    kind = op.rpartition(".")[2]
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
    if kind == "wrap_with_autocast":
        device, dtype, is_enabled = arguments[:3]
        if is_enabled and device != "cpu":
            raise ValueError(f"what autocast does on {device} cannot be repeated on the CPU")
        with torch.autocast("cpu", dtype if is_enabled else None, is_enabled, cache_enabled=False):
            return call(0, *arguments[5:])
    raise ValueError("etdb does not evaluate this kind of nested graph")


def call_functionalized(function: Callable[..., Any], arguments: dict[str, Any]) -> list[Any]:
    """Call `function` on copies of `_all_bases`, and return its result and then those copies.

    An argument X that it writes to is given as `_X_base_index`, with more keys if X is a view.
    """
    bases = [base.clone() for base in arguments["_all_bases"]]
    passed = {name: value for name, value in arguments.items() if not name.startswith("_")}

    def view(prefix: str) -> torch.Tensor | None:
        def given(*keys: str) -> list[Any]:
            return [arguments[f"{prefix}_{key}"] for key in keys]

        if (index := arguments[f"{prefix}_base_index"]) is None:
            return None
        base: torch.Tensor = bases[index]
        if f"{prefix}_slice_dim" in arguments:
            dim, start, end = given("slice_dim", "slice_start", "slice_end")
            return base.narrow(dim, start, min(end, base.shape[dim]) - start)
        if f"{prefix}_size" in arguments:
            return base.as_strided(*given("size", "stride", "storage_offset"))
        return base

    for key in arguments:
        if key.endswith("_base_index"):
            prefix = key.removesuffix("_base_index")
            passed[prefix[1:]] = view(prefix)
        elif key.startswith("_") and key.endswith("_length"):
            raise ValueError("etdb does not evaluate an operator that writes to a list of tensors")
    return [function(**passed), *bases]
