"""The list of commands, and how `etdb --help` groups them by task."""

from collections import UserDict
from pkgutil import resolve_name
from typing import Any

import click

from etdb.cli.program import ErrorHandlingGroup
from etdb.questions import Question, Task
from etdb.questions.registry import questions

HEADINGS: dict[Task, str] = {
    "start": "Get started",
    "speed": "Find what is slow",
    "size": "Find what is large",
    "correctness": "Find what is wrong",
    "changes": "Catch regressions",
    "explore": "Explore",
    "share": "Share",
    "manage": "Manage the database",
}

#: The commands that are not questions, each with its task and its "module:function" here.
_OTHERS: dict[str, tuple[Task, str]] = {
    "demo": ("start", "demo:demo"),
    "load": ("start", "load:load"),
    "record": ("start", "record:record"),
    "list": ("start", "manage:list_models"),
    "run": ("correctness", "run:run"),
    "browse": ("explore", "present:browse"),
    "sql": ("explore", "sql:sql"),
    "report": ("share", "present:report"),
    "export": ("share", "present:export"),
    "tag": ("manage", "manage:tag"),
    "remove": ("manage", "manage:remove"),
    "merge": ("manage", "manage:merge"),
    "upgrade": ("manage", "manage:upgrade"),
}


class Commands(UserDict[str, Any]):
    """Every command by name. Each is built only when it is asked for, to keep start-up short."""

    def __init__(self) -> None:
        super().__init__({**_OTHERS, **questions()})

    def __getitem__(self, name: str) -> Any:
        if isinstance(entry := self.data[name], Question):
            from etdb.cli.questions import question_command

            return question_command(entry)
        return resolve_name(f"{__package__}.{entry[1]}")


class GroupedByTask(ErrorHandlingGroup):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        tasks = {name: task for name, (task, _) in _OTHERS.items()}
        tasks |= {name: question.task for name, question in questions().items()}
        width = max(map(len, tasks))
        for task, heading in HEADINGS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(formatter.width))
                for name in tasks
                if tasks[name] == task
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)
