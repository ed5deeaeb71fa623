"""Print the answer in words, and then its table."""

import textwrap
from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.destination import Output, expendable_columns
from etdb.output.terminal import say, terminal_width
from etdb.queries.llm.headline import PER_POSITIONS, WALL_CLOCK

GAIN_NOTE = f"a gain is for {PER_POSITIONS} positions, with the device's changes of speed taken out"
#: Columns that a printed table leaves to the sentences above it.
_IN_WORDS = ("load_ms", "basis")
_EXPENDABLE = (
    "generations",
    "phase_basis",
    "sampling_ms",
    "position",
    "calls",
    "in_model_ms",
    "instances",
    "gain_low_",
    "gain_high_",
)


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    sentences = [frame.attrs["headline"], *frame.attrs["lines"]]
    if options["by"] == "module":
        note(GAIN_NOTE)
    if not output.is_printed_table:
        output.show(frame)
        for text in sentences:
            note(text)
        return
    say(sentences[0])
    wrapper = textwrap.TextWrapper(
        terminal_width(), "  ", "  ", break_long_words=False, break_on_hyphens=False
    )
    for text in sentences[1:]:
        for line in wrapper.wrap(text):
            say(line)
    say()
    table = without_repeats(frame)
    output.show(table, expendable_columns(table, options["by"], _EXPENDABLE))


def without_repeats(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that are empty, or that repeat another or the sentences."""
    repeated = list(_IN_WORDS)
    if "basis" in frame and frame["basis"].iloc[0] != WALL_CLOCK:
        repeated.append("in_model_ms")
    repeated += [name for name in ("generations",) if name in frame and frame[name].max() == 1]
    if frame["method"].nunique() == 1:
        repeated.append("method")
    table = frame.drop(columns=repeated, errors="ignore").dropna(axis="columns", how="all")
    return table.round(dict.fromkeys(table.filter(like="tokens_per_s").columns, 2))
