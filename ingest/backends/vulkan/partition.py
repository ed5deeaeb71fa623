"""The operators that were handed to the backend: their order, and how data flows between them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from etdb.ingest.backends.vulkan import kinds as k
from etdb.ingest.records.ops import Op, Shape, group_by_handle


class DelegatedGraph:
    def __init__(self, operators: Sequence[Op], handles: Sequence[int]) -> None:
        self.operators = operators
        self._places = _places(operators, handles)
        self._by_kind: dict[str, list[Op]] = defaultdict(list)
        self._readers: dict[Op, list[Op]] = defaultdict(list)
        #: For the last operator of each decomposed RMS norm, all its operators.
        self.norms: dict[Op, list[Op]] = {}
        for op in operators:
            self._by_kind[kind_of(op)].append(op)
            for producer in producers_of(op):
                self._readers[producer].append(op)
            if members := _rms_norm(op):
                self.norms[op] = members
                self._by_kind[k.RMS_NORM].append(op)
        self._candidates: dict[tuple[str, Shape | None], frozenset[Op]] = {}

    def candidates(self, kind: str, shape: Shape | None) -> frozenset[Op]:
        """Return the operators that a call of this kind, with this result, may come from."""
        if (kind, shape) not in self._candidates:
            fitting = (op for op in self._by_kind[kind] if _fits(kind, shape, op.sizes))
            self._candidates[kind, shape] = frozenset(fitting)
        return self._candidates[kind, shape]

    def in_order(self, kind: str) -> list[list[Op]]:
        """Return a kind's operators in order, grouping those whose order is not known."""
        groups: list[list[Op]] = []
        end = -1
        for op in sorted(self._by_kind[kind], key=self._places.__getitem__):
            first, last = self._places[op]
            if first > end:
                groups.append([])
            groups[-1].append(op)
            end = max(end, last)
        return groups

    def upstream(self, start: Iterable[Op], passes: Callable[[Op], bool]) -> set[Op]:
        """Return the producers of `start`, and those of each producer that `passes`."""
        return _reach(start, producers_of, passes)

    def downstream(self, start: Iterable[Op], passes: Callable[[Op], bool]) -> set[Op]:
        """Return the readers of `start`, and those of each reader that `passes`."""
        return _reach(start, self._readers.__getitem__, passes)


def kind_of(op: Op) -> str:
    return k.operator_kind(op.op)


def is_removable(op: Op) -> bool:
    return kind_of(op) in k.REMOVABLE


def producers_of(op: Op) -> list[Op]:
    """Return the operators whose tensors an operator reads."""
    return [producer for producer, _ in op.inputs if kind_of(producer) != k.SCALAR]


def _reach(
    start: Iterable[Op], neighbours: Callable[[Op], list[Op]], passes: Callable[[Op], bool]
) -> set[Op]:
    found: set[Op] = set()
    waiting = list(start)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += filter(passes, new)
    return found


def _fits(kind: str, shape: Shape | None, sizes: Shape | None) -> bool:
    """Compare a call's result with an operator's. A blob has the upper bound of a symbolic size."""
    if shape is None or sizes is None:
        return True
    if kind in k.KEEP_SHAPE and len(shape) == len(sizes):
        return all(a == b or isinstance(b, str) for a, b in zip(shape, sizes, strict=True))
    fixed = [size for size in sizes if isinstance(size, int)]
    count, fixed_count = math.prod(map(int, shape)), math.prod(fixed)
    if len(fixed) == len(sizes) or not fixed_count:
        return count == fixed_count
    return count % fixed_count == 0


def _places(operators: Sequence[Op], handles: Sequence[int]) -> dict[Op, tuple[int, int]]:
    """Return the first and last place that each operator can have in the partition.

    Partitioning reorders a graph, and the record lists the handles in the new order. Operators
    that share a handle are told apart only where one depends on another.
    """
    if not handles:
        return {op: (place, place) for place, op in enumerate(operators)}
    listed: dict[int | None, list[int]] = defaultdict(list)
    for place, each in enumerate(handles):
        listed[each].append(place)
    places = {}
    for handle, sharing in group_by_handle(operators).items():
        own = listed[handle]
        before = _ancestor_counts(sharing, {op: producers_of(op) for op in sharing})
        readers: dict[Op, list[Op]] = defaultdict(list)
        for op in sharing:
            for producer in producers_of(op):
                readers[producer].append(op)
        after = _ancestor_counts(sharing[::-1], readers)
        for op in sharing:
            is_listed = len(own) >= len(sharing)
            places[op] = (own[before[op]], own[-1 - after[op]]) if is_listed else (0, len(handles))
    return places


def _ancestor_counts(ops: Sequence[Op], parents: dict[Op, list[Op]]) -> dict[Op, int]:
    """Return how many of `ops`, which have their parents first, each one depends on."""
    with_ancestors: dict[Op, int] = {}  # As a set of bits.
    for number, op in enumerate(ops):
        bits = 1 << number
        for parent in parents[op]:
            bits |= with_ancestors.get(parent, 0)
        with_ancestors[op] = bits
    return {op: bits.bit_count() - 1 for op, bits in with_ancestors.items()}


def _rms_norm(last: Op) -> list[Op]:
    """Return the operators of `x * rsqrt(mean(x * x) + eps) * weight`, if it ends at `last`."""
    members = [last] if kind_of(last) == "mul" else []
    for kinds in (("mul",), ("rsqrt",), ("add",), ("mean",), ("mul", "pow")):
        earlier = _reach(members[:1], producers_of, lambda op: kind_of(op) == k.CAST)
        fitting = sorted((op for op in earlier if kind_of(op) in kinds), key=lambda op: op.id)
        if not fitting:
            return []
        members.insert(0, fitting[-1])
    return members
