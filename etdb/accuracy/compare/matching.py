"""Pair the nodes of two snapshots by one of the matching rules."""

from collections.abc import Hashable

from etdb.accuracy.compare.alignment import align
from etdb.accuracy.compare.mapping import Mapping
from etdb.accuracy.compare.pairs import Pairs, forward_calls, zip_by_key
from etdb.values.snapshots import CallNode, Snapshot


def match(
    target: Snapshot, reference: Snapshot, rule: str = "auto", mapping: Mapping | None = None
) -> Pairs:
    """Pair nodes by the rule auto, exact or fuzzy. Fuzzy ignores the mapping."""
    pairs = Pairs([(target.root, reference.root)])
    paths = mapping.translate(target) if mapping else {}
    if rule == "fuzzy":
        _match_fuzzy(target, reference, pairs)
    elif rule == "auto":
        if paths:
            pairs.update(
                (node, partner)
                for node, partner in _by_scope(target, reference, paths)
                if node.kind == "module" and node.module != partner.module
            )
        align(target, reference, pairs)
    elif mapping:
        pairs.update(_by_scope(target, reference, paths))
    else:
        _match_exact(target, reference, pairs)
    return pairs


def _match_exact(target: Snapshot, reference: Snapshot, pairs: Pairs) -> None:
    by_name = {node.name: node for node in reference.nodes}
    for node in reversed(target.nodes):  # Parents come first.
        other = by_name.get(node.name)
        if other and node.parent and pairs.reference_of(node.parent) is other.parent:
            pairs.update([(node, other)])


def _match_fuzzy(target: Snapshot, reference: Snapshot, pairs: Pairs) -> None:
    def name(node: CallNode) -> str | None:
        return None if node.kind == "operator" else node.name

    def call(node: CallNode) -> Hashable | None:
        return (node.op, node.is_backward) if node.kind == "operator" else None

    pairs.update(zip_by_key(target.nodes, reference.nodes, name))
    for node, partner in list(pairs):
        pairs.update(zip_by_key(node.children, partner.children, call))


def _by_scope(target: Snapshot, reference: Snapshot, paths: dict[str, str]) -> Pairs:
    scopes = _scopes(target, paths) | _scopes(reference, {})
    return Pairs(zip_by_key(target.nodes, reference.nodes, scopes.get))


def _scopes(snapshot: Snapshot, paths: dict[str, str]) -> dict[CallNode, Hashable]:
    forward = forward_calls(snapshot.nodes)

    def scope(node: CallNode) -> Hashable:
        if node.kind == "collection":
            return node.name
        path = forward.get(node, node).module
        op = node.op if node.kind == "operator" else None
        return node.kind, paths.get(path, path), op, node.is_backward

    return {node: scope(node) for node in snapshot.nodes}
