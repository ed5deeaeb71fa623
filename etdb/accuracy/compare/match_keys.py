"""Keys that are equal for two nodes if they look like the same layer in some respect."""

from collections.abc import Hashable, Iterable

from etdb.values.snapshots import CallNode, CallValue, Snapshot


class SubtreeKeys:
    """Keys that cover a node's whole subtree. Each is computed once, when first needed."""

    def __init__(self, *snapshots: Snapshot) -> None:
        self._nodes = [node for snapshot in snapshots for node in snapshot.nodes]
        self._weights: dict[CallNode, int | None] = {}
        self._structures: dict[CallNode, int] = {}
        self._interned: dict[Hashable, int] = {}

    def weights(self, node: CallNode) -> Hashable | None:
        """Return a key for the subtree's weights, or None if none of them is distinctive."""
        if not self._weights:
            for each in self._nodes:
                own = _contents(filter(_is_distinctive, _weights_of(each)))
                modules = (child for child in each.children if child.kind == "module")
                beneath = tuple(filter(None, map(self._weights.get, modules)))
                self._weights[each] = self._intern((own, beneath)) if own or beneath else None
        found = self._weights[node]
        return found and (_call(node), found)

    def structure(self, node: CallNode) -> Hashable:
        """Return a key for the types and shapes in the subtree."""
        if not self._structures:
            for each in self._nodes:
                beneath = tuple(map(self._structures.get, each.children))
                self._structures[each] = self._intern((type_and_shapes(each), beneath))
        return self._structures[node]

    def inner_structure(self, node: CallNode) -> Hashable | None:
        """Like `structure`, but ignore the node's own class, which may have been renamed."""
        if not node.children:
            return None
        return _shapes(node), tuple(map(self.structure, node.children))

    def _intern(self, key: Hashable) -> int:
        """Replace a nested key with an integer, so that it is not hashed again at each level."""
        return self._interned.setdefault(key, len(self._interned) + 1)


def own_name(node: CallNode) -> str:
    """Return a module's path relative to its parent, or an operator's op."""
    if node.kind == "operator":
        return node.op or node.name
    return node.module.removeprefix(f"{node.parent.module}.") if node.parent else node.module


def name_and_type(node: CallNode) -> Hashable:
    return node.kind, own_name(node), node.op, node.is_backward


def name_and_shapes(node: CallNode) -> Hashable:
    return node.kind, own_name(node), node.is_backward, _shapes(node)


def type_and_shapes(node: CallNode) -> Hashable:
    return node.kind, node.op, node.is_backward, _shapes(node)


def type_and_values(node: CallNode) -> Hashable | None:
    """Return a key for the node's type and the statistics of all its values."""
    contents = _contents(node.values)
    return (type_and_shapes(node), contents) if contents else None


def _call(node: CallNode) -> Hashable:
    return node.kind, node.op if node.kind == "operator" else None, node.is_backward


def _shapes(node: CallNode) -> Hashable:
    return tuple((value.role, value.shape) for value in node.values)


def _weights_of(node: CallNode) -> list[CallValue]:
    """Return a module's parameters, or an operator's arguments after the first."""
    if node.kind == "operator":
        return [value for value in node.values[1:] if value.role != "output"]
    return [value for value in node.values if value.role == "parameter"]


def _is_distinctive(value: CallValue) -> bool:
    """Rule out scalars and constant tensors, which are the same in many layers."""
    return value.statistics.max != value.statistics.min


def _contents(values: Iterable[CallValue]) -> tuple[Hashable, ...]:
    return tuple(
        (value.shape, value.statistics) for value in values if value.statistics.max is not None
    )
