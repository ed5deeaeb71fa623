"""Describe a comparison's results in words."""

import math
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from etdb.accuracy import divergence
from etdb.accuracy.compare.results import (
    AGREES,
    CHECKSUM,
    DIFFERS,
    DRIFT,
    REAL_DATA,
    SUMMARY,
    Coverage,
    NodeResult,
    StepResult,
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


def _iteration_labels(snapshots: Sequence[Snapshot]) -> str:
    method = snapshots[0].method
    if len(snapshots) > 1 and method and all(each.method == method for each in snapshots):
        return f"iterations {listed([str(each.iteration) for each in snapshots])} of {method}"
    return listed(list(map(iteration_label, snapshots)))


def _call_label(result: StepResult) -> str:
    return iteration_label(result.target) + (f" ({result.phase})" if result.phase else "")


def is_pass(results: Sequence[StepResult]) -> bool:
    """Return whether nothing diverges, and the comparison was complete enough to show it."""
    return deciding(results) is None and why_inconclusive(results) is None


def deciding(results: Sequence[StepResult]) -> StepResult | None:
    """Return the first iteration that diverges, preferring one with more than drift."""
    diverging = [
        (each.divergence.kind == DRIFT, each)
        for each in results
        if each.divergence and each.diverges
    ]
    return min(diverging, key=itemgetter(0))[1] if diverging else None


def headline(results: Sequence[StepResult]) -> str:
    if first := deciding(results):
        where = f", in {_call_label(first)}" if len(results) > 1 else ""
        return divergence.headline(first) + where
    return why_inconclusive(results) or f"No cause: {agreement(results)}"


def agreement(results: Sequence[StepResult]) -> str:
    """Say what was found to agree, in a comparison that passed."""
    what = "every compared output agrees"
    if amplified := max(result.amplified_error or 0 for result in results):
        own = max(node.own_error or 0 for node in _nodes(results))
        what = (
            f"each call agrees to {scientific(own, 2)} on the device's own inputs, though dynamic "
            f"quantization amplifies that rounding to {scientific(amplified, 2)} at the outputs"
        )
    elif any(result.divergence for result in results):
        what = (
            "rounding builds up on the way, but the outputs agree and so does each call by itself"
        )
    elif any(result.mode == SUMMARY for result in results):
        what = "the statistics of every compared output agree"
    caveat = next(filter(None, map(_caveat, results)), "")
    return ". ".join([f"{what} ({_checked(results)} checked){caveat}", *_assumptions(results)])


def _assumptions(results: Sequence[StepResult]) -> list[str]:
    return list(dict.fromkeys(each for result in results for each in result.assumptions))


def is_agreement_empty(results: Sequence[StepResult]) -> bool:
    """Return whether outputs agree only by being NaN on both sides, or too small to judge."""
    return any(map(_why_empty, results))


def _caveat(result: StepResult) -> str | None:
    """Say why it proves little that the last outputs agree, if that is so."""
    tapped = ". Tapping can change fusion, and so hide a fault that the untapped build has"
    return _why_empty(result) or (tapped if result.is_tapped else None)


def _why_empty(result: StepResult) -> str | None:
    compared = [node for node in result.nodes if node.is_compared]
    if compared and _gives_nan(compared[-1]):
        return (
            f", but both sides give NaN, first at {next(filter(_gives_nan, compared)).target.name}"
        )
    if compared and any(value.is_too_small for value in compared[-1].outputs):
        return f", but the last is too small to judge without a lower {option('atol')}"
    return None


def _gives_nan(node: NodeResult) -> bool:
    compared = (value for value in node.outputs if value.verdict == AGREES)
    return any(math.isnan(value.target.statistics.max or 0) for value in compared)


def lines(results: Sequence[StepResult]) -> list[str]:
    """Describe the first divergence in full, the others briefly, and what was checked."""
    first = deciding(results)
    text = divergence.details(first) if first else []
    if not first and (drifting := next((each for each in results if each.divergence), None)):
        text.append(f"drift: {divergence.describe_drift(drifting)}")
    rest = (each for each in results if each.diverges and each is not first)
    others = grouped((divergence.summary(each), each.target) for each in rest)
    for name, snapshots in list(others.items())[:_MAX_OTHER_CAUSES]:
        text.append(f"also: {name}, in {_iteration_labels(snapshots)}")
    if len(others) > _MAX_OTHER_CAUSES:
        text.append(f"also: {counted(len(others) - _MAX_OTHER_CAUSES, 'more node')}")
    compared = [result for result in results if _has_compared(result)]
    if not compared:
        return text
    verdicts = Counter(node.verdict for node in _nodes(results))
    contents = " and ".join(sorted({MODE_CONTENTS[result.mode] for result in compared}))
    count = counted(verdicts[AGREES] + verdicts[DIFFERS], "node")
    text.append(f"compared: {count} by {contents}, {verdicts[DIFFERS]:,} differing")
    text += _state_lines(results)
    if not is_pass(results):
        text += [f"assumed: {each[0].lower()}{each[1:]}" for each in _assumptions(results)]
    if gapped := [each for each in _coverages(compared) if each.gaps]:
        text += [f"checked: {_checked(compared)}"] if first else []
        text += [f"not checked: {listed(unchecked(results))}", f"because: {gapped[0].why}"]
    return text


def _state_lines(results: Sequence[StepResult]) -> list[str]:
    """Say through how many calls the mutable buffers were followed."""
    calls = [result for result in results if result.has_state]
    if len(calls) == 1:
        return ["calls: only 1, so no later call checked the state that it left"]
    phases = Counter(result.phase.partition(" ")[0] for result in calls if result.phase)
    kinds = ", ".join(f"{count:,} {phase}" for phase, count in phases.items())
    text = (
        f"calls: {len(calls):,}{kinds and f' ({kinds})'}, with state carried from each to the next"
    )
    return [text] if calls else []


def why_inconclusive(results: Sequence[StepResult]) -> str | None:
    """Return why finding no cause proves nothing, or None if the comparison was complete."""
    empty = [result.target for result in results if not _has_compared(result)]
    if len(empty) == len(results):
        return "Nothing could be compared"
    if empty:
        return f"No cause found, but nothing could be compared in {_iteration_labels(empty)}"
    if missing := sum(value.is_missing for node in _nodes(results) for value in node.outputs):
        return f"No cause found, but {counted(missing, 'output')} went uncompared"
    if any(result.coverage.gaps for result in results):
        return f"No cause found, but only {_checked(results)} could be checked"
    return None


def unchecked(results: Sequence[StepResult]) -> list[str]:
    """Name the layers, nodes or outputs in which a fault would have gone unnoticed."""
    return list(dict.fromkeys(name for result in results for name in result.coverage.gaps))


def suspects(results: Sequence[StepResult]) -> list[str]:
    """Name the layers of the region that the headline gives, if it gives one."""
    first = deciding(results)
    region = first and first.divergence and first.divergence.region
    return list(region.layers) if region else []


def _has_compared(result: StepResult) -> bool:
    return any(node.is_compared for node in result.nodes)


def _coverages(results: Sequence[StepResult]) -> list[Coverage]:
    """Return each method's coverage, in the iteration that has the most gaps."""
    by_method = grouped((result.target.method, result.coverage) for result in results)
    return [max(own, key=lambda each: len(each.gaps)) for own in by_method.values()]


def _checked(results: Sequence[StepResult]) -> str:
    """Count what was checked: `all 43 operators`, `40 of 43 operators`."""
    parts = []
    for unit, own in grouped((each.unit, each) for each in _coverages(results)).items():
        checked, gaps = sum(each.checked for each in own), sum(len(each.gaps) for each in own)
        share = f"{checked:,} of " if gaps else "all " if checked > 1 else ""
        parts.append(f"{share}{counted(checked + gaps, unit)}")
    return " and ".join(parts)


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
