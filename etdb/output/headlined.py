"""Show an answer whose `attrs` hold a `headline` and further `lines`."""

import pandas as pd

from etdb.notes import note
from etdb.output.destination import Output
from etdb.output.terminal import say, terminal_width
from etdb.output.wrapping import wrapped


def show_as_data(output: Output, frame: pd.DataFrame) -> None:
    """Write the whole table, and keep the sentences out of it, as notes."""
    output.show(frame)
    for text in (frame.attrs["headline"], *frame.attrs["lines"]):
        note(text)


def say_sentence(text: str, indent: str = "") -> None:
    for line in wrapped(text, terminal_width(), indent, "  "):
        say(line)
