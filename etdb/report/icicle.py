"""Draw amounts as an icicle chart of the modules that they belong to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct, field

from etdb.report import charts
from etdb.report.colours import pale
from etdb.report.parts import Figure
from etdb.store.labels import TOP_LEVEL

_MAX_LEVELS = 8
_MAX_PARTS = 100  # In a module path. A weight's name can have any number of dots.
_LEVEL_HEIGHT = 42
#: In a tree too large to draw whole, siblings with less of the total than this are merged.
_MIN_SHARE = 0.002


class Leaf(NamedTuple):
    module: str | None
    name: str
    amount: float
    #: What decides its colour, such as its backend.
    kind: str
    details: Sequence[str]
    #: True if `module` lists the modules that share it, and so is not a path.
    is_shared: bool = False


class _Box(Struct):
    label: str
    title: str
    amounts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    details: Sequence[str] = ()
    modules: dict[str, _Box] = field(default_factory=dict)
    leaves: list[_Box] = field(default_factory=list)

    @property
    def total(self) -> float:
        return sum(self.amounts.values())

    def key(self, colour: Callable[[str], str]) -> tuple[str, str]:
        """Return its legend entry: a label and a colour."""
        kind = max(self.amounts, key=self.amounts.__getitem__)
        if len(self.amounts) == 1:
            return kind, colour(kind)
        return f"mixed, led by {kind}", pale(colour(kind))


def icicle(
    name: str,
    leaves: Sequence[Leaf],
    unit: str,
    colour: Callable[[str], str],
    whole: float | None = None,
    modules: Mapping[str, Sequence[str]] | None = None,
) -> Figure | None:
    """Make the chart. A box is pale if its leaves are of several kinds.

    Shares are of `whole`, which by default is the sum of the leaves. `modules` gives further
    lines for the hover labels of modules, by their paths.
    """
    drawn = [leaf for leaf in leaves if leaf.amount > 0]
    if not drawn:
        return None
    root = _tree(name, drawn, modules or {})
    is_large = len(drawn) > charts.MAX_POINTS
    boxes = _flattened(root, root.total * _MIN_SHARE if is_large else 0)
    levels = min(max(depth for _, _, depth in boxes) + 1, _MAX_LEVELS)
    keys = {box.key(colour) for box, _, _ in boxes}
    notes = []
    if is_large:
        notes.append(f"Parts under {_MIN_SHARE:.1%} of the whole are merged with their siblings.")
    if negative := sum(leaf.amount < 0 for leaf in leaves):
        notes.append(f"Parts with a negative amount cannot be drawn: {negative:,} left out.")
    return Figure(
        [_trace(boxes, unit, colour, whole or root.total) | {"maxdepth": levels}],
        charts.layout(
            _LEVEL_HEIGHT * levels,
            margin={"l": 0, "r": 0, "t": 0, "b": 0},
            uniformtext={"minsize": 11, "mode": "hide"},
        ),
        dict(sorted(keys, key=lambda key: (key[0].startswith("mixed"), key))),
        notes,
        description=_description(root, unit),
    )


def _description(root: _Box, unit: str) -> str:
    largest = max(_children(root, 0), key=lambda box: box.total)
    return (
        f"{charts.amount(root.total, unit)} in all, by module. The largest part is "
        f"{largest.title}, with {charts.amount(largest.total, unit)}."
    )


def _tree(name: str, leaves: Sequence[Leaf], details: Mapping[str, Sequence[str]]) -> _Box:
    root = _Box(name, name)

    @cache
    def around(module: str | None, is_shared: bool) -> list[_Box]:
        """Return the boxes of a leaf's module and of those around it, outermost first."""
        path, boxes = _path(module, is_shared), [root]
        for depth, part in enumerate(path, 1):
            inner = boxes[-1].modules
            if part not in inner:
                title = ".".join(path[:depth])
                inner[part] = _Box(_label(path[:depth]), title, details=details.get(title, ()))
            boxes.append(inner[part])
        return boxes

    for module, own_name, amount, kind, lines, is_shared in leaves:
        boxes = around(module, is_shared)
        for box in boxes:
            box.amounts[kind] += amount
        label = own_name.removeprefix(f"{module}.")
        boxes[-1].leaves.append(_Box(label, own_name, {kind: amount}, lines))
    return root


def _label(path: Sequence[str]) -> str:
    """Return a path's last part, with its container's name if that part is only an index."""
    return ".".join(path[-2:]) if path[-1].isdigit() or path[-1].startswith("*") else path[-1]


def _path(module: str | None, is_shared: bool) -> list[str]:
    if module is None or module == TOP_LEVEL:
        return []
    return [module] if is_shared else module.split(".", _MAX_PARTS)


def _flattened(root: _Box, least: float) -> list[tuple[_Box, int | None, int]]:
    """List the boxes breadth first, each with its parent's position in the list, and its depth."""
    queue: list[tuple[_Box, int | None, int]] = [(root, None, 0)]
    for index, (box, _, depth) in enumerate(queue):
        queue += [(child, index, depth + 1) for child in _children(box, least)]
    return queue


def _children(box: _Box, least: float) -> list[_Box]:
    # A module that only wraps another shares a box with it.
    children = [*map(_unwrapped, box.modules.values()), *box.leaves]
    small = [child for child in children if child.total < least]
    if not small:
        return children
    label = f"({len(small):,} smaller)"
    rest = _Box(label, label)
    for child in small:
        for kind, amount in child.amounts.items():
            rest.amounts[kind] += amount
    return [*(child for child in children if child.total >= least), rest]


def _unwrapped(box: _Box) -> _Box:
    while len(box.modules) == 1 and not box.leaves:
        (inner,) = box.modules.values()
        label = box.label + inner.title.removeprefix(box.title)
        box = _Box(label, inner.title, inner.amounts, inner.details, inner.modules, inner.leaves)
    return box


def _trace(
    boxes: Sequence[tuple[_Box, int | None, int]],
    unit: str,
    colour: Callable[[str], str],
    whole: float,
) -> dict[str, Any]:
    colours = [box.key(colour)[1] for box, _, _ in boxes]
    parents = {parent for _, parent, _ in boxes}
    return {
        "type": "icicle",
        "ids": [f"box{index}" for index in range(len(boxes))],
        "parents": ["" if parent is None else f"box{parent}" for _, parent, _ in boxes],
        "labels": [charts.text(box.label) for box, _, _ in boxes],
        # Plotly adds the leaves up itself. Given totals, it draws nothing if one rounds too low.
        "values": [0 if index in parents else box.total for index, (box, _, _) in enumerate(boxes)],
        "branchvalues": "remainder",
        # The script makes a caption of the label and this, to suit the box's width at each zoom.
        "text": [charts.text(charts.amount(box.total, unit)) for box, _, _ in boxes],
        "textinfo": "text",
        "textposition": "middle center",
        "hovertext": [_hover(box, whole, unit) for box, _, _ in boxes],
        "hoverinfo": "text",
        "marker": {"colors": colours, "line": {"color": "white", "width": 1}},
        "leaf": {"opacity": 1},
        "tiling": {"orientation": "v"},
        "pathbar": {"visible": False},
    }


def _hover(box: _Box, whole: float, unit: str) -> str:
    lines = [f"{charts.amount(box.total, unit)}, {box.total / whole:.1%} of the whole"]
    if len(box.amounts) > 1:
        lines += [f"{kind}: {charts.amount(part, unit)}" for kind, part in box.amounts.items()]
    return charts.hover(box.title, [*lines, *box.details])
