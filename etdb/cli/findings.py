"""The command that says what matters most."""

from __future__ import annotations

import shlex
import textwrap
from typing import TYPE_CHECKING, Any

from etdb import connect
from etdb.cli.shared import (
    baseline_option,
    command,
    command_line,
    db_argument,
    name_argument,
    output_options,
)
from etdb.output.destination import Output
from etdb.output.terminal import say, terminal_width, visible

if TYPE_CHECKING:
    import pandas as pd


@command("etdb findings models.etdb", "etdb findings models.etdb mv2@new --baseline mv2@old")
@db_argument
@name_argument
@baseline_option
@output_options
def findings(db: str, output: Output, **options: Any) -> None:
    """Say what matters most, with numbers and source lines."""
    with connect(db) as database:
        frame = database.findings(**options)
    if output.format == "table" and output.path is None and not frame.empty:
        _say_as_list(frame, db)
    else:
        output.show(frame)


def _say_as_list(frame: pd.DataFrame, db: str) -> None:
    for number, row in enumerate(frame.fillna("").to_dict("records"), 1):
        marker = f"{number}. "
        indent = " " * len(marker)
        if number > 1:
            say()
        # Names, paths and commands are never broken, so that they can be copied.
        wrapper = textwrap.TextWrapper(
            terminal_width(), marker, indent, break_long_words=False, break_on_hyphens=False
        )
        for line in wrapper.wrap(visible(row["finding"])):
            say(line)
        if row["source"]:
            say(f"{indent}{row['source']}  {row['code']}".rstrip())
        name, *words = shlex.split(row["details"])
        # A finding's command has one option at most: --by, at its end.
        first_option = len(words) - 2 if "--by" in words[-2:-1] else len(words)
        more = command_line(name, [db, *words[:first_option]], words[first_option:])
        say(f"{indent}more: {more}")
