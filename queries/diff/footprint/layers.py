"""Put two builds' bytes in rows that mean the same on both sides, and that add up to each build."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from etdb.store.labels import MODULE, OTHER, SHARED, shared_label
from etdb.store.rows import grouped

UNTIED = "(not tied to a layer)"
#: Modules that share this part of their own bytes, or more, are compared as one.
_LEAST_SHARED = 0.1
#: With this part of its bytes untied, a build may hold layers that it does not name.
_LEAST_UNTIED = 0.01


class Holding(NamedTuple):
    """Some of a build's bytes, and whose they are."""

    #: None if the files do not say how many.
    bytes: int | None
    modules: Sequence[str] = ()
    #: The row of bytes that are no layer's. With no modules either, they may be any layer's.
    label: str | None = None

    @property
    def is_untied(self) -> bool:
        return not self.modules and self.label is None


class LayerChange(NamedTuple):
    label: str
    kind: str
    #: The modules that it covers in each build.
    modules: tuple[frozenset[str], frozenset[str]]
    base: int | None
    new: int | None

    @property
    def change(self) -> int | None:
        return None if self.base is None or self.new is None else self.new - self.base


def total(holdings: Iterable[Holding]) -> int | None:
    sizes = [holding.bytes for holding in holdings]
    return None if None in sizes else sum(filter(None, sizes))


def compare_layers(
    base: Sequence[Holding], new: Sequence[Holding], rename: Callable[[str], str]
) -> list[LayerChange]:
    """Return the rows, the largest change first and the unknown ones last.

    Modules to which `rename` gives one name have one row.
    """
    base, new = _untie(base, other=new), _untie(new, other=base)
    together = _tied_modules(base, new)
    labels: dict[frozenset[str], str] = {}

    def row_of(holding: Holding) -> tuple[str, str]:
        if not holding.modules:
            return holding.label or UNTIED, OTHER
        modules = (each for own in holding.modules for each in together.get(own, [own]))
        names = list(dict.fromkeys(map(rename, modules)))
        label = labels.setdefault(frozenset(names), shared_label(names))
        return label, SHARED if names[1:] else MODULE

    after, before = (grouped((row_of(each), each) for each in side) for side in (new, base))
    rows = []
    for key in {**after, **before}:
        sides = before.get(key, []), after.get(key, [])
        modules = [frozenset(name for each in side for name in each.modules) for side in sides]
        rows.append(LayerChange(*key, (modules[0], modules[1]), *map(total, sides)))
    return sorted(rows, key=lambda row: (row.change is None, -abs(row.change or 0), row.label))


def hides_layers(holdings: Sequence[Holding]) -> bool:
    """Return whether so many bytes are untied that a layer may be among them."""
    untied = total(holding for holding in holdings if holding.is_untied)
    whole = sum(holding.bytes or 0 for holding in holdings)
    return untied is None or untied > _LEAST_UNTIED * whole


def _untie(own: Sequence[Holding], other: Sequence[Holding]) -> Sequence[Holding]:
    """Count as untied the layers that the other build may hold without naming them.

    They would otherwise look added or removed.
    """
    if not hides_layers(other):
        return own
    named = {module for holding in other for module in holding.modules}
    return [
        Holding(each.bytes) if each.modules and named.isdisjoint(each.modules) else each
        for each in own
    ]


def _tied_modules(base: Sequence[Holding], new: Sequence[Holding]) -> dict[str, list[str]]:
    """Return the modules that each is compared with, since only one build shares their weights.

    A tied weight that is stored again is then one row that grew, and not three that came and went.
    """
    together: dict[str, list[str]] = {}
    for side, other in ((base, new), (new, base)):
        sizes = Counter[frozenset[str]]()
        for holding in side:
            sizes[frozenset(holding.modules)] += holding.bytes or 0
        also_shared = {frozenset(holding.modules) for holding in other}
        for modules in dict.fromkeys(tuple(each.modules) for each in side if each.modules[1:]):
            most_own = max(sizes[frozenset([module])] for module in modules)
            group = frozenset(modules)
            if group not in also_shared and sizes[group] >= _LEAST_SHARED * most_own:
                merged = list(dict.fromkeys(m for own in modules for m in together.get(own, [own])))
                together |= dict.fromkeys(merged, merged)
    return together
