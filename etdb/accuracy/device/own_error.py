"""Judge each call by its own error: what remains when the graph is given the device's inputs."""

import math
from collections.abc import Callable, Collection, Sequence

from etdb.accuracy.compare.results import (
    AGREES,
    DIFFERS,
    DRIFT,
    NOT_COMPARED,
    REAL_DATA,
    Divergence,
    NodeResult,
    StepResult,
    ValueResult,
)
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.compare.values import Judge
from etdb.accuracy.device.flow import IterationFlow, is_conversion
from etdb.accuracy.device.method import Site
from etdb.accuracy.device.requantizing import MAX_ROUNDING, NOISE_FACTOR, is_one_layer, scale_ids
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.accuracy.device.values import are_identical, centred
from etdb.queries.catalog.logged import Key
from etdb.text.numbers import scientific
from etdb.values.snapshots import CallValue

ValueOf = Callable[[Key | None], CallValue | None]


class OwnJudge:
    """Judges a logged value against what the graph computes from the logged values before it.

    Only a value that was quantized since those gets the wider tolerance of a quantized graph, and
    not if one layer that quantizes each token made it, since both sides then round alike.
    A value that a delegate computed in float16 gets the wider tolerance too.
    """

    def __init__(
        self,
        graph: StoredGraph,
        logged: Collection[Key],
        plain: Tolerance,
        quantized: Tolerance,
        in_float16: Collection[int],
    ) -> None:
        self._in_float16 = in_float16
        self._graph, self._logged = graph, {value_id for value_id, _ in logged}
        self._flow = IterationFlow(graph, self._logged)
        self._plain, self._quantized = Judge(REAL_DATA, plain), Judge(REAL_DATA, quantized)
        self._one_layer = Judge(REAL_DATA, Tolerance(MAX_ROUNDING, plain.atol))
        self._is_one_tolerance = plain == quantized

    def __call__(self, value_id: int, actual: CallValue, expected: CallValue) -> ValueResult:
        expected = centred(expected, self._graph.zero_point(value_id))
        if are_identical(actual, expected) and not actual.is_unread:  # As most are.
            return ValueResult(actual, expected, AGREES, 0.0)
        return self._judge_of(value_id)(actual, expected)

    def _judge_of(self, value_id: int) -> Judge:
        operators = () if self._is_one_tolerance else self._flow.upstream([value_id], self._logged)
        if any(op.id in self._in_float16 for op in operators):
            return self._quantized
        if not any("quantize" in op.op or is_conversion(op) for op in operators):
            return self._plain
        return self._one_layer if is_one_layer(self._graph, operators) else self._quantized

    def may_be_noise(self, key: Key, own: ValueResult, requantized: ValueOf) -> bool:
        """Return whether the graph moves about as far when its own activations round anew."""
        if self._is_one_tolerance or own.error is None or own.reference is None:
            return False
        if len(scale_ids(self._graph, self._flow.upstream([key[0]], self._logged))) < 2:
            return False
        other = requantized(key)
        other = other and centred(other, self._graph.zero_point(key[0]))
        noise = other and self._quantized(other, own.reference).error
        return own.error <= NOISE_FACTOR * (noise or 0.0)

    def is_narrowed(self, value_id: int) -> bool:
        """Return whether its tolerance is below that of the graph as a whole."""
        return not self._is_one_tolerance and self._judge_of(value_id) is not self._quantized


def blame_own_error(
    result: StepResult,
    sites: Sequence[Site],
    forced: ValueOf,
    requantized: ValueOf,
    judge: OwnJudge,
) -> set[int]:
    """Set the own errors, and move the divergence to the first call that is wrong by itself.

    If there is no such call, the divergence is drift. Return the ids of the values that cannot be
    judged, since rounding alone may explain their error.
    """
    wrong, hidden, noisy = None, None, set()
    for site, node in zip(sites, result.nodes, strict=True):
        errors = []
        for operand, value in zip(site.outputs, node.outputs, strict=True):
            if operand.key and (expected := forced(operand.key)):
                own = judge(operand.key[0], value.target, expected)
                errors.append(
                    math.inf if own.error is None and own.verdict == DIFFERS else own.error
                )
                if own.verdict == DIFFERS and judge.may_be_noise(operand.key, own, requantized):
                    noisy.add(operand.key[0])
                    value.verdict, value.note = NOT_COMPARED, "rounding may explain its error"
                    if all(each.verdict != DIFFERS for each in node.outputs):
                        node.verdict = NOT_COMPARED
                elif own.verdict == DIFFERS:
                    wrong, value.is_wrong_by_itself = wrong or (node, value), True
                    if judge.is_narrowed(operand.key[0]):
                        node.verdict = value.verdict = DIFFERS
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
    elif noisy:
        result.divergence = None
    return noisy


def _wrong_by_itself(node: NodeResult, output: ValueResult) -> Divergence:
    error = node.own_error or math.inf
    size = f"its relative error is {scientific(error)}" if error < math.inf else "it differs"
    return Divergence(node, output, "neither", f"{size} even on the device's own inputs")
