"""One-to-one pairs between the nodes of two snapshots, and ways to form them."""

from collections.abc import Callable, Hashable, Iterable, Iterator

from etdb.values.snapshots import CallNode

#: What nodes are grouped by. None leaves a node out.
Key = Callable[[CallNode], Hashable | None]
Pair = tuple[CallNode, CallNode]


class Pairs:
    """A one-to-one set of (target, reference) pairs."""

    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self._references: dict[CallNode, CallNode] = {}
        self._taken: set[CallNode] = set()
        self.update(pairs)

    def update(self, pairs: Iterable[Pair]) -> None:
        """Add pairs. A node that already has a partner keeps it."""
        for target, reference in pairs:
            if target not in self._references and reference not in self._taken:
                self._references[target] = reference
                self._taken.add(reference)

    def reference_of(self, target: CallNode) -> CallNode | None:
        return self._references.get(target)

    def unmatched(self, nodes: Iterable[CallNode]) -> list[CallNode]:
        """Return those of `nodes`, from either side, that have no partner."""
        return [node for node in nodes if not (node in self._references or node in self._taken)]

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._references.items())


def _grouped(nodes: Iterable[CallNode], key: Key) -> dict[Hashable, list[CallNode]]:
    groups: dict[Hashable, list[CallNode]] = {}
    for node in nodes:
        if (found := key(node)) is not None:
            groups.setdefault(found, []).append(node)
    return groups


def key_groups(
    targets: Iterable[CallNode], references: Iterable[CallNode], key: Key
) -> Iterator[tuple[list[CallNode], list[CallNode]]]:
    """Yield both sides' nodes for each key that both sides have."""
    by_key = _grouped(references, key)
    for found, nodes in _grouped(targets, key).items():
        if found in by_key:
            yield nodes, by_key[found]


def zip_by_key(
    targets: Iterable[CallNode], references: Iterable[CallNode], key: Key
) -> Iterator[Pair]:
    """Pair the i-th nodes that have the same key."""
    for left, right in key_groups(targets, references, key):
        yield from zip(left, right, strict=False)


def forward_calls(nodes: list[CallNode]) -> dict[CallNode, CallNode]:
    """Map each backward or gradient node to its forward call, if that was recorded."""
    by_name = {node.name: node for node in nodes}
    modules = {n.module: n for n in nodes if n.kind == "module" and not n.is_backward}
    calls = {}
    for node in nodes:
        if node.kind == "gradients":
            call = modules.get(node.module)
        elif node.is_backward:
            call = by_name.get(".forward".join(node.name.rsplit(".backward", 1)))
        else:
            continue
        if call is not None and call is not node:
            calls[node] = call
    return calls
