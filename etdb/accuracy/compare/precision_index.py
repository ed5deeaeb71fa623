"""msprobe's precision index: 0 for a pass, 0.5 for a warning and 1 for an error."""

from collections.abc import Iterable
from functools import lru_cache

from etdb.accuracy.compare.results import CHECKSUM, REAL_DATA, ValueResult
from etdb.accuracy.compare.statistics import is_non_finite, relative_error
from etdb.values.snapshots import CallNode

PASS, WARNING, ERROR = 0.0, 0.5, 1.0

_ALWAYS_PASS = ("to", "numpy", "__setitem__")


def roll_up(indices: Iterable[float | None]) -> float:
    """Return a collection's index: the worst of its children's, with None as a pass."""
    return max((index or PASS for index in indices), default=PASS)


def bare_op(node: CallNode) -> str:
    """Return `linear` for the operator Functional.linear, and "" for other kinds of node."""
    return _short_op(node.op or "") if node.kind == "operator" else ""


@lru_cache(maxsize=1024)
def _short_op(op: str) -> str:
    return op.split(".")[:2][-1]


def is_uninitialised(node: CallNode) -> bool:
    """Return whether the node's output is uninitialised memory, as that of `empty` is."""
    return node.kind == "operator" and _is_empty(node.op or "")


@lru_cache(maxsize=1024)
def _is_empty(op: str) -> bool:
    return _short_op(op).startswith(("empty", "new_empty"))


def precision_index(node: CallNode, values: list[ValueResult], mode: str) -> float | None:
    """Return the node's index, or None if elements that it depends on are missing."""
    if is_uninitialised(node) or bare_op(node) in _ALWAYS_PASS:
        return PASS
    if mode == CHECKSUM:
        return roll_up(map(_by_checksum, values))
    inputs: list[ValueResult] = []
    outputs: list[ValueResult] = []
    has_missing = False
    for value in values:
        if value.target.is_unread:
            continue
        if _is_hard_error(value):
            return ERROR
        has_missing |= value.is_missing
        (outputs if value.target.role == "output" else inputs).append(value)
    if has_missing:
        return None
    return _by_elements(inputs, outputs) if mode == REAL_DATA else _by_norms(inputs, outputs)


def _by_checksum(value: ValueResult) -> float:
    actual, expected = value.target, value.reference
    if expected is None:
        return WARNING
    is_same = (actual.checksum, actual.literal) == (expected.checksum, expected.literal)
    return PASS if is_same else ERROR


def _is_hard_error(value: ValueResult) -> bool:
    actual, expected = value.target, value.reference
    if expected is None:
        return False
    left, right = actual.statistics, expected.statistics
    return (
        actual.dtype != expected.dtype
        or actual.shape != expected.shape
        or (
            actual.requires_grad != expected.requires_grad
            and None not in (actual.requires_grad, expected.requires_grad)
        )
        or (actual.literal != expected.literal and actual.role != "output")
        or (is_non_finite(left.max, left.min) and not is_non_finite(right.max, right.min))
    )


def _by_norms(inputs: list[ValueResult], outputs: list[ValueResult]) -> float:
    before, after = _worst_norm(inputs), _worst_norm(outputs)
    if before < 0.1 and after > 0.5:
        return ERROR
    return WARNING if after > (10 * before if before else 0.1) else PASS


def _worst_norm(values: list[ValueResult]) -> float:
    worst = 0.0
    for value in values:
        if value.reference:
            error = relative_error(value.target.statistics.norm, value.reference.statistics.norm)
            if error and error > worst:
                worst = error
    return worst


def _by_elements(inputs: list[ValueResult], outputs: list[ValueResult]) -> float:
    (close_before, before), (close_after, after) = _lowest(inputs), _lowest(outputs)
    if close_before > 0.9 and close_after < 0.1:
        return ERROR
    return WARNING if before > 0.9 and before - after > 0.1 else PASS


def _lowest(values: list[ValueResult]) -> tuple[float, float]:
    """Return the lowest share of elements within a thousandth, and the lowest cosine."""
    close = cosine = 1.0
    for value in values:
        if found := value.metrics:  # A NaN is never lower.
            if found.one_thousandth_ratio is not None and found.one_thousandth_ratio < close:
                close = found.one_thousandth_ratio
            if found.cosine is not None and found.cosine < cosine:
                cosine = found.cosine
    return close, cosine
