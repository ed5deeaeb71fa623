"""Give each node the bytes that it takes in the program, or else an estimate of its weights."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from etdb.diagram.nodes import (
    AT_LEAST,
    ESTIMATED,
    METHOD,
    MODULE,
    OPERATOR,
    REPEAT,
    SHARED,
    Amount,
    Diagram,
    DiagramNode,
    Measure,
    Weight,
)
from etdb.store import labels, names
from etdb.store.ranges import Range
from etdb.store.rows import grouped
from etdb.text.numbers import counted
from etdb.values.module_paths import enclosing

_BY_SHAPE = "by the shapes and dtypes of its weights; a backend may pack, fold or share them"

#: Bytes of the files, and the weights that could not be found in them.
Holding = set[Range | Weight]


class FileBytes:
    """The ranges of a model's .pte and .ptd files, by module, weight and delegate."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self._total = sum(item.size for item in ranges)
        self._by_weight = grouped((name, item) for item in ranges for name in item.weights)
        self._by_delegate = grouped((name, item) for item in ranges for name in item.delegates)
        self._by_owner = grouped((item.owner, item) for item in ranges)
        self._owners = {item: _owners(item) for item in ranges}
        self._within: dict[str, set[Range]] = defaultdict(set)
        for item, paths in self._owners.items():
            for prefix in {prefix for path in paths for prefix in enclosing(path)}:
                self._within[prefix].add(item)

    def add_to(self, diagram: Diagram) -> None:
        calls = [
            set(self._by_delegate.get(call.label.replace(" #", f" {diagram.name}#"), ()))
            for call in diagram.partitions
        ]
        for call, ranges in zip(diagram.partitions, calls, strict=True):
            call.bytes = self._of_holding(ranges)
        nodes = list(diagram.root.walk())
        held = self._held_by_readers([node for node in nodes if node.weights])
        for node in reversed(nodes):
            if node.kind == OPERATOR and diagram.stage and not node.weights:
                continue
            own = held.setdefault(node, set())
            own.update(*(held.pop(child) for child in node.children if child in held))
            if diagram.stage is None:  # A delegate call is one node, which holds its blob.
                own.update(*(calls[call] for call in node.partitions))
            node.bytes = self._of_group(node) or self._of_holding(own)
        if self._total:
            diagram.measures["bytes"] = Measure("Bytes in the program")
        else:
            why = None if diagram.root.bytes else "it has no weights, and no .pte is loaded"
            diagram.measures["bytes"] = Measure("Bytes of weights, estimated", why)

    def _held_by_readers(self, readers: Sequence[DiagramNode]) -> dict[DiagramNode, Holding]:
        """Find each operator's weights in the files, by name.

        Quantizing renames them. So if one operator of a module reads weights that are not found,
        those are taken to be the module's bytes that no other operator reads.
        """
        held: dict[DiagramNode, Holding] = {
            node: {item for w in node.weights for item in self._by_weight.get(w.name, [w])}
            for node in readers
        }
        found = set().union(*held.values())
        unmatched = grouped((node.module, node) for node in readers if _weights_in(held[node]))
        for module, (node, *others) in unmatched.items():
            rest = set(self._by_owner.get(module, ())) - found
            if rest and not others:
                held[node] = held[node].difference(_weights_in(held[node])) | rest
        return held

    def _of_group(self, node: DiagramNode) -> Amount | None:
        """Add up the rows of `size --by module` that are within a method, a module or a repeat."""
        if node.kind == METHOD and self._total:
            return self._amount(self._total, note="the whole of the loaded .pte and .ptd files")
        modules = node.instances() if node.kind == REPEAT else [node]
        if any(module.kind != MODULE or module.part for module in modules):
            return None
        paths = {module.name for module in modules}
        own = shared = 0
        others: set[str] = set()
        for item in {item for path in paths for item in self._within.get(path, ())}:
            if outside := [p for p in self._owners[item] if paths.isdisjoint(enclosing(p))]:
                others.update(outside)
                shared += item.size
            else:
                own += item.size
        if not shared:
            return self._amount(own) if own else None
        why = f"it shares {counted(shared, 'byte')} with {names.listed(sorted(others))}"
        return self._amount(own, AT_LEAST, why) if own else Amount(None, SHARED, None, SHARED, why)

    def _of_holding(self, held: Collection[Range | Weight]) -> Amount | None:
        if not (size := sum(item.size or 0 for item in held)):
            return None
        if _weights_in(held):
            return Amount(size, f"≈ {counted(size, 'byte')}", None, ESTIMATED, _BY_SHAPE)
        shared = sum(
            item.size or 0 for item in held if isinstance(item, Range) and self._owners[item][1:]
        )
        note = f"other modules read {counted(shared, 'byte')} of these too" if shared else None
        return self._amount(size, note=note)

    def _amount(self, size: int, basis: str | None = None, note: str | None = None) -> Amount:
        text = "≥ " * (basis == AT_LEAST) + counted(size, "byte")
        return Amount(size, text, 100 * size / self._total, basis, note)


def _weights_in(held: Collection[Range | Weight]) -> list[Weight]:
    return [item for item in held if isinstance(item, Weight)]


def _owners(item: Range) -> list[str]:
    if item.owner_kind == labels.SHARED:
        return item.modules
    return [item.owner] if item.owner and item.owner_kind == labels.MODULE else []
