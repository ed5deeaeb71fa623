"""The matching rule `auto`: pair layers even if they were renamed, or others came or went.

From the root down, the children of each pair are aligned, strongest evidence first. Weaker evidence
counts only between neighbours that are already paired. Ambiguous nodes stay unmatched.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator

from etdb.accuracy.compare import match_keys
from etdb.accuracy.compare.match_keys import SubtreeKeys
from etdb.accuracy.compare.pairs import Key, Pair, Pairs, forward_calls, key_groups, zip_by_key
from etdb.values.snapshots import CallNode, Snapshot

Gap = tuple[list[CallNode], list[CallNode]]

_DIGITS = re.compile(r"\d+")


def align(target: Snapshot, reference: Snapshot, pairs: Pairs) -> None:
    """Add matches to `pairs`, which must already hold the two roots."""
    forward = forward_calls(target.nodes) | forward_calls(reference.nodes)
    aligner = _Aligner(pairs, SubtreeKeys(target, reference), forward)
    aligner.descend(target)
    aligner.find_moved(target, reference)
    aligner.descend(target)
    _pair_backward(target, reference, pairs, forward)
    _pair_collections(target, pairs)


class _Aligner:
    def __init__(self, pairs: Pairs, keys: SubtreeKeys, forward: dict[CallNode, CallNode]) -> None:
        self._pairs = pairs
        self._keys = keys
        self._forward = forward
        self._visited: set[CallNode] = set()

    def descend(self, target: Snapshot) -> None:
        for node in [target.root, *reversed(target.nodes)]:
            if node.children and node not in self._visited:
                partner = self._pairs.reference_of(node)
                if partner is not None:
                    self._visited.add(node)
                    self._align(self._children(node), self._children(partner))

    def find_moved(self, target: Snapshot, reference: Snapshot) -> None:
        """Pair layers that moved to another parent, such as a new wrapper, by their weights."""
        targets, references = (self._primary(side.nodes) for side in (target, reference))
        if not (self._pairs.unmatched(targets) and self._pairs.unmatched(references)):
            return

        def key(node: CallNode) -> Hashable | None:
            weights = self._keys.weights(node)
            return weights and (node.op, weights)

        self._pairs.update(_unique(targets, references, key))

    def _primary(self, nodes: list[CallNode]) -> list[CallNode]:
        """Drop collections and backward nodes, which are paired later, by following these."""
        return [node for node in nodes if node not in self._forward and node.kind != "collection"]

    def _children(self, parent: CallNode) -> list[CallNode]:
        """Return the children, flattening collections, which one more operator can renumber."""
        members = []
        for child in parent.children:
            members += child.children if child.kind == "collection" else [child]
        return self._primary(members)

    def _align(self, targets: list[CallNode], references: list[CallNode]) -> None:
        pairs, keys = self._pairs, self._keys
        pairs.update(_by_stable_name(pairs.unmatched(targets), pairs.unmatched(references)))
        if not (pairs.unmatched(targets) and pairs.unmatched(references)):
            return
        pairs.update(_unique(targets, references, keys.weights))
        for rule, key in (
            (_unique, keys.weights),
            (_unique, match_keys.type_and_values),
            (_in_order, keys.structure),
            (_in_order, match_keys.type_and_shapes),
            (_in_order, keys.inner_structure),
            (_unique, match_keys.type_and_values),
            (_in_order, keys.structure),
        ):
            for gap in self._gaps(targets, references):
                pairs.update(rule(*gap, key))
        # A layer that was replaced by one of another class keeps its name and position.
        for gap in self._gaps(targets, references):
            if len(gap[0]) == len(gap[1]):
                pairs.update(_in_order(*gap, match_keys.name_and_shapes))

    def _gaps(self, targets: list[CallNode], references: list[CallNode]) -> list[Gap]:
        """Return each stretch of unmatched nodes that lies between the same two pairs."""
        positions: dict[CallNode | None, int] = {node: j for j, node in enumerate(references)}
        partners = (positions.get(self._pairs.reference_of(node)) for node in targets)
        links = [(i, j) for i, j in enumerate(partners) if j is not None]
        gaps = []
        i_start = j_start = 0
        for i, j in [*_longest_in_order(links), (len(targets), len(references))]:
            if i > i_start and j > j_start:
                unmatched = self._pairs.unmatched
                gaps.append((unmatched(targets[i_start:i]), unmatched(references[j_start:j])))
            i_start, j_start = i + 1, j + 1
        return gaps


def _by_stable_name(targets: list[CallNode], references: list[CallNode]) -> Iterator[Pair]:
    """Pair by name, unless a series such as `blocks.N` or `fcN` gained or lost a member."""
    names = {node: match_keys.name_and_type(node) for node in targets + references}
    if [names[node] for node in targets] == [names[node] for node in references]:
        yield from zip(targets, references, strict=True)
        return

    def series(node: CallNode) -> Hashable:
        name = match_keys.own_name(node)
        return name if node.kind == "operator" else _DIGITS.sub("#", name), node.is_backward

    for left, right in key_groups(targets, references, series):
        if Counter(map(names.get, left)) == Counter(map(names.get, right)):
            yield from zip_by_key(left, right, names.get)


def _unique(targets: list[CallNode], references: list[CallNode], key: Key) -> Iterator[Pair]:
    for left, right in key_groups(targets, references, key):
        if len(left) == len(right) == 1:
            yield left[0], right[0]


def _in_order(targets: list[CallNode], references: list[CallNode], key: Key) -> Iterator[Pair]:
    """Pair nodes with equal keys in order, if both sides have the same number of them."""
    for left, right in key_groups(targets, references, key):
        if len(left) == len(right):
            yield from zip(left, right, strict=True)


def _longest_in_order(links: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the longest chain of links that do not cross, found by patience sorting."""
    ends: list[int] = []
    lengths = []
    for _, position in links:
        length = bisect_left(ends, position)
        ends[length : length + 1] = [position]
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for link, length in zip(reversed(links), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(link)
    return chain[::-1]


def _pair_backward(
    target: Snapshot, reference: Snapshot, pairs: Pairs, forward: dict[CallNode, CallNode]
) -> None:
    """Pair backward calls and gradients in the same way as their forward calls."""

    def key(node: CallNode) -> Hashable | None:
        call = forward.get(node)
        if call is None:
            return None
        call = pairs.reference_of(call) or call
        return node.kind, call.module if node.kind == "gradients" else call

    ready = [node for node in target.nodes if node in forward and pairs.reference_of(forward[node])]
    pairs.update(list(zip_by_key(ready, reference.nodes, key)))


def _pair_collections(target: Snapshot, pairs: Pairs) -> None:
    """Pair each collection with the one that holds most of its children's partners."""
    for node in target.nodes:
        if node.kind == "collection":
            partners = filter(None, map(pairs.reference_of, node.children))
            parents = Counter(partner.parent for partner in partners).most_common()
            pairs.update((node, each) for each, _ in parents if each and each.kind == "collection")
