"""msprobe's overflow level, which needs only one side."""

from __future__ import annotations

from etdb.compare.index import bare_op, is_uninitialised
from etdb.compare.summaries import is_non_finite
from etdb.snapshots import Node, Value

_GROWTH = 100
#: Collectives whose first argument only receives, and so may hold anything beforehand.
_RECEIVERS = frozenset(
    (
        "recv",
        "irecv",
        "scatter",
        "all_gather",
        "all_gather_into_tensor",
        "_all_gather_base",
        "reduce_scatter",
        "reduce_scatter_tensor",
        "_reduce_scatter_base",
        "all_to_all",
        "all_to_all_single",
    )
)


def overflow_level(node: Node) -> str | None:
    """critical, high, medium or None."""
    if is_uninitialised(node):
        return None
    tensors = [value for value in node.values if value.shape is not None and not value.is_unread]
    inputs = [value for value in tensors if value.role == "input"]
    outputs = [value for value in tensors if value.role == "output"]
    has_bad_input = any(_is_bad(value) and not _is_overwritten(node, value) for value in inputs)
    if any(map(_is_bad, outputs)):
        return "high" if has_bad_input else "critical"
    if has_bad_input:
        return "medium"
    before, after = _largest_norm(inputs), _largest_norm(outputs)
    return "high" if after > _GROWTH * (before or 1) else None


def _is_bad(value: Value) -> bool:
    return is_non_finite(*value.statistics[:3])


def _is_overwritten(node: Node, value: Value) -> bool:
    op = bare_op(node)
    receives = op in _RECEIVERS and (node.op or "").startswith("Distributed.")
    is_first = f"{value.name}.".startswith(f"{node.name}.input.0.")
    return is_first and (receives or op == "masked_fill_")


def _largest_norm(values: list[Value]) -> float:
    return max((value.statistics.norm or 0.0 for value in values), default=0.0)
