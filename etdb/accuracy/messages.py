"""Describe a comparison's results in words."""

from collections import Counter
from collections.abc import Sequence

from etdb.accuracy.compare.results import (
    AGREES,
    CHECKSUM,
    DIFFERS,
    REAL_DATA,
    SUMMARY,
    Cause,
    NodeResult,
    StepResult,
    ValueResult,
)
from etdb.notes import warn
from etdb.store.names import listed
from etdb.store.rows import grouped
from etdb.text.arguments import option
from etdb.text.numbers import counted, scientific
from etdb.values.snapshots import Snapshot

MODE_CONTENTS = {REAL_DATA: "whole tensors", CHECKSUM: "checksums", SUMMARY: "statistics"}
_MAX_OTHER_CAUSES = 5


def iteration_label(snapshot: Snapshot) -> str:
    rank = "" if snapshot.rank is None else f" rank {snapshot.rank}"
    if snapshot.method is not None:
        return f"iteration {snapshot.iteration} of {snapshot.method}"
    return f"step {snapshot.iteration}{rank}"


def is_pass(results: Sequence[StepResult]) -> bool:
    """Return whether no cause was found, and the comparison was complete enough to show it."""
    return not any(result.cause for result in results) and _why_inconclusive(results) is None


def headline(results: Sequence[StepResult]) -> str:
    for result in results:
        if result.cause:
            where = f", in {iteration_label(result.target)}" if len(results) > 1 else ""
            return f"Cause: {result.cause.node.target.name}{where}"
    return _why_inconclusive(results) or "No cause: every output that was compared agrees"


def lines(results: Sequence[StepResult]) -> list[str]:
    """Describe the first cause in full, other iterations' causes briefly, and what was compared."""
    causes = [(result, result.cause) for result in results if result.cause]
    text = _describe_cause(causes[0][1], causes[0][0].mode) if causes else []
    others = grouped((c.node.target.name, iteration_label(r.target)) for r, c in causes[1:])
    for name, labels in list(others.items())[:_MAX_OTHER_CAUSES]:
        text.append(f"also: {name}, in {listed(labels)}")
    if len(others) > _MAX_OTHER_CAUSES:
        text.append(f"also: {counted(len(others) - _MAX_OTHER_CAUSES, 'more node')}")
    verdicts = Counter(node.verdict for node in _nodes(results))
    contents = " and ".join(sorted({MODE_CONTENTS[result.mode] for result in results}))
    compared = counted(verdicts[AGREES] + verdicts[DIFFERS], "node")
    return [*text, f"compared: {compared} by {contents}, {verdicts[DIFFERS]:,} differing"]


def _describe_cause(cause: Cause, mode: str) -> list[str]:
    node, partner = cause.node.target, cause.node.reference
    text = [f"module: {node.module or '(none)'}"]
    if node.source:
        text.append(f"source: {node.source}")
    if node.code:
        text.append(f"code: {node.code}")
    if partner and partner.name != node.name:
        text.append(f"reference: {partner.name}")
    output = cause.output.target.name.removeprefix(f"{node.name}.")
    return [*text, f"{output}: {describe_error(cause.output, mode)}", f"why: {cause.explanation}"]


def describe_error(output: ValueResult, mode: str) -> str:
    if output.note or output.error is None:
        return output.note or "it differs"
    bound = "" if mode == REAL_DATA else "at least "
    return f"relative L2 error {bound}{scientific(output.error)}"


def _why_inconclusive(results: Sequence[StepResult]) -> str | None:
    """Return why finding no cause proves nothing, or None if the comparison was complete."""
    if not results:
        return "Nothing could be compared"
    for result in results:
        if not any(node.verdict in (AGREES, DIFFERS) for node in result.nodes):
            where = f" in {iteration_label(result.target)}" if len(results) > 1 else ""
            return f"Nothing could be compared{where}"
    missing = sum(value.is_missing for node in _nodes(results) for value in node.outputs)
    return f"No cause found, but {counted(missing, 'output')} went uncompared" if missing else None


def warn_of_gaps(results: Sequence[StepResult]) -> None:
    nodes = _nodes(results)
    targets = sum(node.reference is None for node in nodes)
    references = sum(len(result.unmatched_references) for result in results)
    if targets or references:
        warn(
            f"unmatched: {counted(targets, 'node')} of the target "
            f"and {references:,} of the reference; {option('by', 'unmatched')} lists them"
        )
    if missing := [value for node in nodes for value in node.values if value.is_missing]:
        warn(f"{counted(len(missing), 'tensor')} not compared; the first: {missing[0].note}")


def warn_of_uncompared(iterations: Sequence[str], method: str | None, why: str) -> None:
    noun, verb = ("iteration", "is") if len(iterations) == 1 else ("iterations", "are")
    owner = f" of {method}" if method else ""
    warn(f"{noun} {listed(iterations)}{owner} {verb} not compared: {why}")


def _nodes(results: Sequence[StepResult]) -> list[NodeResult]:
    return [node for result in results for node in result.nodes]
