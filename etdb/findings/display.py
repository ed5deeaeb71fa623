"""Print the findings as a numbered list."""

import shlex
import textwrap
from typing import Any

import pandas as pd

from etdb.output.cells import rows_of
from etdb.output.destination import Output
from etdb.output.shell import command_line
from etdb.output.terminal import say, terminal_width, visible

_OPTIONS = ("--by", "--iterations", "--table", "--phase", "--method")
_FLAGS = ("--fold",)


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if output.is_printed_table and not frame.empty:
        _print_list(frame, options["db"])
    else:
        output.show(frame)


def _print_list(frame: pd.DataFrame, db: str) -> None:
    for number, row in enumerate(rows_of(frame), 1):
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
            say(f"{indent}{row['source']}  {row['code'] or ''}".rstrip())
        if row["fix"]:
            say(f"{indent}fix: {visible(row['fix'])}")
        name, *words = shlex.split(row["details"])
        first_option = _first_option(words)
        more = command_line(name, [db, *words[:first_option]], words[first_option:])
        say(f"{indent}more: {more}")


def _first_option(words: list[str]) -> int:
    """Return where a finding's options begin. They come last, and a name may look like one."""
    first = len(words)
    while True:
        if first > 2 and words[first - 2] in _OPTIONS:
            first -= 2
        elif first > 1 and words[first - 1] in _FLAGS:
            first -= 1
        else:
            return first
