"""Give each node the bytes that it takes in the program, or else an estimate of its weights."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from etdb.diagram.nodes import (
    AT_LEAST,
    ESTIMATED,
    METHOD,
    MODULE,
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

_BY_SHAPE = "by the shapes and dtypes of its weights; a backend may pack, fold or share them"


class FileBytes:
    """The ranges of a model's .pte and .ptd files, by module, weight and delegate."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self._total = sum(item.size for item in ranges)
        self._by_weight = grouped((name, item) for item in ranges for name in item.weights)
        self._by_delegate = grouped((name, item) for item in ranges for name in item.delegates)
        self._by_path: dict[str, set[Range]] = defaultdict(set)
        for item in ranges:
            for path in _owners(item):
                for prefix in _prefixes(path):
                    self._by_path[prefix].add(item)
        self._has_modules = bool(self._by_path)

    def add_to(self, diagram: Diagram) -> None:
        for call in diagram.partitions:
            key = call.label.replace(" #", f" {diagram.name}#")
            if own := self._by_delegate.get(key):
                call.bytes = self._measured(own, "its blob, with the weights that it reads")
        weights: dict[DiagramNode, set[Weight]] = {}
        for node in reversed(list(diagram.root.walk())):
            weights[node] = set(node.weights).union(*(weights.pop(c) for c in node.children))
            node.bytes = self._of(diagram, node, weights[node])
        if self._total:
            diagram.measures["bytes"] = Measure("Bytes in the program")
        else:
            why = None if diagram.root.bytes else "it has no weights, and no .pte is loaded"
            diagram.measures["bytes"] = Measure("Bytes of weights, estimated", why)

    def _of(self, diagram: Diagram, node: DiagramNode, weights: set[Weight]) -> Amount | None:
        if node.kind == METHOD and self._total:
            return self._amount(self._total, note="the whole of the loaded .pte and .ptd files")
        modules = node.instances() if node.kind == REPEAT else [node]
        if self._has_modules and all(m.kind == MODULE and not m.part for m in modules):
            return self._of_modules({module.name for module in modules}) or self._estimated(weights)
        if diagram.stage is None and node.partitions:
            return None if node.children else diagram.partitions[node.partitions[0]].bytes
        if weights and all(weight.name in self._by_weight for weight in weights):
            return self._measured({i for weight in weights for i in self._by_weight[weight.name]})
        return self._estimated(weights)

    def _of_modules(self, paths: set[str]) -> Amount | None:
        """Add up the rows of `size --by module` that are within these modules."""
        own = shared = 0
        others: set[str] = set()
        for item in {item for path in paths for item in self._by_path.get(path, ())}:
            outside = [path for path in _owners(item) if paths.isdisjoint(_prefixes(path))]
            others.update(outside)
            own += 0 if outside else item.size
            shared += item.size if outside else 0
        if not shared:
            return self._amount(own) if own else None
        why = f"it shares {counted(shared, 'byte')} with {names.listed(sorted(others))}"
        if not own:
            return Amount(None, "shared", None, SHARED, why)
        return self._amount(own, "≥ ", AT_LEAST, why)

    def _measured(self, ranges: Collection[Range], note: str | None = None) -> Amount:
        return self._amount(sum(item.size for item in set(ranges)), note=note)

    def _estimated(self, weights: Collection[Weight]) -> Amount | None:
        if size := sum(weight.size or 0 for weight in weights):
            return Amount(size, f"≈ {counted(size, 'byte')}", None, ESTIMATED, _BY_SHAPE)
        return None

    def _amount(
        self, size: int, mark: str = "", basis: str | None = None, note: str | None = None
    ) -> Amount:
        return Amount(size, mark + counted(size, "byte"), 100 * size / self._total, basis, note)


def _owners(item: Range) -> list[str]:
    if item.owner_kind == labels.SHARED:
        return item.modules
    return [item.owner] if item.owner and item.owner_kind == labels.MODULE else []


def _prefixes(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(".")[0]
