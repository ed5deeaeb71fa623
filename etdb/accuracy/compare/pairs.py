"""Links between the nodes of two snapshots."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator

from etdb.values.snapshots import Node

#: What nodes are grouped by. None leaves a node out.
Key = Callable[[Node], Hashable | None]


class Pairs:
    """One-to-one links. Iterates (target, reference)."""

    def __init__(self, pairs: Iterable[tuple[Node, Node]] = ()) -> None:
        self._references: dict[Node, Node] = {}
        self._taken: set[Node] = set()
        self.update(pairs)

    def update(self, pairs: Iterable[tuple[Node, Node]]) -> None:
        """Add links. A node that has a partner keeps it."""
        for target, reference in pairs:
            if target not in self._references and reference not in self._taken:
                self._references[target] = reference
                self._taken.add(reference)

    def reference_of(self, target: Node) -> Node | None:
        return self._references.get(target)

    def unmatched(self, nodes: Iterable[Node]) -> list[Node]:
        """Those without a partner, of either side."""
        return [node for node in nodes if not (node in self._references or node in self._taken)]

    def __iter__(self) -> Iterator[tuple[Node, Node]]:
        return iter(self._references.items())


def grouped(nodes: Iterable[Node], key: Key) -> dict[Hashable, list[Node]]:
    groups: dict[Hashable, list[Node]] = {}
    for node in nodes:
        if (found := key(node)) is not None:
            groups.setdefault(found, []).append(node)
    return groups


def shared_groups(
    targets: Iterable[Node], references: Iterable[Node], key: Key
) -> Iterator[tuple[list[Node], list[Node]]]:
    """Each side's nodes, for every key that both sides have."""
    theirs = grouped(references, key)
    for found, ours in grouped(targets, key).items():
        if found in theirs:
            yield ours, theirs[found]


def by_occurrence(
    targets: Iterable[Node], references: Iterable[Node], key: Key
) -> Iterator[tuple[Node, Node]]:
    """Pair the i-th nodes that have the same key."""
    for ours, theirs in shared_groups(targets, references, key):
        yield from zip(ours, theirs, strict=False)


def forward_twins(nodes: list[Node]) -> dict[Node, Node]:
    """For each backward or gradient node, the forward call that it belongs to, if recorded."""
    by_name = {node.name: node for node in nodes}
    modules = {node.module: node for node in nodes if node.kind == "module" and is_forward(node)}
    twins = {}
    for node in nodes:
        if node.kind == "gradients":
            twin = modules.get(node.module)
        elif node.is_backward:
            twin = by_name.get(".forward".join(node.name.rsplit(".backward", 1)))
        else:
            continue
        if twin is not None and twin is not node:
            twins[node] = twin
    return twins


def is_forward(node: Node) -> bool:
    return not node.is_backward and node.kind != "gradients"
