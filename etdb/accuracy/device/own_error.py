"""Judge each call by its own error: what remains when the graph is given the device's inputs."""

import math
from collections.abc import Callable, Sequence

from etdb.accuracy.compare.results import (
    DIFFERS,
    DRIFT,
    REAL_DATA,
    Divergence,
    NodeResult,
    StepResult,
    ValueResult,
)
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.compare.values import Judge
from etdb.accuracy.device.method import Site
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.accuracy.device.values import centred
from etdb.queries.catalog.logged import Key
from etdb.text.numbers import scientific
from etdb.values.snapshots import CallValue


def blame_own_error(
    result: StepResult,
    sites: Sequence[Site],
    graph: StoredGraph,
    forced: Callable[[Key | None], CallValue | None],
    tolerance: Tolerance,
) -> None:
    """Set the own errors, and move the divergence to the first call that is wrong by itself.

    If there is no such call, the divergence is drift.
    """
    judge, wrong, hidden = Judge(REAL_DATA, tolerance), None, None
    for site, node in zip(sites, result.nodes, strict=True):
        errors = []
        for operand, value in zip(site.outputs, node.outputs, strict=True):
            if expected := forced(operand.key):
                zero = graph.zero_point(operand.row.graph_value_id)
                own = judge(value.target, centred(expected, zero))
                errors.append(
                    math.inf if own.error is None and own.verdict == DIFFERS else own.error
                )
                if own.verdict == DIFFERS:
                    wrong = wrong or (node, value)
                elif own.is_too_small:
                    hidden = hidden or (node, value)
        node.own_error = max((e for e in errors if e is not None and e == e), default=None)
    first = next((node for node in result.nodes if node.verdict == DIFFERS), None)
    if first and any(value.is_too_small for value in first.values):
        wrong = hidden or wrong  # It only scales up an error that `atol` let through.
    if first and wrong:
        result.divergence = _wrong_by_itself(*wrong)
    elif first:
        output = next(value for value in first.outputs if value.verdict == DIFFERS)
        why = "given the device's own inputs, every call is within the tolerance"
        result.divergence = Divergence(first, output, "inputs", why, DRIFT)


def _wrong_by_itself(node: NodeResult, output: ValueResult) -> Divergence:
    error = node.own_error or math.inf
    size = f"its relative error is {scientific(error)}" if error < math.inf else "it differs"
    return Divergence(node, output, "neither", f"{size} even on the device's own inputs")
