"""A list widget that renders only the visible lines, so that it is fast at any length.

Textual's own tree and lists measure every row, which takes seconds for 50,000.
"""

from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from etdb.browser.rows import fitted

Item = TypeVar("Item")


class LineList(ScrollView, Generic[Item], can_focus=True):
    """Subclasses override `draw`, `chosen` and, if they need it, `moved`."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"line-list--cursor"}
    DEFAULT_CSS = """
    LineList { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 1; }
    LineList { scrollbar-gutter: stable; background: transparent; }
    LineList > .line-list--cursor { background: #30363d; }
    LineList:focus > .line-list--cursor { background: #1c4a80; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False),
        Binding("down,j", "step(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "end(-1)", show=False),
        Binding("end", "end(1)", show=False),
        Binding("enter", "choose", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.items: Sequence[Item] = ()
        self.cursor = 0

    def draw(self, item: Item, width: int) -> Text:
        raise NotImplementedError

    def chosen(self, item: Item) -> None:
        raise NotImplementedError

    def moved(self, item: Item) -> None:
        """Handle the user moving the cursor to `item`."""

    @property
    def line_width(self) -> int:
        return self.scrollable_content_region.width

    def show(self, items: Sequence[Item], cursor: int = 0) -> None:
        self.items = items
        self.virtual_size = Size(1, len(items))
        self.move_cursor(cursor)

    def move_cursor(self, at: int) -> None:
        self.cursor = max(0, min(at, len(self.items) - 1))
        self._scroll_to_cursor()
        # How far the list can scroll is known only once its new length has been laid out.
        self.call_after_refresh(self._scroll_to_cursor)
        self.refresh()

    def _scroll_to_cursor(self) -> None:
        around = Region(0, max(0, self.cursor - 1), 1, 3 if self.size.height > 3 else 2)
        self.scroll_to_region(around, animate=False, force=True, immediate=True)

    def on_resize(self) -> None:
        self.move_cursor(self.cursor)

    def render_line(self, y: int) -> Strip:
        at, width, style = y + self.scroll_offset.y, self.line_width, self.rich_style
        if at >= len(self.items):
            return Strip.blank(width, style)
        if at == self.cursor:
            style += self.get_component_rich_style("line-list--cursor")
        line = fitted(self.draw(self.items[at], width), width)
        return Strip(line.render(self.app.console)).apply_style(style)

    def action_step(self, lines: int) -> None:
        if self.items:
            self.move_cursor(self.cursor + lines)
            self.moved(self.items[self.cursor])

    def action_page(self, direction: int) -> None:
        self.action_step(direction * max(1, self.size.height - 1))

    def action_end(self, direction: int) -> None:
        self.action_step(direction * len(self.items))

    def action_choose(self) -> None:
        if self.items:
            self.chosen(self.items[self.cursor])

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (at := offset.y + self.scroll_offset.y) < len(self.items):
            self.action_step(at - self.cursor)
            self.action_choose()
