"""The key bindings, and the help that lists them."""

from rich.table import Table
from rich.text import Text
from textual.binding import Binding

from etdb.browser.rows import HEADING

#: The key that picks each field of the viewpoint.
PICKERS = {"model": "m", "run": "r", "method": "f", "stage": "g", "phase": "P"}
_SECTIONS = {"Inputs": "i", "Outputs": "o", "Parent": "p", "Elements": "e", "Type": "t"}

# With priority, a key opens its dialog before the next key is read, so no typing is lost.
KEYS = [
    Binding("slash", "search", "Search", priority=True),
    Binding("w", "slowest", "Slowest"),
    Binding("s", "sort", "Sort"),
    Binding("b,backspace,alt+left", "travel(-1)", "Back"),
    Binding("B,alt+right", "travel(1)", show=False),
    Binding("tab", "app.focus_next", "Pane"),
    Binding("a", "answers", "Ask", priority=True),
    Binding("colon", "sql", "SQL", priority=True),
    Binding("question_mark", "keys", "Keys"),
    Binding("q", "app.quit", "Quit"),
    Binding("n", "notes", show=False),
    Binding("R", "reload", show=False),
    *(
        Binding(key, f"pick('{field}')", show=False, priority=True)
        for field, key in PICKERS.items()
    ),
    *(Binding(key, f"follow('{title}')", show=False) for title, key in _SECTIONS.items()),
]

_KEY_HELP = {
    "↑ ↓  j k": "Move; also page up, page down, home, end and the mouse",
    "→ ←  l h": "Open or close a module",
    "tab": "Switch between the tree and the details",
    "enter": "Follow a line marked →; in the tree, open or close",
    " ".join(_SECTIONS.values()): "Follow the inputs, outputs, parent, elements or type",
    "b B": "Go back or forward; also backspace, alt+← and alt+→",
    "/": "Search operators, values, modules and their types",
    "w": "Go to the slowest layer",
    "s": "Sort the tree by time, or in the graph's order",
    " ".join(PICKERS.values()): "Pick the model, run, method, stage or an LLM's phase",
    "n": "Read the notes and warnings",
    "a": "Ask a question, such as latency or memory, and see its table",
    ":": "Open the SQL pane",
    "R": "Read the database again",
    "q": "Quit; ctrl+q and ctrl+c do so anywhere",
}


def key_help() -> Table:
    table = Table.grid(padding=(0, 2))
    for keys, meaning in _KEY_HELP.items():
        table.add_row(Text(keys, HEADING), Text(meaning))
    return table
