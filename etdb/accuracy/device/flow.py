"""Follow a graph's values upstream, to the operators that could have changed them."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records import kernels
from etdb.ingest.records.kernels import is_dynamic_view
from etdb.store.rows import Row


class IterationFlow:
    """The data flow of one iteration. `logged` has the ids of the values that the device logged."""

    def __init__(self, graph: StoredGraph, logged: Iterable[int]) -> None:
        self._graph = graph
        self._ran = {graph.values[value_id].scope_id for value_id in logged}

    def upstream(self, starts: Iterable[int], stops: Collection[int]) -> list[Row]:
        """Return in order the operators that computed `starts`, going back no further than `stops`.

        An operator with nested graphs, such as `cond`, is replaced by the operators in them.
        """
        graph = self._graph
        pending, seen = list(starts), set[int]()
        while pending:
            producer = graph.values[pending.pop()].operator_id
            if producer is not None and producer not in seen:
                seen.add(producer)
                reads = (*graph.reads[producer], *self._returned_by_bodies(producer))
                pending += (id_ for id_ in reads if id_ not in stops)
        return [graph.operators[id_] for id_ in sorted(seen) if id_ not in graph.bodies]

    def _returned_by_bodies(self, operator_id: int) -> Iterator[int]:
        """Yield what its nested graphs return, leaving out a branch that was not taken."""
        scopes = self._graph.bodies.get(operator_id, [])
        for scope in [scope for scope in scopes if scope in self._ran] or scopes:
            yield from self._graph.returned(scope)


def is_conversion(operator: Row) -> bool:
    """Return whether the operator quantizes, dequantizes, or chooses the parameters for that.

    Unlike `operator_kinds.is_conversion`, this leaves out torchao's `quantize_affine` and
    `dequantize_affine`. They are traced inside their layer's own call, and so count as that layer.
    """
    return "quantize_per_" in operator.op or "choose_qparams" in operator.op


def without_conversions(operators: Sequence[Row]) -> Sequence[Row]:
    """Drop quantize and dequantize operators, which belong to the layer beside them."""
    return [op for op in operators if not is_conversion(op)] or operators


def can_hide_fault(graph: StoredGraph, operator: Row, instruction: Row | None) -> bool:
    """Return False for shape arithmetic, uninitialised memory, and views that run no code."""
    family = kernels.op_family(operator.op)
    runs_code = instruction is not None and not is_dynamic_view(instruction.kernel)
    if "empty" in family or (kernels.can_vanish(family) and not runs_code):
        return False
    return any(value.shape is not None for value in graph.results[operator.id])
