"""The comparator's results in words."""

from __future__ import annotations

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
    Result,
    ValueResult,
)
from etdb.notes import warn
from etdb.store.names import listed
from etdb.text.numbers import counted
from etdb.values.snapshots import Snapshot

HELD = {REAL_DATA: "whole tensors", CHECKSUM: "checksums", SUMMARY: "statistics"}
_MOST_OTHER_CAUSES = 5


def place(snapshot: Snapshot) -> str:
    rank = "" if snapshot.rank is None else f" rank {snapshot.rank}"
    if snapshot.method is not None:
        return f"iteration {snapshot.iteration} of {snapshot.method}"
    return f"step {snapshot.iteration}{rank}"


def is_pass(results: Sequence[Result]) -> bool:
    """No cause, and not for want of looking."""
    return not any(result.cause for result in results) and _doubt(results) is None


def headline(results: Sequence[Result]) -> str:
    for result in results:
        if result.cause:
            where = f", in {place(result.target)}" if len(results) > 1 else ""
            return f"Cause: {result.cause.node.target.name}{where}"
    return _doubt(results) or "No cause: every output that was compared agrees"


def lines(results: Sequence[Result]) -> list[str]:
    """The first cause in full, the other iterations' in brief, and what was compared."""
    causes = [(result, result.cause) for result in results if result.cause]
    said = _described(causes[0][1], causes[0][0].mode) if causes else []
    others: dict[str, list[str]] = {}
    for result, cause in causes[1:]:
        others.setdefault(cause.node.target.name, []).append(place(result.target))
    for name, places in list(others.items())[:_MOST_OTHER_CAUSES]:
        said.append(f"also: {name}, in {listed(places)}")
    if len(others) > _MOST_OTHER_CAUSES:
        said.append(f"also: {counted(len(others) - _MOST_OTHER_CAUSES, 'more node')}")
    verdicts = Counter(node.verdict for node in _nodes(results))
    held = " and ".join(sorted({HELD[result.mode] for result in results}))
    compared = counted(verdicts[AGREES] + verdicts[DIFFERS], "node")
    return [*said, f"compared: {compared} by {held}, {verdicts[DIFFERS]:,} differing"]


def _described(cause: Cause, mode: str) -> list[str]:
    node, partner = cause.node.target, cause.node.reference
    said = [f"module: {node.module or '(none)'}"]
    if node.source:
        said.append(f"source: {node.source}")
    if node.code:
        said.append(f"code: {node.code}")
    if partner and partner.name != node.name:
        said.append(f"reference: {partner.name}")
    output = cause.output.target.name.removeprefix(f"{node.name}.")
    return [*said, f"{output}: {how_far(cause.output, mode)}", f"why: {cause.explanation}"]


def how_far(output: ValueResult, mode: str) -> str:
    if output.note or output.error is None:
        return output.note or "it differs"
    return f"relative L2 error {'' if mode == REAL_DATA else 'at least '}{output.error:.3g}"


def _doubt(results: Sequence[Result]) -> str | None:
    """Why the lack of a cause proves nothing, if it does not."""
    if not results:
        return "Nothing could be compared"
    for result in results:
        if not any(node.verdict in (AGREES, DIFFERS) for node in result.nodes):
            where = f" in {place(result.target)}" if len(results) > 1 else ""
            return f"Nothing could be compared{where}"
    missing = sum(value.is_missing for node in _nodes(results) for value in node.outputs)
    return f"No cause found, but {counted(missing, 'output')} went uncompared" if missing else None


def remark_on_gaps(results: Sequence[Result]) -> None:
    nodes = _nodes(results)
    ours = sum(node.reference is None for node in nodes)
    theirs = sum(len(result.unmatched_references) for result in results)
    if ours or theirs:
        warn(
            f"unmatched: {counted(ours, 'node')} of the target and {theirs:,} of the reference; "
            "--by unmatched lists them"
        )
    if missing := [value for node in nodes for value in node.values if value.is_missing]:
        warn(f"{counted(len(missing), 'tensor')} not compared; the first: {missing[0].note}")


def warn_of_uncompared(iterations: Sequence[str], method: str | None, why: str) -> None:
    noun, verb = ("iteration", "is") if len(iterations) == 1 else ("iterations", "are")
    whose = f" of {method}" if method else ""
    warn(f"{noun} {listed(iterations)}{whose} {verb} not compared: {why}")


def _nodes(results: Sequence[Result]) -> list[NodeResult]:
    return [node for result in results for node in result.nodes]
