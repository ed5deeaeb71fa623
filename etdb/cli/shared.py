"""The decorators and the progress line that commands share."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from etdb.cli.completion import add_completion
from etdb.output.terminal import visible

Callback = Callable[..., None]

_ABOUT_NAME = "NAME is MODEL or MODEL@RUN. It may be left out if DB holds one model."


def command(
    *examples: str,
    name: str | None = None,
    help: str | None = None,
    about_name: bool = True,
    cls: type[click.Command] = click.Command,
) -> Callable[[Callback], click.Command]:
    """Make a command whose help, by default the function's docstring, ends with these examples."""

    def decorate(callback: Callback) -> click.Command:
        made = click.command(name, cls, help=help)(callback)
        # Click does not re-wrap a paragraph that begins with \b.
        made.epilog = "\b\nExamples:\n" + "\n".join(f"  {example}" for example in examples)
        if about_name and any(p.name == "name" and not p.required for p in made.params):
            made.epilog = f"{_ABOUT_NAME}\n\n{made.epilog}"
        add_completion(made)
        return made

    return decorate


def output_options(callback: Callback) -> Callback:
    """Add `--format` and `-o`, which reach the command as one `output: Output`."""
    from etdb.output.destination import WRITERS, Output  # Not at the top: a load prints no table.

    @click.option(
        "--format",
        type=click.Choice(list(WRITERS)),
        metavar="FORMAT",
        help=f"One of {', '.join(WRITERS)}; by default, table.",
    )
    @click.option(
        "-o",
        "--output",
        type=click.Path(readable=False, allow_dash=True),
        metavar="FILE",
        help="Write to FILE, whose extension picks the format.",
    )
    @functools.wraps(callback)
    def with_output(format: str | None, output: str | None, **others: Any) -> None:
        callback(output=Output.choose(format, output), **others)

    return with_output


@contextmanager
def progress_line() -> Iterator[Callable[[str], None] | None]:
    """Yield a function that shows the current step on stderr, or None if that is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.text import Text

    # The "line" spinner is ASCII, which every terminal can show.
    with Console(stderr=True, soft_wrap=True).status("", spinner="line") as status:
        yield lambda step: status.update(Text(visible(step)))
