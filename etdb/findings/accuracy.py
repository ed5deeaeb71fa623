"""Findings about how recorded values differ from a reference."""

from collections.abc import Iterator

from etdb.accuracy import messages
from etdb.accuracy.compare.results import DRIFT, LOST_START, MODEL_INPUTS, Divergence, StepResult
from etdb.accuracy.divergence import (
    describe_drift,
    describe_error,
    describe_region,
    proviso,
    summary,
)
from etdb.findings.finding import Finding, Stake, details
from etdb.findings.quantization import is_quantized
from etdb.overview import Overview

_WHEN_SAVED = "Without `--baseline`, `etdb findings` then uses that."
_CHECK_OTHER = (
    "Compare on real inputs, with `etdb run --input FILE`, or give `etdb accuracy` a lower "
    f"`--atol` and `--save`. {_WHEN_SAVED}"
)


def mismatch(overview: Overview) -> Iterator[Finding]:
    """Report where the values diverge."""
    if overview.accuracy().frame is None:
        return
    results, reference = overview.results, overview.reference
    more = details("accuracy", *overview.compared)
    first = messages.deciding(results)
    if first and (found := first.divergence):
        # Only a cause has a module and a source: any other would point at an innocent layer.
        node, error = first.cause and found.node.target, found.output.error
        yield Finding(
            "mismatch",
            _describe(first, found, reference),
            module=(node.module or None) if node else None,
            source=node.source if node else None,
            code=node.code if node else None,
            amount=error,
            unit=None if error is None else "relative L2 error",
            details=more,
            fix=_fix(found, is_against_run=len(overview.compared) > 1),
            stake=Stake.UNRELIABLE_FIGURE if found.kind == MODEL_INPUTS else Stake.WRONG_OUTPUT,
        )


def agreement(overview: Overview) -> Iterator[Finding]:
    """Report how much was found to agree."""
    if not _is_against_quantized_graph(overview):
        yield from _agreement(overview, "")


def agreement_with_quantized_graph(overview: Overview) -> Iterator[Finding]:
    """Report the same apart, as a model that quantization has ruined still agrees with itself."""
    if _is_against_quantized_graph(overview):
        yield from _agreement(
            overview,
            " That graph is quantized too, so this says nothing of the error that quantization "
            "adds; `etdb quantization` measures that.",
        )


def _is_against_quantized_graph(overview: Overview) -> bool:
    if overview.accuracy().frame is None or len(overview.compared) > 1:
        return False
    return any(not each.is_against_expected for each in overview.results) and is_quantized(overview)


def _agreement(overview: Overview, caveat: str) -> Iterator[Finding]:
    if overview.accuracy().frame is None:
        return
    results = overview.results
    # If nothing was compared, a note says why.
    is_compared = any(node.is_compared for result in results for node in result.nodes)
    if is_compared and not messages.deciding(results):
        gap = messages.why_inconclusive(results)
        words = gap or messages.agreement(results)
        words = words.replace("No cause found", "no difference was found", 1)
        more = details("accuracy", *overview.compared)
        reference = "the quantized graph" if caveat else overview.reference
        found = Finding("accuracy", f"Against {overview.reference}, {words}.{caveat}", details=more)
        if not gap and messages.is_agreement_empty(results):
            yield found._replace(stake=Stake.UNRELIABLE_FIGURE, fix=_CHECK_OTHER)
        else:
            brief = words if gap else f"outputs agree with {reference}"
            yield found._replace(stake=Stake.FACT, summary=brief)


def _describe(result: StepResult, found: Divergence, reference: str) -> str:
    if found.kind == MODEL_INPUTS:
        return f"The values cannot be judged against {reference}, which had different inputs."
    differ = f"The values differ from {reference}"
    if found.kind == DRIFT:
        return f"{differ}, but no single layer is the cause: {describe_drift(result)}."
    is_nan, error = found.output.reference is None, describe_error(found.output, result.mode)
    if region := found.region:
        start = "The run gives NaN" if is_nan else f"{differ} ({error})"
        where = describe_region(found, region)
        return f"{start}, but no single layer can be named: {where}."
    if found.origin == LOST_START:
        return f"{differ} ({error}), because {summary(result)}."
    node = found.node.target
    name = summary(result)
    if not found.layer and node.module and node.module not in name:
        name += f" in {node.module}"
    if is_nan:
        return f"The first NaN comes from {name}."
    why = found.explanation[0].upper() + found.explanation[1:]
    return f"The values first differ from {reference} at {name} ({error}). {why}{proviso(result)}."


def _fix(found: Divergence, is_against_run: bool) -> str:
    if found.fix:
        return found.fix
    if found.kind == MODEL_INPUTS:
        return "Record both sides on the same inputs, as with `etdb run --input FILE`."
    if found.kind == DRIFT:
        return (
            "Use more precision in the layers that `etdb accuracy` lists as adding most. If the "
            f"error is acceptable, give that command a higher `--rtol` and `--save`. {_WHEN_SAVED}"
        )
    if found.region:
        return f"To narrow it down, {found.region.advice}."
    if found.origin == "parameters":
        return "Load the same weights on both sides, with `load_state_dict`, and export again."
    if found.output.reference is None:
        return "Check that layer's inputs, and keep them in range, as with `torch.clamp`."
    # Other weights may be all that is wrong. A run does not log those inside a delegate.
    if found.origin == "unknown" or (found.delegate and is_against_run):
        return (
            "First see that both sides have the same weights, as `load_state_dict` gives them. "
            + _how_to_test_layer(found)
        )
    return _how_to_test_layer(found)


def _how_to_test_layer(found: Divergence) -> str:
    if found.delegate:
        return (
            "Keep that layer out of the delegate, through the partitioner's options, and compare "
            "again. If it then agrees, the fault is the backend's."
        )
    return (
        "Compare that layer's code and arguments on both sides. If they are the same, the fault is "
        "in its kernel: write the layer with other operators, or use another kernel library."
    )
