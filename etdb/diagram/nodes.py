"""A method's graph as a tree of nodes, each with what the commands say of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

#: The kinds of node. A repeat holds the instances of a repeated block, and a control is an
#: operator, such as `cond`, that holds its branches. A run is a stretch of a very large group.
METHOD, MODULE, REPEAT, RUN = "method", "module", "repeat", "run"
CONTROL, BRANCH = "control", "branch"
OPERATOR, INPUT, OUTPUT = "operator", "input", "output"
#: How an amount is known, unless it was simply measured.
ESTIMATED, AT_LEAST, BELOW = "estimated", "at least", "below"
SHARED, UNKNOWN = "shared", "unknown"


class Amount(NamedTuple):
    """A time, a size or an error."""

    #: None if it is unknown, or shared with other nodes.
    value: float | None
    #: With its unit and marks, such as `≥ 1.2 ms`.
    text: str
    #: As a percentage of the method's time, or of the files' size.
    share: float | None = None
    basis: str | None = None
    #: What it leaves out, what it is shared with, or why it is unknown.
    note: str | None = None


class Weight(NamedTuple):
    name: str
    type: str
    #: By its shape and dtype. A backend may store it otherwise.
    size: int | None = None


class Flow(Struct, eq=False):
    """A value that one node produces and others read."""

    node: DiagramNode
    #: Such as `float32[1, 8]`.
    type: str


class DiagramNode(Struct, eq=False):
    kind: str
    #: A module's path, or an operator's name as the commands print it.
    name: str
    #: A short name, for its box.
    label: str
    #: What an operator calls, or a module's class.
    op: str = ""
    #: The path of the module that it is, or is in.
    module: str = ""
    parent: DiagramNode | None = None
    children: list[DiagramNode] = field(default_factory=list)
    #: Which of how many, if a module is drawn in parts so that no edge leaves it and comes back.
    part: tuple[int, int] | None = None
    inputs: list[Flow] = field(default_factory=list)
    outputs: list[Flow] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)
    arguments: str | None = None
    source: str | None = None
    code: str | None = None
    #: Its operators, counted by where they run: a backend, `CPU` or `unknown`.
    backends: dict[str, int] = field(default_factory=dict)
    #: Its operators, counted by what they compute in.
    precisions: dict[str, int] = field(default_factory=dict)
    #: The delegate calls that it runs in, as positions in `Diagram.partitions`.
    partitions: list[int] = field(default_factory=list)
    #: How many of its operators are ordinary fallbacks.
    fallbacks: int = 0
    #: custom, bookkeeping or fused, for an operator on the CPU that is not an ordinary fallback.
    role: str | None = None
    reason: str | None = None
    fix: str | None = None
    #: The name of the fallback because of which this one exists, if that is another.
    root_cause: str | None = None
    #: These three have a time for each of `Diagram.timings`, or are empty. `total` is with all
    #: that is in it, `own` is less the modules in it, and `whole` is of all a module's nodes.
    total: list[Amount] = field(default_factory=list)
    own: list[Amount | None] = field(default_factory=list)
    whole: list[Amount] = field(default_factory=list)
    bytes: Amount | None = None
    error: Amount | None = None
    is_cause: bool = False
    #: The findings about it, numbered from 1.
    findings: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"  # Its fields lead to the whole graph.

    def walk(self) -> Iterator[DiagramNode]:
        """Yield this node and all that are in it, each before its children."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            if node.children:
                pending += reversed(node.children)

    def instances(self) -> list[DiagramNode]:
        """Return the nodes that a repeat or a run stands for, or else this node alone."""
        if self.kind not in (REPEAT, RUN):
            return [self]
        return [each for child in self.children for each in child.instances()]

    def ancestors(self) -> Iterator[DiagramNode]:
        """Yield the groups around it, innermost first."""
        node = self.parent
        while node is not None:
            yield node
            node = node.parent


class DelegateCall(Struct):
    """One partition of the graph."""

    label: str
    backend: str
    instruction: int | None
    #: None if no graph says.
    operators: int | None = None
    bytes: Amount | None = None
    #: One for each of `Diagram.timings`.
    times: list[Amount] = field(default_factory=list)


class Timing(NamedTuple):
    """What one of each node's times is a time of."""

    phase: str | None
    unit: str
    label: str
    warnings: tuple[str, ...] = ()


class OtherTime(NamedTuple):
    """A row of `latency --by operator` that is not the time of one operator."""

    name: str
    #: Those that share it, or the control whose jumps it is. Overhead has none.
    operators: list[DiagramNode]
    time: Amount


class Measure(NamedTuple):
    """Something to colour the nodes by."""

    title: str
    #: Why no node has it, and what to load.
    missing: str | None = None


class FindingText(NamedTuple):
    text: str
    fix: str | None


class Diagram(Struct):
    """One method."""

    name: str
    #: None if it is drawn from a program's instructions.
    stage: str | None
    root: DiagramNode
    partitions: list[DelegateCall] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    #: For each of `timings`, the time that is in no operator's `total`.
    other_times: list[list[OtherTime]] = field(default_factory=list)
    #: By time, bytes, error, backend and precision.
    measures: dict[str, Measure] = field(default_factory=dict)
    findings: dict[int, FindingText] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def discard(self) -> None:
        """Take the nodes apart, so that their memory is freed without the garbage collector."""
        for node in self.root.walk():
            node.parent = None
            node.outputs.clear()
