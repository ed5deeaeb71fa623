"""Score the paired nodes of two snapshots."""

import math
from collections.abc import Iterable
from operator import attrgetter

from etdb.accuracy.compare.cause import Arguments, find_divergence
from etdb.accuracy.compare.coverage import node_coverage
from etdb.accuracy.compare.overflow import overflow_level
from etdb.accuracy.compare.pairs import Pairs
from etdb.accuracy.compare.precision_index import is_uninitialised, precision_index, roll_up
from etdb.accuracy.compare.results import (
    AGREES,
    CHECKSUM,
    DIFFERS,
    NOT_COMPARED,
    REAL_DATA,
    SUMMARY,
    NodeResult,
    StepResult,
    ValueResult,
)
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.compare.values import Judge, value_pairs
from etdb.values.snapshots import CallNode, Snapshot

_IS_MISSING = attrgetter("is_missing")


def compare_snapshots(
    target: Snapshot, reference: Snapshot, pairs: Pairs, tolerance: Tolerance
) -> StepResult:
    modes = {best_mode(target), best_mode(reference)}
    mode = modes.pop() if len(modes) == 1 else SUMMARY
    judge, arguments = Judge(mode, tolerance), Arguments()
    results: dict[CallNode, NodeResult] = {}
    # The root counts only if it recorded the model's own inputs and outputs.
    for node in [*target.nodes, target.root] if target.root.values else target.nodes:
        result = results[node] = NodeResult(node, pairs.reference_of(node))
        result.overflow = overflow_level(node)
        children = list(map(results.__getitem__, node.children))
        if children:
            result.worst_index_beneath = _worst_index(children)
        if result.reference is None:
            result.values = [judge(value, None) for value in node.values]
        elif node.kind == "collection":
            _score_collection(result, children)
        else:
            result.values = [judge(*pair) for pair in value_pairs(node, result.reference)]
            result.reference_overflow = overflow_level(result.reference)
            _score(result, mode, arguments)
    divergence = find_divergence(target.root, results, arguments, mode)
    nodes = list(results.values())
    coverage = node_coverage(nodes, reference.nodes)
    unmatched = pairs.unmatched(reference.nodes)
    return StepResult(target, reference, mode, nodes, unmatched, divergence, coverage)


def best_mode(snapshot: Snapshot) -> str:
    """Return the most precise mode in which the snapshot can be compared."""
    mode, has_lost, has_kept = SUMMARY, False, False
    for node in (snapshot.root, *snapshot.nodes):
        for value in node.values:
            if value.read:
                return REAL_DATA
            if value.checksum:
                mode = CHECKSUM
            if not has_kept and value.shape and value.statistics.max is not None:
                has_lost, has_kept = bool(value.missing), not value.missing
    # A tensor dump that has lost all of its files must not pass on its statistics.
    return REAL_DATA if mode == SUMMARY and has_lost else mode


def _score(result: NodeResult, mode: str, arguments: Arguments) -> None:
    if result.target.kind != "root":
        result.precision_index = precision_index(result.target, result.values, mode)
    outputs = [] if is_uninitialised(result.target) else result.outputs
    result.verdict = _verdict({value.verdict for value in outputs}, _has_missing(outputs))
    result.output_error = _largest_error(outputs)
    result.input_error = _largest_error(arguments.inputs(result))
    # Statistics only bound the errors from below, and two such bounds cannot be subtracted.
    before, after = result.input_error, result.output_error
    if mode == REAL_DATA and before is not None and after is not None and math.isfinite(before):
        result.own_error = max(0.0, after - before)


def _score_collection(result: NodeResult, children: list[NodeResult]) -> None:
    has_missing = any(_has_missing(child.values) for child in children)
    index = roll_up(child.precision_index for child in children)
    result.precision_index = None if has_missing and not index else index
    result.verdict = _verdict({child.verdict for child in children}, has_missing)


def _verdict(verdicts: set[str], has_missing: bool) -> str:
    if DIFFERS in verdicts:
        return DIFFERS
    return AGREES if AGREES in verdicts and not has_missing else NOT_COMPARED


def _has_missing(values: Iterable[ValueResult]) -> bool:
    return any(map(_IS_MISSING, values))


def _largest_error(values: list[ValueResult]) -> float | None:
    """Return the largest error, or None if a tensor that may be the worst was not measured."""
    errors = []
    for value in values:
        if value.error is not None:
            errors.append(value.error)
        elif value.is_missing or (value.verdict == DIFFERS and value.target.shape is not None):
            return None
    return max(errors, default=None)


def _worst_index(children: list[NodeResult]) -> float | None:
    indices = (i for child in children for i in (child.precision_index, child.worst_index_beneath))
    return max((index for index in indices if index is not None), default=None)
