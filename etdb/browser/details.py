"""The pane that describes the selected element, with links to its neighbours."""

from dataclasses import dataclass

from rich.text import Text
from textual.message import Message

from etdb.browser.history import Visit
from etdb.browser.line_list import LineList
from etdb.browser.page import DetailLink, DetailSection, Entry, Timed, sections
from etdb.browser.rows import DIM, HEADING, element_line, label, plain, timed_line
from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.elements import Outline

_MARGIN = 2
_ROOMY = 20  # From this height on, a blank line separates the sections.


class Details(LineList[Entry]):
    DEFAULT_CSS = "Details:blur > .line-list--cursor { background: transparent; }"

    @dataclass
    class Followed(Message):
        target: Element | Visit

    outline: Outline

    def __init__(self) -> None:
        super().__init__()
        self._sections: list[DetailSection] = []
        self._starts: dict[str, int] = {}  # The line of each section's first entry.

    def describe(self, outline: Outline, element: Element) -> None:
        self.outline = outline
        self._sections = sections(outline, element)
        self._lay_out(cursor=0)

    def on_resize(self) -> None:
        self._lay_out(self.cursor)

    def _lay_out(self, cursor: int) -> None:
        lines: list[Entry] = []
        self._starts = {}
        for title, entries, subtitle in self._sections:
            if title:
                lines += [Text()] * (self.size.height >= _ROOMY)
                lines.append(plain(title, HEADING) + plain(f"  {subtitle}", DIM))
            self._starts[title] = len(lines)
            for entry in entries:
                if isinstance(entry, Text):
                    lines += self._wrapped(entry, _MARGIN if title else 0)
                else:
                    lines.append(entry)
        self.show(lines, cursor)

    def _wrapped(self, text: Text, margin: int) -> list[Text]:
        lines = text.wrap(self.app.console, max(10, self.line_width - margin), overflow="fold")
        return [Text(" " * margin) + line for line in lines]

    def draw(self, item: Entry, width: int) -> Text:
        if isinstance(item, Text):
            return item
        mark = plain("→ " if _target(item) else "  ", HEADING)
        if isinstance(item, Element):
            return element_line(self.outline, item, mark + label(item), width)
        if isinstance(item, Timed):
            return timed_line(self.outline, mark + plain(item.row.name), item.row, width)
        return mark + item.text

    def chosen(self, item: Entry) -> None:
        if target := _target(item):
            self.post_message(self.Followed(target))

    def follow_section(self, title: str) -> bool:
        """Follow a section's only link, or move to its first. Return whether it has any."""
        entries = next((each.entries for each in self._sections if each.title == title), ())
        links = [entry for entry in entries if _target(entry)]
        if len(links) == 1:
            self.chosen(links[0])
        elif links:
            self.focus()
            self.scroll_to(y=self._starts[title] - 1, animate=False, immediate=True)
            self.move_cursor(self._starts[title])
        return bool(links)


def _target(entry: Entry) -> Element | Visit | None:
    if isinstance(entry, DetailLink | Timed):
        return entry.target
    return entry if isinstance(entry, Element) else None
