"""The lines above and below the panes: where the user is, and what the queries remarked."""

from __future__ import annotations

import logging

from rich.text import Text

from etdb.browser.keys import PICKERS
from etdb.browser.reading import Notes
from etdb.browser.rows import CODE, DIM, WARNING, plain
from etdb.queries.outline.viewpoint import Viewpoint

_MIN_NAME = 6


def viewpoint_line(viewpoint: Viewpoint, width: int) -> Text:
    """Render the top bar: each field after its key. The longest names are truncated first."""
    labels = [
        plain(key, f"bold {CODE}") + plain(f" {field} ", DIM) for field, key in PICKERS.items()
    ]
    values = [plain(value, "bold") if value else plain("none", DIM) for value in viewpoint]
    room = width - sum(label.cell_len + 2 for label in labels) + 2
    for done, value in enumerate(sorted(values, key=lambda value: value.cell_len)):
        value.truncate(max(_MIN_NAME, room // (len(values) - done)), overflow="ellipsis")
        room -= value.cell_len
    return Text("  ").join(label + value for label, value in zip(labels, values, strict=True))


def note_texts(notes: Notes) -> list[Text]:
    return [
        plain(f"warning: {message}", WARNING)
        if level >= logging.WARNING
        else plain(f"note: {message}", DIM)
        for message, level in notes.items()
    ]


def notes_line(notes: Notes) -> Text:
    """Render the status bar: the first note, after the key that shows them all."""
    if not notes:
        return Text()
    return plain("n", f"bold {CODE}") + plain(f" 1/{len(notes)} ", DIM) + note_texts(notes)[0]
