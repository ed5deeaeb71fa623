"""Compare one iteration with a test case's expected outputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from etdb.accuracy.compare.results import (
    AGREES,
    DIFFERS,
    Coverage,
    Divergence,
    NodeResult,
    StepResult,
    ValueResult,
)
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import values
from etdb.accuracy.device.by_site import compare_logged, locate, site_evidence
from etdb.accuracy.device.method import OUTPUTS, DeviceMethod, Operand, Site
from etdb.notes import note
from etdb.queries.catalog.logged import LoggedIteration
from etdb.store.rows import Row
from etdb.values.snapshots import CallValue

_EVALUATE = (
    "log every operator's output, and compare with the exported graph, which takes torch, the "
    "model's ETRecord and known inputs"
)


def against_outputs(
    method: DeviceMethod, iteration: LoggedIteration, tolerance: Tolerance
) -> StepResult:
    """Check the outputs and look for NaN, which is all that is possible without the graph."""
    sites = method.sites(iteration, with_all_outputs=True)
    check = partial(_check_outputs, method, iteration, sites, tolerance)
    if iteration.test_case_id in method.cases:
        result = check(method.cases[iteration.test_case_id].get("expected_output", []))
    else:
        # Agreeing with a case shows that it was run. Differing from all of them shows nothing.
        tried = (check(case.get("expected_output", [])) for case in method.cases.values())
        result = next(filter(_is_as_expected, tried), None) or check([])
    result.is_against_expected = True
    is_nan = _find_first_nan(result)
    evidence = site_evidence(method, iteration, sites, result)
    locate(evidence, sites, result, is_forced=is_nan)
    _count_outputs(result, sites)
    if (found := result.divergence) and found.region and not is_nan:
        result.divergence = replace(found, region=replace(found.region, advice=_EVALUATE))
    # Drop the operators that had nothing to be compared with, or they would bury the rest.
    result.nodes = [node for node in result.nodes if node.reference or _non_finite_outputs(node)]
    return result


def _is_as_expected(result: StepResult) -> bool:
    return any(node.verdict == AGREES for node in result.nodes)


def _check_outputs(
    method: DeviceMethod,
    iteration: LoggedIteration,
    sites: Sequence[Site],
    tolerance: Tolerance,
    expected: Sequence[Row],
) -> StepResult:
    # A method returns the buffers that it updated first, if at all; a test case lists none.
    final = sites[-1].outputs if sites and sites[-1].name == OUTPUTS else []
    # The expected outputs of a tapped program may or may not include the taps.
    if method.tap_count and len(expected) > len(final):
        expected = expected[: -method.tap_count]
    wanted = {
        operand.position: row for operand, row in zip(final[::-1], expected[::-1], strict=False)
    }

    def value_of(site: Site, operand: Operand) -> CallValue | None:
        row = wanted.get(operand.position) if site.name == OUTPUTS else None
        return row and values.stored(method.arrays, row)

    reference = method.snapshot(iteration, sites, value_of)
    return compare_logged(method, iteration, sites, reference, tolerance)


def _count_outputs(result: StepResult, sites: Sequence[Site]) -> None:
    """Set the coverage to the method's outputs that were compared."""
    outputs = result.nodes[-1].outputs if sites and sites[-1].name == OUTPUTS else []
    checked = [value for value in outputs if value.verdict in (AGREES, DIFFERS)]
    # Those before the first expected one are buffers that the method updated.
    rest = outputs[outputs.index(checked[0]) :] if checked else outputs
    gaps = [value.target.name for value in rest if value not in checked]
    result.coverage = Coverage("output", len(checked), gaps, "no value is expected of them")


def _non_finite_outputs(node: NodeResult) -> list[ValueResult]:
    read = [value for value in node.outputs if not value.target.is_unread]
    return [value for value in read if not np.isfinite(_statistics(value)).all()]


def _statistics(value: ValueResult) -> list[float]:
    return [number for number in value.target.statistics if number is not None]


def _find_first_nan(result: StepResult) -> bool:
    """Move the divergence to the first call that gave NaN. Return whether there was one."""
    for node in result.nodes:
        for value in _non_finite_outputs(node):
            if _is_as_expected(result):
                note(f"{node.target.name} gives NaN or infinity, but the outputs are as expected")
                return False
            if np.isnan(_statistics(value)).any():  # An infinity is often a mask, and not a fault.
                result.divergence = Divergence(
                    node, value, "unknown", "it is the first to give NaN"
                )
                return True
    return False
