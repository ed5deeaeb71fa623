"""Narrowing down where nodes ran: none runs before what it reads, and it reads what they wrote."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from etdb.ingest.link.facts import Step
from etdb.ingest.records.ops import Op

#: Comparing every pair of two longer lists of instructions costs more than it settles.
MAX_TRACED_STEPS = 32


class Node(Struct, eq=False):
    """An operator, or a getitem of one, and the instructions that may have computed it."""

    op: Op
    family: str
    steps: Sequence[int] = ()  # Ascending.
    may_have_none: bool = False  # It may be outside every delegate, and yet be no instruction.
    chosen: int | None = None  # Its instruction in one arrangement that fits all that is known.
    producers: list[Node] = field(default_factory=list)
    getitem_of: Node | None = None


class Flow:
    """Narrows the `steps` of one scope's nodes. It never leaves a node with nowhere to be."""

    def __init__(self, nodes: Sequence[Node], steps: Iterable[Step]) -> None:
        self.nodes = nodes
        self.delegates: set[int] = set()
        self.feeders: dict[int, set[int]] = {}
        writer_of: dict[int, int] = {}
        for step in steps:
            self.feeders[step.position] = {writer_of[t] for t in step.reads if t in writer_of}
            writer_of.update(dict.fromkeys(step.writes, step.position))
            if step.kind == "delegate":
                self.delegates.add(step.position)
                self.feeders[step.position].add(step.position)
        self.knows_tensors = bool(writer_of)

    def narrow(self) -> None:
        earliest, latest = self._earliest(), self._latest()
        for node in self.nodes:
            if node.getitem_of is not None:
                self._follow_operator(node, node.getitem_of)
            elif earliest[node] == latest.get(node) and earliest[node] in node.steps:
                # Between two nodes of one delegate, and a partition has no holes.
                node.may_have_none &= earliest[node] not in self.delegates
            for producer in node.producers if self.knows_tensors else ():
                self._trace(producer, node)

    def _earliest(self) -> dict[Node, int]:
        """Apply, and return, the first instruction that each node's inputs allow."""
        bounds: dict[Node, int] = {}
        ready: dict[Node, int] = {}
        for node in self.nodes:
            ready[node] = bounds[node] = max((ready[p] for p in node.producers), default=-1)
            _keep(node, node.steps[bisect_left(node.steps, bounds[node]) :])
            if node.steps and not node.may_have_none:
                ready[node] = node.steps[0] + (node.steps[0] not in self.delegates)
        return bounds

    def _latest(self) -> dict[Node, int]:
        bounds: dict[Node, int] = {}
        for node in reversed(self.nodes):
            due = bounds.get(node)
            if due is not None:
                _keep(node, node.steps[: bisect_right(node.steps, due)])
            if node.steps and not node.may_have_none:
                due = node.steps[-1] - (node.steps[-1] not in self.delegates)
            for producer in node.producers if due is not None else ():
                assert due is not None
                bounds[producer] = min(due, bounds.get(producer, due))
        return bounds

    def _trace(self, producer: Node, reader: Node) -> None:
        if producer.may_have_none or reader.may_have_none:
            return
        if not 1 < len(producer.steps) * len(reader.steps) <= MAX_TRACED_STEPS**2:
            return
        pairs = [(a, b) for a in producer.steps for b in reader.steps if a in self.feeders[b]]
        _keep(producer, sorted({a for a, _ in pairs}))
        _keep(reader, sorted({b for _, b in pairs}))

    def _follow_operator(self, getitem: Node, operator: Node) -> None:
        """A getitem is in a delegate exactly if its operator is in that one."""
        shared = [step for step in getitem.steps if step in operator.steps]
        kernels = [step for step in operator.steps if step not in self.delegates]
        getitem.may_have_none &= bool(kernels) or operator.may_have_none or not shared
        _keep(getitem, shared)
        _keep(operator, sorted(shared + kernels) if getitem.may_have_none else shared)


def _keep(node: Node, steps: Sequence[int]) -> None:
    if len(steps) < len(node.steps) and (steps or node.may_have_none):
        node.steps = steps


def breadth(nodes: Iterable[Node]) -> int:
    """How much is still open. Narrowing is done when this stops falling."""
    return sum(len(node.steps) + node.may_have_none for node in nodes)
