"""Print the summary, and under it a numbered list of what to do."""

import shlex
from collections.abc import Sequence
from typing import Any

import pandas as pd

from etdb.findings.actions import NOTHING_TO_DO, Action, actions_in, as_lines
from etdb.findings.finding import Stake
from etdb.output.destination import Output
from etdb.output.shell import command_line
from etdb.output.terminal import say, terminal_width
from etdb.output.wrapping import wrapped
from etdb.text.numbers import counted

#: Beyond this many costs, the rest are only named. Whatever has more at stake is always printed.
_MOST_COSTS = 5
_OPTIONS = ("--by", "--iterations", "--table", "--phase", "--method", "--of")
_FLAGS = ("--fold",)


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if not output.is_printed_table:
        output.show(frame)
        return
    actions = actions_in(frame)
    if frame.attrs["summary"]:
        _say(frame.attrs["summary"], rest="  ")
        say()
    if actions:
        _print_list(actions, options["db"])
        return
    unchecked = frame.attrs["unchecked"]
    say(NOTHING_TO_DO + " Not checked:" * bool(unchecked))
    for each in unchecked:
        _say(each, "- ", "  ")


def _print_list(actions: Sequence[Action], db: str) -> None:
    most = _MOST_COSTS + sum(action.stake is not Stake.COST for action in actions)
    for number, action in enumerate(actions[:most], 1):
        if number > 1:
            say()
        for line in as_lines(action, number, terminal_width()):
            say(line)
        if action.details:
            name, *words = shlex.split(action.details)
            first_option = _first_option(words)
            more = command_line(name, [db, *words[:first_option]], words[first_option:])
            say(f"{' ' * len(f'{number}. ')}more: {more}")
    if rest := actions[most:]:
        named = ", ".join(f"{each.kind} ({each.label or 'share unknown'})" for each in rest)
        say()
        _say(f"`--format markdown` also gives {counted(len(rest), 'other finding')}: {named}.")


def _say(text: str, first: str = "", rest: str = "") -> None:
    for line in wrapped(text, terminal_width(), first, rest):
        say(line)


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
