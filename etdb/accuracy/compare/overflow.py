"""msprobe's overflow level, which is computed from one side alone."""

from etdb.accuracy.compare.precision_index import bare_op, is_uninitialised
from etdb.accuracy.compare.statistics import is_non_finite
from etdb.values.snapshots import CallNode, CallValue

_MAX_GROWTH = 100
#: Collectives whose first argument only receives, and so may hold anything beforehand.
_RECEIVERS = {
    *("recv", "irecv", "scatter", "all_to_all", "all_to_all_single"),
    *("all_gather", "all_gather_into_tensor", "_all_gather_base"),
    *("reduce_scatter", "reduce_scatter_tensor", "_reduce_scatter_base"),
}


def overflow_level(node: CallNode, has_all_inputs: bool = True) -> str | None:
    """Return critical, high, medium or None. Growth counts only if every input's size is known."""
    if is_uninitialised(node):
        return None
    has_bad_input = has_bad_output = False
    before = after = None  # The largest norms that went in and came out.
    for value in node.values:
        if value.shape is None:
            continue
        if value.role == "input" and (value.is_unread or value.statistics.norm is None):
            has_all_inputs = False
        if value.is_unread:
            continue
        maximum, minimum, mean, norm = value.statistics
        if value.role == "input":
            if is_non_finite(maximum, minimum, mean) and not _is_overwritten(node, value):
                has_bad_input = True
            if before is None or (norm or 0.0) > before:
                before = norm or 0.0
        elif value.role == "output" and value.dtype != "bool":  # A mask cannot overflow.
            has_bad_output = has_bad_output or is_non_finite(maximum, minimum, mean)
            if after is None or (norm or 0.0) > after:
                after = norm or 0.0
    if has_bad_output:
        return "high" if has_bad_input else "critical"
    if has_bad_input:
        return "medium"
    if before is None or not has_all_inputs:
        return None
    return "high" if (after or 0.0) > _MAX_GROWTH * (before or 1) else None


def _is_overwritten(node: CallNode, value: CallValue) -> bool:
    op = bare_op(node)
    receives = op in _RECEIVERS and (node.op or "").startswith("Distributed.")
    is_first = f"{value.name}.".startswith(f"{node.name}.input.0.")
    return is_first and (receives or op == "masked_fill_")
