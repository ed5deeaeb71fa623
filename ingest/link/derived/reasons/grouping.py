"""Group a method's ordinary fallbacks into causes, so that each is in exactly one.

1. The quantizes of the model's inputs and the dequantizes of its outputs are one cause.
2. The pieces of one call are one cause, unless all of them are followers: see `_role`.
3. A follower joins a cause that it feeds or reads, through nothing but other followers.
4. A copy or a recast that has none to join is a root, and the conversions beside it join it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from etdb.ingest.link.derived.reasons.nodes import Call, Dataflow, is_fallback
from etdb.store.rows import Row, grouped
from etdb.values.operator_kinds import (
    BOOKKEEPING,
    CUSTOM,
    base_name,
    is_conversion,
    is_copy,
    is_recast,
)

ROOT, PIECE, CONVERSION, RECAST, COPY = "root", "piece", "conversion", "recast", "copy"
_INDICES_AND_MASKS = {"int64", "int32", "bool"}


class Cause(NamedTuple):
    #: The root and the other pieces of its call.
    pieces: Sequence[Row]
    root: Row
    call: Call | None
    #: The fallbacks that joined it, each with its role.
    followers: list[tuple[Row, str]]
    is_boundary: bool = False


class _Way(NamedTuple):
    """The way from a follower to a cause. Of several, the least is taken."""

    is_shared: bool  # The follower's result is also read by something outside the cause.
    steps: int
    is_custom: bool
    is_upstream: bool
    root: int  # Its position.


def group_fallbacks(graph: Dataflow, is_refused: Callable[[Row], bool]) -> list[Cause]:
    """Return the causes. `is_refused` says whether a fallback has a reason of its own."""
    return _Grouping(graph, is_refused).causes()


class _Grouping:
    def __init__(self, graph: Dataflow, is_refused: Callable[[Row], bool]) -> None:
        self._graph = graph
        self._is_refused = is_refused
        self._causes: dict[int, Cause] = {}  # By the root's position.
        self._root_of: dict[int, int] = {}  # Of each piece, by its position.

    def causes(self) -> list[Cause]:
        fallbacks = [op for op in self._graph.operators if is_fallback(op)]
        conversions = [op for op in fallbacks if is_conversion(op.op)]
        boundary = {op.position: op for op in conversions if self._is_boundary(op)}
        followers = [(op, CONVERSION) for op in conversions if op.position not in boundary]
        for op in self._graph.operators if followers else ():
            if op.op_kind == CUSTOM and not op.is_delegated:
                self._add([op], self._graph.call_of(op))
        for call, pieces in self._calls(op for op in fallbacks if not is_conversion(op.op)):
            roles = [(op, role) for op in pieces if (role := self._role(op))]
            if len(roles) == len(pieces):
                followers += roles
            else:
                self._add(pieces, call)
        followers.sort(key=lambda follower: follower[0].position)
        left = self._join(followers)
        for call, pieces in self._calls(op for op, role in left if role != CONVERSION):
            self._add(pieces, call)
        for op, _ in self._join([each for each in left if each[1] == CONVERSION]):
            self._chain(op)
        causes = [c for c in self._causes.values() if c.root.op_kind != CUSTOM or c.followers]
        if boundary:
            first, *others = boundary.values()
            causes.append(Cause([first], first, None, [(op, CONVERSION) for op in others], True))
        return causes

    def _is_boundary(self, op: Row) -> bool:
        name = base_name(op.op)
        if name.startswith("dequantize"):
            return self._graph.writes_output(op)
        return name.startswith("quantize") and self._graph.reads_input(op)

    def _role(self, op: Row) -> str | None:
        """Return its role as a follower, or None if it would stay on the CPU whatever it served.

        A copy of indices or of a mask is there for the operator that makes or uses them.
        """
        if is_recast(op.op):
            return RECAST
        if is_copy(op.op) and not self._is_refused(op):
            return COPY
        return COPY if is_copy(op.op) and self._has_only_indices(op) else None

    def _has_only_indices(self, op: Row) -> bool:
        dtypes = self._graph.dtypes(op)
        return bool(dtypes) and dtypes <= _INDICES_AND_MASKS

    def _calls(self, operators: Iterable[Row]) -> list[tuple[Call | None, list[Row]]]:
        calls = ((self._graph.call_of(op), op) for op in operators)
        by_key = grouped((call.key if call else op.id, (call, op)) for call, op in calls)
        return [(own[0][0], [op for _, op in own]) for own in by_key.values()]

    def _add(self, pieces: list[Row], call: Call | None) -> None:
        root = pieces[0] if len(pieces) == 1 else min(pieces, key=self._rank)
        self._causes[root.position] = Cause(pieces, root, call, [])
        self._root_of.update((op.position, root.position) for op in pieces)

    def _rank(self, op: Row) -> tuple[bool, ...]:
        """Rank a call's pieces: first one that computes from tensors, and was itself refused."""
        is_mover = is_copy(op.op) or is_recast(op.op)
        return is_mover, not self._is_refused(op), not self._graph.producers(op)

    def _join(self, followers: list[tuple[Row, str]]) -> list[tuple[Row, str]]:
        """Add each follower to its cause. Return those that have none."""
        before = self._ways(followers, self._graph.producers, is_upstream=True)
        after = self._ways(followers[::-1], self._graph.readers, is_upstream=False)
        left = []
        for op, role in followers:
            if ways := [found[op.position] for found in (before, after) if op.position in found]:
                self._causes[min(ways).root].followers.append((op, role))
            else:
                left.append((op, role))
        return left

    def _ways(
        self, followers: list[tuple[Row, str]], side: Callable[[Row], list[Row]], is_upstream: bool
    ) -> dict[int, _Way]:
        """Find each follower's best way on one side. Its neighbours on that side come before it."""
        found: dict[int, _Way] = {}
        for op, role in followers:
            others = [other for other in side(op) if other.op_kind != BOOKKEEPING]
            ways = []
            for other in others:
                if other.position in self._root_of:
                    root = self._root_of[other.position]
                    ways.append(_Way(False, 1, other.op_kind == CUSTOM, is_upstream, root))
                elif way := found.get(other.position):
                    ways.append(way._replace(steps=way.steps + 1))
            if role != CONVERSION:
                ways = [way for way in ways if not way.is_custom]
                if not is_upstream and len(ways) < len(others):
                    continue  # A delegate needs it too, so it is not there for a fallback.
            if ways:
                is_shared = not is_upstream and len({way.root for way in ways}) > 1
                best = min(ways)
                found[op.position] = best._replace(is_shared=best.is_shared or is_shared)
        return found

    def _chain(self, op: Row) -> None:
        """Put a conversion that serves no fallback with the conversion that feeds it, if any."""
        feeding = (self._root_of.get(other.position) for other in self._graph.producers(op))
        if (root := next((each for each in feeding if each is not None), None)) is None:
            self._add([op], None)
        else:
            self._causes[root].followers.append((op, CONVERSION))
            self._root_of[op.position] = root
