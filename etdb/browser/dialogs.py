"""The browser's dialogs: a list to choose from, and a text to read."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from etdb.browser.line_list import LineList
from etdb.browser.search import matching

#: Renders the choice at a position as a line of a given width.
Draw = Callable[[int, int], Text]


class Matches(LineList[int], can_focus=False):
    def __init__(self, draw: Draw, choose: Callable[[int], object]) -> None:
        super().__init__()
        self._draw, self._choose = draw, choose

    def draw(self, item: int, width: int) -> Text:
        return self._draw(item, width)

    def chosen(self, item: int) -> None:
        self._choose(item)


class Chooser(ModalScreen[int]):
    """Filter a list as the user types, and return the position of the chosen item."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", "step(-10)"),
        Binding("pagedown", "step(10)"),
    ]

    def __init__(self, title: str, texts: Sequence[str], draw: Draw, current: int = 0) -> None:
        super().__init__()
        self._title, self._texts, self._current = title, texts, current
        self._matches = Matches(draw, self.dismiss)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = self._title
            yield Input(placeholder="Type to narrow the list", select_on_focus=False)
            yield self._matches

    def on_mount(self) -> None:
        self.set_focus(self.query_one(Input))
        self._narrow("", self._current)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._narrow(event.value, 0 if event.value else self._current)

    def _narrow(self, query: str, cursor: int) -> None:
        found = matching(self._texts, query)
        self._matches.show(found, cursor)
        count = f"{len(found):,} of {len(self._texts):,}"
        self.query_one(".dialog").border_subtitle = f"{count} · enter opens · esc closes"

    def on_input_submitted(self) -> None:
        self._matches.action_choose()

    def action_step(self, lines: int) -> None:
        self._matches.action_step(lines)


class TextDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q,n,question_mark", "dismiss")]

    def __init__(self, title: str, content: RenderableType) -> None:
        super().__init__()
        self._title, self._content = title, content

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, "esc closes"
            yield Static(self._content)
