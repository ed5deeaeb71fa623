"""Pair nodes with the kernels that a record's maps leave out, as those have no debug handle.

They are the calls of mutating custom operators, views of a dynamic shape, kernels that a late pass
made, and the copies that write mutated buffers back. Partitioning reorders a graph, so order alone
does not tell which node a kernel ran. Its neighbours do: they have handles.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from etdb.ingest.link.facts import Step
from etdb.ingest.link.structure import matching
from etdb.ingest.records import kernels
from etdb.ingest.records.ops import Op, Scope, Shape
from etdb.store.rows import grouped


class Pairing(NamedTuple):
    chosen: int  # The instruction's position.
    candidates: list[int]  # All that the files allow, the chosen one included.


class _Neighbours(Struct, frozen=True):
    """The nearest mapped instructions on one side of a node: before it, or after it."""

    steps: frozenset[int] = frozenset()
    #: The candidates of each such node. The node runs after, or before, one of each.
    groups: frozenset[tuple[int, ...]] = frozenset()


def pair_unmapped(
    ops: Sequence[Op],
    placed: Mapping[Op, Sequence[int]],
    steps: Sequence[Step],
    unmapped: Sequence[Step],
    unsure: Container[Op] = (),
) -> dict[Op, Pairing]:
    """Pair one scope's nodes with the `unmapped` kernels among its steps.

    `placed` has the mapped steps that each node may have run in. One that has none, or is `unsure`
    to have run in any, can take a kernel.
    """
    if not unmapped:
        return {}
    flow = _Flow(ops, placed, steps, unmapped, unsure)
    unplaced = grouped((kernels.op_family(op.op), op) for op in ops if flow.may_have_kernel(op))
    if products := [op for family in kernels.DECOMPOSED_LINEAR for op in unplaced.get(family, [])]:
        unplaced["linear"] = sorted([*unplaced.get("linear", []), *products], key=lambda op: op.id)
    by_family: dict[str, list[Step]] = defaultdict(list)
    for step in unmapped:
        family = kernels.kernel_family(step.kernel or "")
        # A quantized kernel adds to its operator's name, as in embedding_byte.
        by_family[family if family in unplaced else family.rpartition("_")[0]].append(step)
    pairs: dict[Op, Pairing] = {}
    for family, own in by_family.items():
        nodes = unplaced.get(family, [])
        pairs |= (found := _match(nodes, own, flow))
        # Where a pass has changed the neighbours too, only the order is left to go by.
        taken = {pairing.chosen for pairing in found.values()}
        positions = [step.position for step in own if step.position not in taken]
        others = [op for op in nodes if op not in found and not placed.get(op)]
        if len(others) == len(positions):
            pairs |= {op: Pairing(at, positions) for op, at in zip(others, positions, strict=True)}
    return pairs


def find_write_backs(
    root: Scope, placed: Mapping[Op, Sequence[int]], steps: Sequence[Step]
) -> dict[int, Op]:
    """Return, by position, the operator whose result each copy writes back to a buffer or input.

    These copies end the method, in the order of the graph's outputs. What was updated in place has
    none.
    """
    copies: list[Step] = []
    for step in reversed(steps if root.mutations else ()):
        if step.kernel == kernels.WRITE_BACK and not step.handles:
            copies.insert(0, step)
        elif step.kind != "free":
            break
    if not copies:
        return {}
    claimed = {position for positions in placed.values() for position in positions}
    flow = _Flow(root.ops, placed, steps, [step for step in steps if step.position not in claimed])
    spare = len(root.mutations) - len(copies)
    found: dict[int, Op] = {}
    mutations = iter(root.mutations)
    for step in copies:
        for op, shape in mutations:
            if spare == 0 or (_fits(step.sizes, shape) and flow.is_copied_by(op, step)):
                found |= {step.position: op} if op else {}
                break
    return found


def _match(nodes: Sequence[Op], steps: Sequence[Step], flow: "_Flow") -> dict[Op, Pairing]:
    """Give each step a node that fits it. Where several do, earlier steps get earlier nodes."""
    if all(op.is_wrapped and op.buffer_id for op in nodes) and all(step.reads for step in steps):
        # The updates of a key cache and a value cache can have the same neighbours. But a program
        # lists its buffers first, and in the graph's order.
        nodes = sorted(nodes, key=lambda op: op.buffer_id or 0)
        steps = sorted(steps, key=lambda step: min(step.reads))
    options = _options(nodes, steps, flow)
    chosen = matching.assign(list(options.values()), dict.fromkeys(range(len(nodes)), 1))
    if chosen is None:
        return {}
    feasible = matching.feasible(list(options.values()), chosen)
    candidates = grouped(
        (index, position) for position, own in zip(options, feasible, strict=True) for index in own
    )
    return {
        nodes[index]: Pairing(position, sorted(candidates[index]))
        for position, index in zip(options, chosen, strict=True)
    }


def _options(nodes: Sequence[Op], steps: Sequence[Step], flow: "_Flow") -> dict[int, list[int]]:
    """Return the indices of the nodes that fit each step, by its position, if there are any."""
    options: dict[int, list[int]] = {step.position: [] for step in steps}
    ordered, positions = sorted(steps, key=lambda step: step.position), sorted(options)
    for index, op in enumerate(nodes):
        earliest, latest = flow.bounds(op)
        for step in ordered[bisect_right(positions, earliest) : bisect_left(positions, latest)]:
            if flow.allows(op, step):
                options[step.position].append(index)
    return {position: fitting for position, fitting in options.items() if fitting}


def _result_sizes(step: Step, op: Op) -> tuple[Shape | None, Shape | None]:
    """Return both results' sizes. A linear kernel keeps the axes that its product merges."""
    if kernels.kernel_family(step.kernel or "") == "linear" and step.sizes and op.sizes:
        return step.sizes[-1:], op.sizes[-1:]
    return step.sizes, op.sizes


def _fits(sizes: Shape | None, declared: Shape | None) -> bool:
    """Return whether a tensor's upper bounds fit a graph's shape. An unknown shape fits any."""
    if sizes is None or declared is None:
        return True
    return len(sizes) == len(declared) and all(
        isinstance(wanted, str) or size == wanted
        for size, wanted in zip(sizes, declared, strict=True)
    )


class _Flow:
    """The mapped instructions around each unplaced node, and around each unmapped kernel."""

    def __init__(
        self,
        ops: Sequence[Op],
        placed: Mapping[Op, Sequence[int]],
        steps: Sequence[Step],
        unmapped: Sequence[Step],
        unsure: Container[Op] = (),
    ) -> None:
        self._placed = placed
        self._readers = grouped((producer, op) for op in ops for producer, _ in op.inputs)
        self._before: dict[Op, _Neighbours] = {}
        self._after: dict[Op, _Neighbours] = {}
        unplaced = [op for op in ops if not placed.get(op) or op in unsure]
        for op in unplaced:
            self._before[op] = self._nearest((p for p, _ in op.inputs), self._before)
        for op in reversed(unplaced):
            self._after[op] = self._nearest(self._direct_readers(op), self._after)
        self._feeders, self._fed = _tensor_neighbours(steps, set(unmapped))

    def _direct_readers(self, op: Op) -> Iterator[Op]:
        """Yield its readers in the program, where a view of a view reads the first one's base."""
        is_view = kernels.op_family(op.op) == "view"
        for reader in self._readers.get(op, ()):
            if not is_view or self._placed.get(reader) or kernels.op_family(reader.op) != "view":
                yield reader

    def _nearest(self, ops: Iterable[Op], known: Mapping[Op, _Neighbours]) -> _Neighbours:
        steps: set[int] = set()
        groups: set[tuple[int, ...]] = set()
        for op in ops:
            own = self._placed.get(op, ())
            steps.update(own)
            if op in known:
                steps |= known[op].steps
                groups |= known[op].groups
            elif own:
                groups.add(tuple(own))
        return _Neighbours(frozenset(steps), frozenset(groups))

    def may_have_kernel(self, op: Op) -> bool:
        if op not in self._before:
            return False
        if kernels.op_family(op.op) != "view":
            return True
        # A view of fixed shape needs no instruction, unless it is of an unplanned input.
        is_static = op.shape is not None and bool(op.inputs)
        is_bypassed = op in self._readers and not any(self._direct_readers(op))
        return not is_static and not is_bypassed

    def bounds(self, op: Op) -> tuple[float, float]:
        """Return the positions between which its neighbours let it run, both excluded."""
        earliest = max(map(min, self._before[op].groups), default=-1)
        return earliest, min(map(max, self._after[op].groups), default=math.inf)

    def allows(self, op: Op, step: Step) -> bool:
        """Return whether the step touches only the node's neighbours, and has its result's size."""
        return (
            self._feeders[step.position] <= self._before[op].steps
            and self._fed[step.position] <= self._after[op].steps
            # What a mutating operator's kernel writes is a placeholder, or one of several results.
            and (op.is_wrapped or _fits(*_result_sizes(step, op)))
        )

    def is_copied_by(self, op: Op | None, step: Step) -> bool:
        """Return whether the step may copy the operator's result; None stands for an input."""
        feeders = self._feeders[step.position]
        if op is None:
            return not feeders
        if op.is_wrapped:  # It worked in place: on the buffer, or on another operator's result.
            producers = self._nearest((producer for producer, _ in op.inputs), self._before)
            return bool(feeders) and op.buffer_id is None and feeders <= producers.steps
        return feeders <= self._nearest([op], self._before).steps


def _tensor_neighbours(
    steps: Sequence[Step], unmapped: set[Step]
) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
    """Return the mapped steps that write what each step reads, and those that read what it writes.

    Both look through unmapped steps. They may be too few, since a static view is a new tensor.
    """
    feeders: dict[int, set[int]] = {}
    sources: dict[int, set[int]] = {}  # By tensor, the mapped steps that it comes from.
    for step in steps:
        feeders[step.position] = {at for tensor in step.reads for at in sources.get(tensor, ())}
        own = feeders[step.position] if step in unmapped else {step.position}
        sources.update(dict.fromkeys(step.writes, own))
    fed: dict[int, set[int]] = {}
    uses: dict[int, set[int]] = defaultdict(set)  # By tensor, the mapped steps that it goes to.
    for step in reversed(steps):
        fed[step.position] = {at for tensor in step.writes for at in uses.pop(tensor, ())}
        for tensor in step.reads:
            uses[tensor] |= fed[step.position] if step in unmapped else {step.position}
    return feeders, fed
