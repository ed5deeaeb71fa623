"""Describe one iteration's divergence in words: a cause, a region, drift or different inputs."""

import math

from etdb.accuracy.compare.results import (
    AGREES,
    DRIFT,
    LOST_START,
    MODEL_INPUTS,
    REAL_DATA,
    SUMMARY,
    Divergence,
    NodeResult,
    Region,
    StepResult,
    ValueResult,
)
from etdb.store.names import listed
from etdb.text.arguments import option
from etdb.text.numbers import counted, scientific

_MAX_CONTRIBUTORS = 3
#: Drift is said to begin where the error first reaches this share of what passes the tolerance.
_ONSET = 0.1


def headline(result: StepResult) -> str:
    found = _divergence(result)
    if found.kind == MODEL_INPUTS:
        return "Cannot tell the cause: the two sides were given different inputs"
    if found.kind == DRIFT:
        return f"No single cause: {describe_drift(result)}"
    if found.region:
        return f"Cannot name one layer: {describe_region(found, found.region)}"
    return f"Cause: {summary(result)}{proviso(result)}"


def proviso(result: StepResult) -> str:
    """Qualify a cause that rests only on the statistics of the node's inputs."""
    if result.mode == SUMMARY and _divergence(result).origin == "neither":
        return ", unless an earlier layer reordered elements, which statistics cannot show"
    return ""


def summary(result: StepResult) -> str:
    """Name the divergence in a few words."""
    found = _divergence(result)
    if found.kind in (DRIFT, MODEL_INPUTS):
        return "drift" if found.kind == DRIFT else "different inputs"
    if found.region:
        return f"a difference {_where(found.region)}"
    if found.origin == LOST_START:
        return f"the .pte does not store the start of {found.layer}"
    node = found.node.target
    name = found.layer or node.name
    if result.target.method and not found.layer and node.module and node.module not in name:
        name += f" in {node.module}"  # A graph's names for its operators do not give their layers.
    return f"{name}, in {found.delegate}" if found.delegate else name


def details(result: StepResult) -> list[str]:
    found = _divergence(result)
    node, error = found.node.target, describe_error(found.output, result.mode)
    if found.kind == MODEL_INPUTS:
        return ["next: record both sides on the same inputs"]
    if found.kind == DRIFT:
        return _drift_details(result, found)
    state = [f"state: {found.state}"] if found.state else []
    if region := found.region:
        text = [f"layers: {listed(region.layers)}"] if len(region.layers) > 2 else []
        text += [f"seen at: {found.output.target.name}, {error}"]
        text += [f"why: {found.explanation}"] if found.origin == "inputs" else []
        return [*text, *state, f"to narrow it down: {region.advice}"]
    text = [f"module: {node.module or '(none)'}"]
    if node.source:
        text.append(f"source: {node.source}")
    if node.code:
        text.append(f"code: {node.code}")
    if (partner := found.node.reference) and partner.name != node.name:
        text.append(f"reference: {partner.name}")
    fix = [f"fix: {found.fix}"] if found.fix else []
    output = found.output.target.name.removeprefix(f"{node.name}.")
    return [*text, f"{output}: {error}", f"why: {found.explanation}", *state, *fix]


def describe_error(output: ValueResult, mode: str) -> str:
    if output.reference is None:
        return "it holds NaN"
    if output.note or output.error is None:
        return output.note or "it differs"
    bound = "" if mode == REAL_DATA else "at least "
    return f"relative L2 error {bound}{scientific(output.error)}"


def describe_region(found: Divergence, region: Region) -> str:
    if found.growth and math.isfinite(found.growth):
        grows = f"the error grows {scientific(found.growth, 2)}-fold {_where(region)}"
        return f"{grows}, which may be a fault or only amplify earlier error"
    if found.growth:
        return f"the values part {_where(region)}, which earlier rounding may be enough to cause"
    what = "the first NaN" if found.output.reference is None else "the difference"
    return f"{what} arises {_where(region)}"


def _where(region: Region) -> str:
    layers = region.layers
    if len(layers) > 2:
        extent = f"in {len(layers):,} layers from {layers[0]} to {layers[-1]}"
    else:
        extent = f"in {' or '.join(layers)}" if layers else ""
    if len(layers) > 1 and region.operator_count:
        extent += f" ({counted(region.operator_count, 'operator')})"
    return ", ".join(filter(None, (region.place, extent)))


def describe_drift(result: StepResult) -> str:
    found = _divergence(result)
    before = _measured(result.nodes[: result.nodes.index(found.node)])
    end = f"passes the tolerance at {_name(found.node)}"
    if not any(before.values()):
        if result.has_state or found.state:
            return f"error that may be carried over from an earlier iteration {end}"
        return f"error builds up within {_name(found.node)}, and passes the tolerance there"
    crossing = min(found.output.error or math.inf, max(before.values()))
    onset = next(node for node, error in before.items() if error >= _ONSET * crossing)
    return f"error builds up from {_name(onset)} on, and {end}"


def _drift_details(result: StepResult, found: Divergence) -> list[str]:
    text = [f"seen at: {found.output.target.name}, {describe_error(found.output, result.mode)}"]
    if errors := _measured(result.nodes):
        last = list(errors)[-1]
        state = "within" if last.verdict == AGREES else "beyond"
        text.append(
            f"at the end: {scientific(errors[last])} at {_name(last)}, {state} the tolerance"
        )
    own = [(node.own_error, _name(node)) for node in result.nodes if node.own_error]
    if largest := sorted(own, reverse=True)[:_MAX_CONTRIBUTORS]:
        text.append(
            "adds most: " + ", ".join(f"{name} ({scientific(e, 2)})" for e, name in largest)
        )
    advice = (
        f"use more precision in these layers, or raise {option('rtol')} if the error is acceptable"
    )
    return [*text, f"why: {found.explanation}", f"next: {advice}"]


def _measured(nodes: list[NodeResult]) -> dict[NodeResult, float]:
    return {node: node.output_error for node in nodes if node.output_error is not None}


def _name(node: NodeResult) -> str:
    """Name a node by its module. A delegate may hold only a part of that, so name it too."""
    target = node.target
    if target.kind == "module" or target.operator_id is not None or not target.module:
        return target.module or target.name
    is_named = target.name.startswith(target.module)  # As a tap is.
    return target.name if is_named else f"{target.name} in {target.module}"


def _divergence(result: StepResult) -> Divergence:
    assert result.divergence is not None
    return result.divergence
