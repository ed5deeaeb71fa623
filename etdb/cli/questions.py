"""Make a question's command from its declaration."""

import os
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import Any

import click

from etdb import Database, connect
from etdb.cli.program import show_gated
from etdb.cli.shared import command, output_options, progress_line
from etdb.output.destination import Output
from etdb.questions import Question
from etdb.questions.options import db_argument


def question_command(question: Question) -> click.Command:
    """Make a command that calls the question's `Database` method and displays the result."""

    def ask(db: str, output: Output, **options: Any) -> None:
        def show(frame: Any) -> None:
            if question.display:
                resolve_name(question.display)(output, frame, {"db": db, **options})
            else:
                output.show(frame)

        # On import, numpy's idle threads would spin for a tenth of a second on every other core.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        with connect(db) as database:
            show_gated(lambda: _call(database, question, options), show)

    callback = output_options(ask)
    for decorate in reversed([db_argument, *question.parameters()]):
        callback = decorate(callback)
    return command(*question.examples, name=question.name, help=question.help)(callback)


def _call(database: Database, question: Question, options: dict[str, Any]) -> Any:
    """Call the question's method, with a progress line if it takes one."""
    method = getattr(database, question.name)
    parameters = signature(method).parameters
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            options = dict(options)
            method = partial(method, *options.pop(name))
    if "progress" not in parameters:
        return method(**options)
    with progress_line() as progress:
        return method(**options, progress=progress)
