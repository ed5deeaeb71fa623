"""The SQL pane."""

from __future__ import annotations

from typing import ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Footer, Static, TextArea

from etdb.browser.answers import ResultTable
from etdb.browser.rows import DIM, ERROR, WARNING, plain
from etdb.browser.sql_process import Reply, SqlProcess
from etdb.errors import EtdbError
from etdb.store import Store

_EXAMPLE = "select operator, p50_ms, share_pct, source from operator_latency order by p50_ms desc"


class QueryEditor(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.ask", "Run"),
        Binding("ctrl+j", "new_line", "New line"),
    ]

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":  # Left to its binding, which runs after what was typed before.
            event.prevent_default()
        elif event.key == "ctrl+j":  # Its binding would run after what is typed next.
            event.stop()
            self.action_new_line()

    def action_new_line(self) -> None:
        self.insert("\n")


class SqlPane(ModalScreen[str]):
    """Run SQL, keeping the query and rows while closed. Choosing a cell returns its text."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Query or rows"),
        Binding("escape", "leave", "Stop or close", priority=True),
    ]

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._process = SqlProcess(store)
        self._editor = QueryEditor(_EXAMPLE)
        self._status = Static(
            plain("It only reads. In the rows, enter goes to the node that a cell names.", DIM)
        )
        self._table = ResultTable()

    def compose(self) -> ComposeResult:
        self._editor.border_title = "SQL"
        yield from (self._editor, self._status, self._table, Footer())

    def on_mount(self) -> None:
        self.set_focus(self._editor)
        self._editor.select_all()

    async def on_unmount(self) -> None:
        await self._process.stop()

    def action_ask(self) -> None:
        self._ask(self._editor.text)

    def action_leave(self) -> None:
        if self.workers.cancel_group(self, "default"):
            self._status.update(plain("Stopped.", WARNING))
        else:
            self.dismiss()

    @work(exclusive=True)
    async def _ask(self, query: str) -> None:
        self._table.clear(columns=True)
        self._status.update(plain("Running… esc stops it.", WARNING))
        try:
            self._show(await self._process.ask(query))
        except EtdbError as error:
            self._status.update(plain(f"error: {error}", ERROR))

    def _show(self, reply: Reply) -> None:
        self._table.fill(reply.columns)
        self._status.update(self._table.count_line(reply.is_capped, "etdb sql"))
