"""Use the graph to say which layers a difference can have come from, and which were not checked."""

from collections.abc import Collection, Mapping, Sequence

from etdb.accuracy.compare.results import (
    AGREES,
    DIFFERS,
    Coverage,
    NodeResult,
    Region,
    StepResult,
    ValueResult,
)
from etdb.accuracy.device.flow import (
    IterationFlow,
    can_hide_fault,
    is_conversion,
    without_conversions,
)
from etdb.accuracy.device.method import OUTPUTS, DeviceMethod
from etdb.accuracy.device.taps import model_outputs, tap_call
from etdb.queries.catalog.logged import LoggedIteration
from etdb.store.rows import Row
from etdb.text.numbers import counted

_SPLIT = (
    "export with smaller delegates, as XnnpackPartitioner(per_op_mode=True) does, or leave some of "
    "these layers undelegated"
)
_ISOLATE = "run each of these operators alone, since not all of their results can be compared"
LOG_MORE = "log every operator's output, as `etdb run --intermediates` does, and compare again"


class GraphEvidence:
    """Ties one iteration's results to the graph. `ids` gives the value that each output is."""

    def __init__(
        self,
        method: DeviceMethod,
        iteration: LoggedIteration,
        result: StepResult,
        ids: Mapping[ValueResult, int],
    ) -> None:
        assert method.graph is not None
        self.method, self._graph, self._result, self._ids = method, method.graph, result, ids
        self._logged = {value_id for value_id, _ in iteration.outputs_by_key()}
        self._flow = IterationFlow(method.graph, self._logged)
        self._returned = {row.returned_id for row in model_outputs(method.graph) if row.returned_id}
        #: Without the buffers, whose drift counts when a later call's outputs show it.
        self._outputs = {
            row.returned_id
            for row in model_outputs(method.graph)
            if row.returned_id and row.output_role != "buffer_mutation"
        } or self._returned

    def coverage(self, why: str, trusted: Collection[int] = ()) -> Coverage:
        """Count the operators that lead to a compared value.

        The reference took the `trusted` values from the device, so later values agree even if
        those are wrong.
        """
        compared = {id_ for v, id_ in self._ids.items() if v.verdict in (AGREES, DIFFERS)}
        checked = {op.id for op in self._flow.upstream(compared, trusted)}
        needed = self._relevant(self._flow.upstream(self._returned, ()))
        gaps = [layer_name(op) for op in needed if op.id not in checked]
        return Coverage("operator", len(needed) - len(gaps), gaps, why)

    def suspects(self, node: NodeResult, is_forced: bool = False) -> list[Row]:
        """Return the operators between the node's wrong outputs and the last values before them.

        Those are the values that were compared or, with `is_forced`, all that were logged.
        """
        ids, nodes = self._ids, self._result.nodes
        wrong = [value for value in node.outputs if value.verdict == DIFFERS] or node.outputs
        # A call's other outputs may differ only by the error that they inherit.
        wrong = [value for value in node.outputs if value.is_wrong_by_itself] or wrong
        starts = {ids[value] for value in wrong if value in ids}
        earlier = (value for each in nodes[: nodes.index(node)] for value in each.outputs)
        stops = {ids[value] for value in earlier if value in ids and value.verdict == DIFFERS}
        stops |= {id_ for value, id_ in ids.items() if value.verdict == AGREES}
        found = self._flow.upstream(starts, stops | self._logged if is_forced else stops)
        return self._relevant(found) or found

    def do_outputs_agree(self) -> bool:
        """Return whether no differing value reaches an output without an agreeing one after it."""
        agreeing = {id_ for value, id_ in self._ids.items() if value.verdict == AGREES}
        differing = {id_ for value, id_ in self._ids.items() if value.verdict == DIFFERS}
        agreeing -= differing  # In a loop, a value can be both.
        last = self._flow.upstream(self._outputs - agreeing, agreeing)
        return not any(value.id in differing for op in last for value in self._graph.results[op.id])

    def error_of_outputs(self) -> float | None:
        """Return the largest error of the method's outputs, if any was measured."""
        errors = (value.error for value, id_ in self._ids.items() if id_ in self._outputs)
        return max(filter(None, errors), default=None)

    def region(self, operators: Sequence[Row], rows: list[NodeResult]) -> Region:
        """Describe the operators as a region. `rows` are the results that lie in it."""
        delegates = [self.method.delegate_name(op) for op in operators if not is_conversion(op)]
        names = list(dict.fromkeys(filter(None, delegates)))
        place = ""
        if names and all(delegates):
            place = f"inside {names[0] if len(names) == 1 else counted(len(names), 'delegate')}"
        is_logged = any(n.is_compared and n.target.name != OUTPUTS for n in self._result.nodes)
        advice = _ISOLATE if is_logged else LOG_MORE
        if names:
            advice = f"{self.how_to_divide(operators)}; then log the values and compare again"
        return Region(place, layers(operators), len(operators), rows, advice)

    def how_to_divide(self, operators: Sequence[Row]) -> str:
        """Say how to export the model so that values between these operators can be logged."""
        if not (call := tap_call(operators)):
            return _SPLIT
        if self.method.tap_count:
            return f"add these to the taps, as in {call}, or if they are tapped already, {_SPLIT}"
        return f"lower {call}, which returns these layers' values too, or {_SPLIT}"

    def _relevant(self, operators: Sequence[Row]) -> list[Row]:
        executed = self.method.executed
        return [op for op in operators if can_hide_fault(self._graph, op, executed.get(op.id))]

    def is_unlogged_write(self, operator: Row) -> bool:
        """Return whether it changes a buffer in place, so that the runtime does not log that."""
        written = self._graph.results[operator.id][1:]
        return bool(operator.wrapped_op) and not any(each.id in self._logged for each in written)


def layers(operators: Sequence[Row]) -> list[str]:
    """Name the operators' layers, in order: a module, or a line of the model's own code."""
    found: dict[object, str] = {}
    for op in without_conversions(operators):
        found.setdefault(op.module or op.source_id or op.id, layer_name(op))
    return list(found.values())


def layer_name(operator: Row) -> str:
    return str(operator.module or operator.name)
