"""Start the browser application."""

import sys
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from etdb.browser.answers import SqlPane
from etdb.browser.screen import BrowserScreen
from etdb.errors import UsageError
from etdb.notes import collect_notes
from etdb.queries.outline.viewpoint import Viewpoint, locate
from etdb.store import Store


class Browser(App[None]):
    TITLE = "etdb browse"
    CSS_PATH = "browser.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+q,ctrl+c", "quit", show=False, priority=True)
    ]

    def __init__(self, store: Store, wanted: Viewpoint) -> None:
        super().__init__()
        self._store, self._wanted = store, wanted

    def get_default_screen(self) -> BrowserScreen:
        return BrowserScreen(self._store, self._wanted)

    def on_mount(self) -> None:
        self.install_screen(SqlPane(self._store), "sql")


def browse(store: Store, wanted: Viewpoint) -> int:
    """Run the browser and return its exit status. Check the name before opening the screen."""
    store.open()
    with collect_notes(), store.reading() as connection:
        locate(connection, wanted)
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise UsageError(
            "browse needs a terminal; in a pipe or a script, use `etdb graph` or `etdb latency`"
        )
    app = Browser(store, wanted)
    app.run()
    return 2 if app.return_code else 0  # Textual gives 1 for a crash, which means a failed gate.
