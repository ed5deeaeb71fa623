"""The rule `auto`: pairing layers that were renamed, or shifted by others that came or went.

From the root down, the children of each pair are aligned by the best evidence first. Weaker
evidence only counts between neighbours that are already paired. What stays ambiguous stays
unmatched.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator

from etdb.accuracy.compare import likeness
from etdb.accuracy.compare.likeness import Likeness
from etdb.accuracy.compare.pairs import Key, Pairs, by_occurrence, forward_twins, shared_groups
from etdb.values.snapshots import Node, Snapshot

Gap = tuple[list[Node], list[Node]]

_DIGITS = re.compile(r"\d+")


def align(target: Snapshot, reference: Snapshot, pairs: Pairs) -> None:
    """Add to `pairs`, which holds the roots and whatever else is known."""
    twins = forward_twins(target.nodes) | forward_twins(reference.nodes)
    aligner = _Aligner(pairs, Likeness(target, reference), twins)
    aligner.descend(target)
    aligner.find_moved(target, reference)
    aligner.descend(target)
    _follow_twins(target, reference, pairs, twins)
    _follow_children(target, pairs)


class _Aligner:
    def __init__(self, pairs: Pairs, like: Likeness, twins: dict[Node, Node]) -> None:
        self._pairs = pairs
        self._like = like
        self._twins = twins
        self._visited: set[Node] = set()

    def descend(self, target: Snapshot) -> None:
        for node in [target.root, *reversed(target.nodes)]:
            if node.children and node not in self._visited:
                partner = self._pairs.reference_of(node)
                if partner is not None:
                    self._visited.add(node)
                    self._align(self._members(node), self._members(partner))

    def find_moved(self, target: Snapshot, reference: Snapshot) -> None:
        """Layers under another parent, such as a new wrapper, are still known by their weights."""
        ours, theirs = (self._leaders(side.nodes) for side in (target, reference))
        if not (self._pairs.unmatched(ours) and self._pairs.unmatched(theirs)):
            return

        def key(node: Node) -> Hashable | None:
            weights = self._like.weights(node)
            return weights and (node.op, weights)

        self._pairs.update(_unique(ours, theirs, key))

    def _leaders(self, nodes: list[Node]) -> list[Node]:
        """The nodes that are paired on their own evidence."""
        return [node for node in nodes if node not in self._twins and node.kind != "collection"]

    def _members(self, parent: Node) -> list[Node]:
        """Its children, with collections opened: one more operator can make or renumber them."""
        members = []
        for child in parent.children:
            members += child.children if child.kind == "collection" else [child]
        return self._leaders(members)

    def _align(self, ours: list[Node], theirs: list[Node]) -> None:
        pairs, like = self._pairs, self._like
        pairs.update(_by_steady_name(pairs.unmatched(ours), pairs.unmatched(theirs)))
        if not (pairs.unmatched(ours) and pairs.unmatched(theirs)):
            return
        pairs.update(_unique(ours, theirs, like.weights))
        for rule, key in (
            (_unique, like.weights),
            (_unique, likeness.numbers),
            (_evenly, like.structure),
            (_evenly, likeness.type_and_shapes),
            (_evenly, like.inner_structure),
            (_unique, likeness.numbers),
            (_evenly, like.structure),
        ):
            for gap in self._gaps(ours, theirs):
                pairs.update(rule(*gap, key))
        # A layer that was replaced by one of another class keeps its name and its place.
        for gap in self._gaps(ours, theirs):
            if len(gap[0]) == len(gap[1]):
                pairs.update(_evenly(*gap, likeness.name_and_shapes))

    def _gaps(self, ours: list[Node], theirs: list[Node]) -> list[Gap]:
        """The unmatched nodes of both sides that lie between the same two pairs."""
        places: dict[Node | None, int] = {node: place for place, node in enumerate(theirs)}
        partners = (places.get(self._pairs.reference_of(node)) for node in ours)
        links = [(i, j) for i, j in enumerate(partners) if j is not None]
        gaps = []
        our_start = their_start = 0
        for i, j in [*_longest_in_order(links), (len(ours), len(theirs))]:
            if i > our_start and j > their_start:
                unmatched = self._pairs.unmatched
                gaps.append((unmatched(ours[our_start:i]), unmatched(theirs[their_start:j])))
            our_start, their_start = i + 1, j + 1
        return gaps


def _by_steady_name(ours: list[Node], theirs: list[Node]) -> Iterator[tuple[Node, Node]]:
    """Pair by name, unless a series such as `blocks.N` or `fcN` gained or lost a member."""
    names = {node: likeness.name_and_type(node) for node in ours + theirs}
    if [names[node] for node in ours] == [names[node] for node in theirs]:
        yield from zip(ours, theirs, strict=True)
        return

    def series(node: Node) -> Hashable:
        name = likeness.own_name(node)
        return name if node.kind == "operator" else _DIGITS.sub("#", name), node.is_backward

    for left, right in shared_groups(ours, theirs, series):
        if Counter(map(names.get, left)) == Counter(map(names.get, right)):
            yield from by_occurrence(left, right, names.get)


def _unique(ours: list[Node], theirs: list[Node], key: Key) -> Iterator[tuple[Node, Node]]:
    for left, right in shared_groups(ours, theirs, key):
        if len(left) == len(right) == 1:
            yield left[0], right[0]


def _evenly(ours: list[Node], theirs: list[Node], key: Key) -> Iterator[tuple[Node, Node]]:
    """Pair alike nodes in order, if both sides have as many."""
    for left, right in shared_groups(ours, theirs, key):
        if len(left) == len(right):
            yield from zip(left, right, strict=True)


def _longest_in_order(links: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most links that do not cross, by patience sorting."""
    ends: list[int] = []
    lengths = []
    for _, place in links:
        length = bisect_left(ends, place)
        ends[length : length + 1] = [place]
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for link, length in zip(reversed(links), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(link)
    return chain[::-1]


def _follow_twins(
    target: Snapshot, reference: Snapshot, pairs: Pairs, twins: dict[Node, Node]
) -> None:
    """Backward calls and gradients pair as their forward calls did."""

    def key(node: Node) -> Hashable | None:
        twin = twins.get(node)
        if twin is None:
            return None
        twin = pairs.reference_of(twin) or twin
        return node.kind, twin.module if node.kind == "gradients" else twin

    ours = [node for node in target.nodes if node in twins and pairs.reference_of(twins[node])]
    pairs.update(list(by_occurrence(ours, reference.nodes, key)))


def _follow_children(target: Snapshot, pairs: Pairs) -> None:
    """A collection pairs with the one that holds most of its children's partners."""
    for node in target.nodes:
        if node.kind == "collection":
            partners = filter(None, map(pairs.reference_of, node.children))
            homes = Counter(partner.parent for partner in partners).most_common()
            pairs.update((node, home) for home, _ in homes if home and home.kind == "collection")
