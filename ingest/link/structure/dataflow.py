"""Use the graph's edges to rule out instructions that a node cannot have run in.

A node cannot run before its producers, and its instruction must read what theirs wrote.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from etdb.ingest.link.facts import Step
from etdb.ingest.records.ops import Op

#: Above this many candidates for each of two nodes, comparing all their pairs is too slow.
MAX_COMPARED_STEPS = 32


class FlowNode(Struct, eq=False):
    """An operator, or a getitem of one, with the instructions that may have computed it."""

    op: Op
    family: str
    steps: Sequence[int] = ()  # The candidate instructions' positions, ascending.
    may_have_none: bool = False  # A pass may have removed it, so that it ran nowhere.
    chosen: int | None = None  # Its instruction in one valid assignment; there may be others.
    producers: list[FlowNode] = field(default_factory=list)
    getitem_of: FlowNode | None = None

    def is_settled(self) -> bool:
        return len(self.steps) + self.may_have_none <= 1


class DataFlow:
    """Narrows the `steps` of one scope's nodes."""

    def __init__(self, nodes: Sequence[FlowNode], steps: Sequence[Step]) -> None:
        self.nodes = nodes
        self.steps = steps
        self.delegates: set[int] = set()
        self.feeders: dict[int, set[int]] = {}  # For each step, those that wrote its inputs.
        writer_of: dict[int, int] = {}
        for step in steps:
            self.feeders[step.position] = {writer_of[t] for t in step.reads if t in writer_of}
            writer_of.update(dict.fromkeys(step.writes, step.position))
            if step.kind == "delegate":
                self.delegates.add(step.position)
                self.feeders[step.position].add(step.position)
        self.knows_tensors = bool(writer_of)

    def narrow(self) -> None:
        earliest, latest = self._apply_lower_bounds(), self._apply_upper_bounds()
        for node in self.nodes:
            if node.getitem_of is not None:
                self._match_getitem(node, node.getitem_of)
            elif earliest[node] == latest.get(node) and earliest[node] in node.steps:
                # A node between two nodes of one delegate is in that delegate too.
                node.may_have_none &= earliest[node] not in self.delegates
            for producer in node.producers if self.knows_tensors else ():
                self._match_tensors(producer, node)

    def _apply_lower_bounds(self) -> dict[FlowNode, int]:
        """Drop the steps that come before a node's producers. Return each node's lower bound."""
        bounds: dict[FlowNode, int] = {}
        ready: dict[FlowNode, int] = {}
        for node in self.nodes:
            bound = -1
            for producer in node.producers:
                bound = max(bound, ready[producer])
            ready[node] = bounds[node] = bound
            if node.steps and node.steps[0] < bound:
                _keep(node, node.steps[bisect_left(node.steps, bound) :])
            if node.steps and not node.may_have_none:
                ready[node] = node.steps[0] + (node.steps[0] not in self.delegates)
        return bounds

    def _apply_upper_bounds(self) -> dict[FlowNode, int]:
        """Drop the steps that come after a node's readers. Return each node's upper bound."""
        bounds: dict[FlowNode, int] = {}
        for node in reversed(self.nodes):
            due = bounds.get(node)
            if due is not None and node.steps and node.steps[-1] > due:
                _keep(node, node.steps[: bisect_right(node.steps, due)])
            if node.steps and not node.may_have_none:
                due = node.steps[-1] - (node.steps[-1] not in self.delegates)
            if due is not None:
                for producer in node.producers:
                    bounds[producer] = min(due, bounds.get(producer, due))
        return bounds

    def _match_tensors(self, producer: FlowNode, reader: FlowNode) -> None:
        """Keep the pairs of steps in which the second reads a tensor that the first wrote."""
        if producer.may_have_none or reader.may_have_none:
            return
        if not 1 < len(producer.steps) * len(reader.steps) <= MAX_COMPARED_STEPS**2:
            return
        pairs = [(a, b) for a in producer.steps for b in reader.steps if a in self.feeders[b]]
        _keep(producer, sorted({a for a, _ in pairs}))
        _keep(reader, sorted({b for _, b in pairs}))

    def _match_getitem(self, getitem: FlowNode, operator: FlowNode) -> None:
        """Keep a getitem with its operator: both are in one delegate, or neither is in any."""
        shared = [step for step in getitem.steps if step in operator.steps]
        kernels = [step for step in operator.steps if step not in self.delegates]
        getitem.may_have_none &= bool(kernels) or operator.may_have_none or not shared
        _keep(getitem, shared)
        _keep(operator, sorted(shared + kernels) if getitem.may_have_none else shared)


def _keep(node: FlowNode, steps: Sequence[int]) -> None:
    """Narrow a node to `steps`, unless that leaves it with no option at all."""
    if len(steps) < len(node.steps) and (steps or node.may_have_none):
        node.steps = steps


def count_options(nodes: Iterable[FlowNode]) -> int:
    """Count the options that remain. Narrowing is done when this stops falling."""
    return sum(len(node.steps) + node.may_have_none for node in nodes)
