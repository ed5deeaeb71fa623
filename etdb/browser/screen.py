"""The browser's main screen: the tree, the details, and the bars above and below them."""

import logging
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Vertical
from textual.screen import Screen
from textual.widgets import Footer, Static

from etdb.browser.answers import AnswerPane, answer_choices
from etdb.browser.details import Details
from etdb.browser.dialogs import Chooser, TextDialog
from etdb.browser.history import History, Visit
from etdb.browser.keys import KEYS, PICKERS, key_help
from etdb.browser.reading import Notes, Reading, in_thread, read
from etdb.browser.rows import CODE, DIM, ERROR, WARNING, element_line, heading_line, label, plain
from etdb.browser.search import searchable
from etdb.browser.tree import ModuleTree
from etdb.errors import EtdbError
from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store import Store

_SIDE_BY_SIDE = 120  # From this width on.
_WITHOUT_READING = ("keys", "reload", "sql")
_MIN_NAME = 6


class BrowserScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [*KEYS]

    reading: Reading
    selected: Element

    def __init__(self, store: Store, wanted: Viewpoint) -> None:
        super().__init__()
        self._store, self._wanted = store, wanted
        self._history = History()
        self._has_read = False
        self._failed: Visit | None = None
        self.modules, self.details = ModuleTree(), Details()
        self._top, self._headings = Static(id="top"), Static(id="headings")
        self._status = Static(id="status")

    def compose(self) -> ComposeResult:
        yield self._top
        with Container(id="panes"):
            yield Vertical(self._headings, self.modules, id="modules")
            yield self.details
        yield self._status
        yield Footer()

    def on_mount(self) -> None:
        self._read(Visit(self._wanted), 0)

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _SIDE_BY_SIDE, "wide")
        self.call_after_refresh(self._draw_bars)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._has_read or action in _WITHOUT_READING

    def go(self, target: Element | Visit, step: int = 0) -> None:
        """Show a target. Move `step` entries through the history, or add an entry if it is 0."""
        self.workers.cancel_node(self)
        visit = self._visit(target) if isinstance(target, Element) else target
        if visit.viewpoint == self.reading.outline.viewpoint:
            self._arrive(visit, step)
        else:
            self._read(visit, step)

    def _visit(self, element: Element) -> Visit:
        return Visit(self.reading.outline.viewpoint, (element.kind, element.key))

    @work(exclusive=True)
    async def _read(self, visit: Visit, step: int) -> None:
        self._set_status(f"Reading {visit.viewpoint.name or self._store.name}…", WARNING)
        try:
            self.reading = await in_thread(read, self._store, visit.viewpoint)
        except EtdbError as error:
            self._set_status(f"error: {error}", ERROR)
            self._failed = visit
            if step:  # Step past the entry, or a removed model would block the history.
                self._history.move(step)
            return
        is_first, self._has_read = not self._has_read, True
        self._failed = None
        self.modules.set_outline(self.reading.outline)
        self._arrive(visit, step)
        self._draw_bars()
        self.refresh_bindings()
        if is_first and not visit.viewpoint.name and len(self.reading.outline.choices["model"]) > 1:
            await self.action_pick("model")

    def _arrive(self, visit: Visit, step: int) -> None:
        outline = self.reading.outline
        named = outline.elements.get(visit.element) if visit.element else None
        self._select(named or outline.slowest or outline.root)
        self.modules.reveal(self.selected)
        if step:
            self._history.move(step)
        else:
            self._history.add(self._visit(self.selected))

    def _select(self, element: Element) -> None:
        self.selected = element
        self.details.describe(self.reading.outline, element)
        self._status.update(_notes_line(self.reading.notes))

    def _set_status(self, message: str, style: str = WARNING) -> None:
        self._status.update(plain(message, style))

    def _draw_bars(self) -> None:
        if self._has_read:
            outline = self.reading.outline
            self._top.update(_viewpoint_line(outline.viewpoint, self.size.width - 2))
            is_sorted = self.modules.is_by_time and outline.times.total
            order = "slowest first" if is_sorted else "in the graph's order"
            if outline.times.total and outline.viewpoint.stage:
                order += ", with total times"
            self._headings.update(heading_line(outline, order, self.modules.line_width))

    def on_module_tree_walked(self, event: ModuleTree.Walked) -> None:
        # While a key is held down, skip the elements that the cursor has already left.
        if event.element is self.modules.items[self.modules.cursor]:
            self._select(event.element)
            self._history.add(self._visit(event.element), is_walk=True)

    def on_details_followed(self, event: Details.Followed) -> None:
        self.go(event.target)

    def action_follow(self, title: str) -> None:
        if not self.details.follow_section(title):
            self._set_status(f"{self.selected.key} has no {title.lower()}")

    def action_travel(self, step: int) -> None:
        if visit := self._history.peek(step):
            self.go(visit, step)
        else:
            self._set_status("the history ends here")

    def action_slowest(self) -> None:
        outline = self.reading.outline
        if outline.slowest:
            self.go(outline.slowest)
        else:
            self._set_status(outline.times.missing or "no time is attributed to any layer")

    def action_sort(self) -> None:
        self.modules.toggle_order()
        self._draw_bars()

    def action_reload(self) -> None:
        here = self._visit(self.selected) if self._has_read else Visit(self._wanted)
        # If what is shown is no longer stored, a second try starts afresh.
        self._read(Visit(Viewpoint()) if here == self._failed else here, 0)

    async def action_search(self) -> None:
        reading = self.reading
        elements = reading.search_index.elements

        def draw(at: int, width: int) -> Text:
            return element_line(reading.outline, elements[at], label(elements[at]), width)

        def found(at: int | None) -> None:
            if at is not None:
                self.go(Visit(reading.outline.viewpoint, (elements[at].kind, elements[at].key)))

        await self.app.push_screen(Chooser("Search", reading.search_index.texts, draw), found)

    async def action_pick(self, field: str) -> None:
        outline, here = self.reading.outline, self._visit(self.selected)
        choices = outline.choices[field]
        if not choices:
            self._set_status(f"there is no {field} to pick here")
            return

        def picked(at: int | None) -> None:
            if at is not None:
                viewpoint = outline.viewpoint.choosing(field, choices[at])
                self.go(Visit(viewpoint, None if field in ("model", "method") else here.element))

        texts = [searchable(choice) for choice in choices]
        current = choices.index(getattr(outline.viewpoint, field) or choices[0])
        chooser = Chooser(f"Pick a {field}", texts, lambda at, _: plain(choices[at]), current)
        await self.app.push_screen(chooser, picked)

    async def action_answers(self) -> None:
        choices, name = answer_choices(), self.reading.outline.viewpoint.name

        def draw(at: int, width: int) -> Text:
            return plain(f"{choices[at].command:28} ") + plain(choices[at].question.summary, DIM)

        def picked(at: int | None) -> None:
            if at is not None:
                self.app.push_screen(AnswerPane(self._store, name, choices[at]), self._look_up)

        texts = [searchable(choice.command) for choice in choices]
        await self.app.push_screen(Chooser("Ask a question", texts, draw), picked)

    def action_notes(self) -> None:
        notes = _note_texts(self.reading.notes) or [Text("There are none.")]
        self.app.push_screen(TextDialog("Notes", Text("\n\n").join(notes)))

    def action_keys(self) -> None:
        self.app.push_screen(TextDialog("Keys", key_help()))

    async def action_sql(self) -> None:
        await self.app.push_screen("sql", self._look_up)

    def _look_up(self, name: str | None) -> None:
        if name is not None and self._has_read:
            elements = self.reading.outline.elements.values()
            if element := next((e for e in elements if e.key == name), None):
                self.go(element)
            else:
                self._set_status(f"nothing in this stage is called {name!r}")


def _viewpoint_line(viewpoint: Viewpoint, width: int) -> Text:
    """Render the top bar: each field after its key. The longest names are truncated first."""
    shown = {field: v for field, v in viewpoint._asdict().items() if v or field != "phase"}
    labels = [plain(PICKERS[field], f"bold {CODE}") + plain(f" {field} ", DIM) for field in shown]
    values = [plain(value, "bold") if value else plain("none", DIM) for value in shown.values()]
    room = width - sum(label.cell_len + 2 for label in labels) + 2
    for done, value in enumerate(sorted(values, key=lambda value: value.cell_len)):
        value.truncate(max(_MIN_NAME, room // (len(values) - done)), overflow="ellipsis")
        room -= value.cell_len
    return Text("  ").join(label + value for label, value in zip(labels, values, strict=True))


def _note_texts(notes: Notes) -> list[Text]:
    return [
        plain(f"warning: {message}", WARNING)
        if level >= logging.WARNING
        else plain(f"note: {message}", DIM)
        for message, level in notes.items()
    ]


def _notes_line(notes: Notes) -> Text:
    """Render the status bar: the first note, after the key that shows them all."""
    if not notes:
        return Text()
    return plain("n", f"bold {CODE}") + plain(f" 1/{len(notes)} ", DIM) + _note_texts(notes)[0]
