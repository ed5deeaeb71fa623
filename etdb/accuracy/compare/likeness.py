"""The evidence that two nodes are the same layer, as keys that are equal if it holds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from etdb.values.snapshots import Node, Snapshot, Value


class Likeness:
    """Keys that take in all that is beneath a node. Each is worked out once, when first needed."""

    def __init__(self, *snapshots: Snapshot) -> None:
        self._nodes = [node for snapshot in snapshots for node in snapshot.nodes]
        self._weights: dict[Node, int | None] = {}
        self._structures: dict[Node, int] = {}
        self._numbers: dict[Hashable, int] = {}

    def weights(self, node: Node) -> Hashable | None:
        """Its weights and its submodules', if it has any that tell it from other layers."""
        if not self._weights:
            for each in self._nodes:
                own = _contents(filter(_is_distinctive, _weights_of(each)))
                modules = (child for child in each.children if child.kind == "module")
                beneath = tuple(filter(None, map(self._weights.get, modules)))
                self._weights[each] = self._number((own, beneath)) if own or beneath else None
        found = self._weights[node]
        return found and (_call(node), found)

    def structure(self, node: Node) -> Hashable:
        """Its type and shapes, and those of all beneath it."""
        if not self._structures:
            for each in self._nodes:
                beneath = tuple(map(self._structures.get, each.children))
                self._structures[each] = self._number((type_and_shapes(each), beneath))
        return self._structures[node]

    def inner_structure(self, node: Node) -> Hashable | None:
        """The same but for its own class, which may have been renamed too."""
        if not node.children:
            return None
        return _shapes(node), tuple(map(self.structure, node.children))

    def _number(self, key: Hashable) -> int:
        """Stands in for a nested key, which would be hashed anew at every level."""
        return self._numbers.setdefault(key, len(self._numbers) + 1)


def own_name(node: Node) -> str:
    """A module's path from its parent; an operator's op."""
    if node.kind == "operator":
        return node.op or node.name
    return node.module.removeprefix(f"{node.parent.module}.") if node.parent else node.module


def name_and_type(node: Node) -> Hashable:
    return node.kind, own_name(node), node.op, node.is_backward


def name_and_shapes(node: Node) -> Hashable:
    return node.kind, own_name(node), node.is_backward, _shapes(node)


def type_and_shapes(node: Node) -> Hashable:
    return node.kind, node.op, node.is_backward, _shapes(node)


def numbers(node: Node) -> Hashable | None:
    """Its type, with all that went in and came out."""
    contents = _contents(node.values)
    return (type_and_shapes(node), contents) if contents else None


def _call(node: Node) -> Hashable:
    return node.kind, node.op if node.kind == "operator" else None, node.is_backward


def _shapes(node: Node) -> Hashable:
    return tuple((value.role, value.shape) for value in node.values)


def _weights_of(node: Node) -> list[Value]:
    """An operator does not mark its weights, but they follow its first argument."""
    if node.kind == "operator":
        return [value for value in node.values[1:] if value.role != "output"]
    return [value for value in node.values if value.role == "parameter"]


def _is_distinctive(value: Value) -> bool:
    """Scalars, and tensors of all ones or zeros, are the same in many layers."""
    return value.statistics.max != value.statistics.min


def _contents(values: Iterable[Value]) -> tuple[Hashable, ...]:
    return tuple(
        (value.shape, value.statistics) for value in values if value.statistics.max is not None
    )
