"""Match a delegate's calls to the operators that they were made from. They have no debug handles.

A call starts with every operator of its kind and size as a candidate. Two facts narrow those down:
calls of one kind keep their operators' order, and a call that reads another's result comes from an
operator that reads the other's source. Views, casts and fused patterns are then placed between the
calls around them.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from etdb.ingest.backends.base import EventMismatchError
from etdb.ingest.backends.vulkan import kinds as k
from etdb.ingest.backends.vulkan.partition import (
    DelegatedGraph,
    is_removable,
    kind_of,
    producers_of,
)
from etdb.ingest.records.ops import Op, Shape
from etdb.ingest.records.program import BackendOp

#: Calls that pass a tensor on, and that the backend may have added.
_PASSING = (k.VIEW, k.CAST, k.CLONE, k.PREPACK)

Candidates = dict[int, frozenset[Op]]  # By the call's position.


class CallSource(NamedTuple):
    """What a call was made from."""

    operators: Sequence[Op] = ()
    is_certain: bool = True  # If False, it is one of the operators rather than all of them.
    is_added: bool = False  # The backend added it, to change a type or a layout.


class _Chain:
    """A delegate's calls, and which of them read each other's results."""

    def __init__(self, calls: Sequence[BackendOp]) -> None:
        self.calls = calls
        self.kinds = [k.call_kind(call.op) for call in calls]
        #: The calls that each reads, and that read it, looking through those that pass a tensor on.
        self.producers: list[set[int]] = []
        self.readers: list[set[int]] = [set() for _ in calls]
        for call in calls:
            own = (self.producers[at] if self.kinds[at] in _PASSING else {at} for at in call.inputs)
            self.producers.append(set().union(*own))
        for position in reversed(range(len(calls))):
            passes = self.kinds[position] in _PASSING
            for at in calls[position].inputs:
                self.readers[at] |= self.readers[position] if passes else {position}

    def before_clones(self, position: int) -> list[int]:
        """Return the calls that a call reads, looking only through changes of layout."""
        found = []
        for at in self.calls[position].inputs:
            while self.kinds[at] == k.CLONE and self.calls[at].inputs:
                at = self.calls[at].inputs[0]
            found.append(at)
        return found

    def bias_owner(self, position: int) -> int | None:
        """Return the product whose bias a call may be adding."""
        read = self.before_clones(position) if self.kinds[position] == "add" else []
        return next((at for at in read if k.call_family(self.calls[at].op) in k.WITHOUT_BIAS), None)


def match(calls: Sequence[BackendOp], partition: DelegatedGraph) -> list[CallSource]:
    """Return each call's source. Raise `EventMismatchError` if the calls do not fit the graph."""
    chain = _Chain(calls)
    start = {
        position: candidates
        for position, (call, kind) in enumerate(zip(calls, chain.kinds, strict=True))
        if kind not in (*_PASSING, k.SCALAR)
        and chain.bias_owner(position) is None
        and (candidates := partition.candidates(kind, call.shape))
    }
    # A fused call can move past another of its kind, so data flow alone is tried second.
    for in_order in (True, False):
        solved = _Solver(chain, partition, start).solve(in_order)
        if solved is not None:
            return _Placer(chain, partition, solved).sources()
    raise EventMismatchError("its calls do not fit the operators that the record gives it")


class _Solver:
    """Narrows the candidates of the calls that each have one operator as their source."""

    def __init__(self, chain: _Chain, partition: DelegatedGraph, start: Candidates) -> None:
        self.chain, self.partition, self.candidates = chain, partition, dict(start)
        self.by_kind: dict[str, list[int]] = defaultdict(list)
        for position in start:
            self.by_kind[chain.kinds[position]].append(position)
        self.edges = [
            (at, position)
            for position in start
            for at in sorted(chain.producers[position])
            if at in start
        ]
        self._read: dict[tuple[Op, bool], set[Op]] = {}

    def solve(self, in_order: bool) -> Candidates | None:
        """Return what is left once nothing more can be ruled out; None if a call has nothing."""
        previous = None
        while previous != self.candidates:
            previous = dict(self.candidates)
            for kind, positions in self.by_kind.items():
                if in_order:
                    self._keep_order(positions, self.partition.in_order(kind))
                self._keep_distinct(positions)
            for producer, reader in (*self.edges, *reversed(self.edges)):
                self._keep_connected(producer, reader)
            if not all(self.candidates.values()):
                return None
        return self.candidates

    def _keep_order(self, positions: Sequence[int], groups: Sequence[list[Op]]) -> None:
        places = [group for group in groups for _ in group]
        first = self._earliest(positions, places)
        from_end = self._earliest(positions[::-1], places[::-1])[::-1]
        in_order = _joined(groups)
        ends = list(accumulate(map(len, groups), initial=0))
        for position, start, skipped in zip(positions, first, from_end, strict=True):
            # Both bounds widen to whole groups.
            begin = ends[bisect_right(ends, start) - 1]
            end = ends[bisect_left(ends, len(places) - skipped)]
            self.candidates[position] = self.candidates[position].intersection(in_order[begin:end])

    def _earliest(self, positions: Sequence[int], places: Sequence[list[Op]]) -> list[int]:
        """Return the earliest place that each call can have after the calls before it."""
        found, place = [], 0
        for position in positions:
            while place < len(places) and self.candidates[position].isdisjoint(places[place]):
                place += 1
            found.append(min(place, len(places)))
            place += 1
        return found

    def _keep_distinct(self, positions: Sequence[int]) -> None:
        owners = {op: at for at in positions if len(own := self.candidates[at]) == 1 for op in own}
        for at in positions:
            own = self.candidates[at]
            self.candidates[at] = frozenset(op for op in own if owners.get(op, at) == at)

    def _keep_connected(self, producer: int, reader: int) -> None:
        is_norm = self.chain.kinds[reader] == k.RMS_NORM
        offered = self.candidates[producer]
        read = {op: self._read_by(op, is_norm) & offered for op in self.candidates[reader]}
        self.candidates[reader] = frozenset(op for op in read if read[op])
        self.candidates[producer] = frozenset().union(*read.values())

    def _read_by(self, op: Op, is_norm: bool) -> set[Op]:
        """Return the operators whose results a call that was made from `op` can read."""
        if (op, is_norm) not in self._read:
            members = self.partition.norms.get(op, [op]) if is_norm else [op]
            self._read[op, is_norm] = self.partition.upstream(members, is_removable) - {*members}
        return self._read[op, is_norm]


class _Placer:
    """Finds the sources of the remaining calls, among the operators between their neighbours'."""

    def __init__(self, chain: _Chain, partition: DelegatedGraph, solved: Candidates) -> None:
        self.chain, self.partition = chain, partition
        self.found: dict[int, CallSource] = {}
        self.free = set(partition.operators)  # The operators that no call has.
        for position, candidates in solved.items():
            if "quantize" in chain.kinds[position]:  # The others were folded away around a view.
                shape = chain.calls[position].shape
                candidates = (
                    frozenset(op for op in candidates if _is_same(shape, op.sizes)) or candidates
                )
            source = _one_of(candidates)
            if chain.kinds[position] == k.RMS_NORM and len(candidates) == 1:
                [last] = candidates
                source = CallSource(partition.norms.get(last, [last]))
            self._assign(position, source)

    def sources(self) -> list[CallSource]:
        chain = self.chain
        for position, kind in enumerate(chain.kinds):
            if position not in self.found and kind not in (*_PASSING, k.SCALAR):
                self._assign(position, self._fused(position))
        for position, kind in enumerate(chain.kinds):
            if kind in (k.VIEW, k.CAST):
                self._assign(position, self._view_or_cast(position))
            elif kind == k.CLONE:  # The backend removes the graph's own clones.
                self._assign(position, CallSource(is_added=True))
        return [self.found.get(position, CallSource()) for position in range(len(chain.calls))]

    def _assign(self, position: int, source: CallSource) -> None:
        self.found[position] = source
        if len(source.operators) == 1 or self.chain.kinds[position] not in _PASSING:
            self.free.difference_update(source.operators)

    def _fused(self, position: int) -> CallSource:
        """Place a call that the graph does not spell: a bias, or a pattern such as a rotation."""
        owner = self.chain.bias_owner(position)
        if owner is not None:
            product = self.found[owner]
            after = self.partition.downstream(product.operators, is_removable) & self.free
            added = [op for op in after if kind_of(op) == "add"]
            is_own = not added or any(".addmm" in op.op for op in product.operators)
            return product if is_own else _one_of(added)
        if not self.chain.calls[position].op.startswith("et_vk."):
            return CallSource()
        producers = [self._operators(at) for at in self.chain.producers[position]]
        readers = [self._operators(at) for at in self.chain.readers[position]]
        if not (any(producers) and any(readers)):
            return CallSource()
        is_free = self.free.__contains__
        between = self.partition.downstream(_joined(producers), is_free) & self.free
        between &= self.partition.upstream(_joined(readers), is_free)
        computing = {op for op in between if not is_removable(op)}
        # The views inside the pattern go with it. Those at its edges may have calls of their own.
        inside = self.partition.downstream(computing, is_free)
        self.free -= computing | (inside & self.partition.upstream(computing, is_free))
        return CallSource(_in_graph_order(computing))

    def _view_or_cast(self, position: int) -> CallSource:
        call, kind = self.chain.calls[position], self.chain.kinds[position]
        candidates = self.partition.candidates(kind, call.shape) & self.free
        read = self.chain.before_clones(position)[:1]
        producers = self.chain.producers[position]
        if read and self._operators(read[0]):
            producers = {read[0]}
        is_placed = False
        for neighbours, reach in (
            (producers, self.partition.downstream),
            (self.chain.readers[position], self.partition.upstream),
        ):
            for operators in filter(None, map(self._operators, neighbours)):
                candidates &= reach(operators, is_removable)
                is_placed = True
        if not candidates:
            return CallSource(is_added=True)
        if not is_placed and len(candidates) > 1:
            return _one_of(candidates)
        before = self.chain.calls[read[0]].shape if read else None
        return _one_of(self._first_of_chains(candidates, before, call.shape))

    def _first_of_chains(
        self, candidates: frozenset[Op], before: Shape | None, after: Shape | None
    ) -> set[Op]:
        """Return the views that begin a chain, since the backend merges a chain into its first.

        A fused product may have taken the first views, so those that fit the shapes are preferred.
        """
        reading = {op for op in candidates if _is_same(before, _input_sizes(op))}
        best = {op for op in reading if _is_same(after, op.sizes)} or reading or set(candidates)
        return best - self.partition.downstream(best, is_removable)

    def _operators(self, position: int) -> Sequence[Op]:
        return self.found.get(position, CallSource()).operators


def _one_of(candidates: Iterable[Op]) -> CallSource:
    """Return the source of a call that is one of these. Those of one handle are one layer's."""
    operators = _in_graph_order(candidates)
    handles = {op.handle for op in operators}
    return CallSource(operators, len(operators) == 1 or (len(handles) == 1 and None not in handles))


def _in_graph_order(operators: Iterable[Op]) -> list[Op]:
    return sorted(operators, key=lambda op: op.id)


def _joined(groups: Iterable[Sequence[Op]]) -> list[Op]:
    return [op for group in groups for op in group]


def _input_sizes(op: Op) -> Shape | None:
    return next((producer.sizes for producer in producers_of(op)), None)


def _is_same(shape: Shape | None, sizes: Shape | None) -> bool:
    if shape is None or sizes is None or len(shape) != len(sizes):
        return False
    return all(a == b or isinstance(b, str) for a, b in zip(shape, sizes, strict=True))
