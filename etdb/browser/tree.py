"""The module tree."""

from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message

from etdb.browser.line_list import LineList
from etdb.browser.rows import DIM, element_line, label, plain
from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.elements import Outline


class ModuleTree(LineList[Element]):
    """A tree whose items are the expanded elements. Children are listed on opening a graph."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l", "open", show=False),
        Binding("left,h", "close", show=False),
        Binding("space", "choose", show=False),
    ]

    @dataclass
    class Walked(Message):
        element: Element

    outline: Outline

    def __init__(self) -> None:
        super().__init__()
        self.is_by_time = True
        self._open: set[Element] = set()
        self._sorted: dict[Element, list[Element]] = {}

    def set_outline(self, outline: Outline) -> None:
        self.outline = outline
        self._open, self._sorted = {outline.root}, {}
        self._list(outline.root)

    def reveal(self, element: Element) -> None:
        """Move the cursor to an element, or to its nearest listed ancestor. Ignore a type."""
        if element.parent or element is self.outline.root:
            if not self._open.issuperset(element.ancestors()):
                self._open.update(element.ancestors())
                self._list(element)
            self.move_cursor(self._line_of(element))

    def toggle_order(self) -> None:
        self.is_by_time = not self.is_by_time
        self._list(self.items[self.cursor])

    def _children(self, graph: Element) -> list[Element]:
        if not self.is_by_time:
            return graph.elements
        if graph not in self._sorted:
            # Inputs and weights take no time, so what computes comes before them.
            running = sorted(graph.elements, key=lambda e: not self.outline.backends_of(e))
            self._sorted[graph] = self.outline.times.slowest_first(running)
        return self._sorted[graph]

    def _list(self, cursor: Element) -> None:
        lines, pending = [], [self.outline.root]
        while pending:
            element = pending.pop()
            lines.append(element)
            if element in self._open:
                pending += reversed(self._children(element))
        self.items = lines
        self.show(lines, self._line_of(cursor))

    def _line_of(self, element: Element) -> int:
        return next(self.items.index(e) for e in (element, *element.ancestors()) if e in self.items)

    def draw(self, item: Element, width: int) -> Text:
        depth = sum(1 for _ in item.ancestors())
        mark = "▾ " if item in self._open else "▸ " if _is_expandable(item) else "  "
        # However deep the nesting, the name keeps some room.
        indent = plain(("  " * depth)[: width // 3] + mark, DIM)
        return element_line(self.outline, item, indent + label(item, _short_name(item)), width)

    def moved(self, item: Element) -> None:
        self.post_message(self.Walked(item))

    def chosen(self, item: Element) -> None:
        if _is_expandable(item):
            self._open ^= {item}
            self._list(item)

    def action_open(self) -> None:
        if self.items and self.items[self.cursor] in self._open:
            self.action_step(1)
        else:
            self.action_choose()

    def action_close(self) -> None:
        if not self.items:
            return
        item = self.items[self.cursor]
        if item in self._open:
            self.chosen(item)
        elif item.parent:
            self.action_step(self._line_of(item.parent) - self.cursor)


def _is_expandable(element: Element) -> bool:
    """Return whether it can expand. An operator cannot: the graphs it calls are its siblings."""
    return element.kind != "operator" and bool(element.elements)


def _short_name(element: Element) -> str:
    """Return its name without the prefix that its ancestors already show."""
    name = element.name
    branch = next((g for g in element.ancestors() if g.kind in ("branch", "delegate")), None)
    if branch:
        name = name.removeprefix(f"{branch.name}/")
    if element.kind == "module" and element.parent and element.parent.path:
        name = name.removeprefix(f"{element.parent.path}.")
    return name
