"""The decorators from which commands are put together, and the quoting of suggested ones."""

import functools
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from etdb.cli.completion import add_completion
from etdb.options import OUTPUT_FORMATS
from etdb.text.paths import shown

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]

_ABOUT_NAME = "NAME is MODEL or MODEL@RUN. It may be left out if DB holds one model."


def command(
    *examples: str, name: str | None = None, about_name: bool = True
) -> Callable[[Callback], click.Command]:
    """Make a command whose help is the function's docstring, and ends with these examples."""

    def decorate(callback: Callback) -> click.Command:
        made = click.command(name)(callback)
        # Click does not re-wrap a paragraph that begins with \b.
        made.epilog = "\b\nExamples:\n" + "\n".join(f"  {example}" for example in examples)
        if about_name and any(p.name == "name" and not p.required for p in made.params):
            made.epilog = f"{_ABOUT_NAME}\n\n{made.epilog}"
        add_completion(made)
        return made

    return decorate


db_argument = click.argument("db", type=click.Path(readable=False))
name_argument = click.argument("name", required=False)
method_option = click.option("--method", metavar="METHOD", help="Only this method, not all.")
stage_option = click.option(
    "--stage",
    metavar="STAGE",
    help="Which graph; by default, the one that delegation and timings refer to.",
)
baseline_option = click.option(
    "--baseline", metavar="NAME", help="A run or a model to compare times and numbers with."
)
rtol_option = click.option(
    "--rtol", type=float, metavar="X", help="Relative tolerance; by default, by dtype."
)
atol_option = click.option(
    "--atol", type=float, metavar="X", help="Absolute tolerance; by default, by dtype."
)
depth_option = click.option(
    "--depth", type=int, metavar="N", help="By module, roll paths up to N parts."
)


def warmup_option(default: int) -> Decorator:
    ending = f"; {default} by default." if default else "."
    words = f"Leave out each method's first N iterations{ending}"
    return click.option("--warmup", type=int, default=default, metavar="N", help=words)


def by_option(choices: Sequence[str]) -> Decorator:
    """`--by`, whose default is the first choice."""
    return click.option(
        "--by",
        type=click.Choice(choices),
        default=choices[0],
        metavar="WHAT",
        help=f"What a row is: {choices[0]} (the default), {', '.join(choices[1:])}.",
    )


def pairs_option(flag: str, name: str, help: str, metavar: str = "K=V") -> Decorator:
    """A repeatable `K=V` option, which reaches the command as a dict."""
    return click.option(flag, name, metavar=metavar, multiple=True, callback=pairs, help=help)


def pairs(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    form = param.metavar if isinstance(param, click.Option) else "K=V"
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{text!r} is not of the form {form}")
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values")
    return found


where_option = pairs_option(
    "--where", "where", "Only what has this tag. Repeatable: all must hold."
)


def not_stdout(ctx: click.Context, param: click.Parameter, path: str) -> str:
    """For what is only ever written to disk. To the commands that print tables, `-` is stdout."""
    if path == "-":
        raise click.BadParameter("this cannot go to stdout; give a path")
    return path


def output_options(callback: Callback) -> Callback:
    """`--format` and `-o`, which reach the command as one `output: Output`."""

    @click.option(
        "--format",
        type=click.Choice(OUTPUT_FORMATS),
        metavar="FORMAT",
        help="table (the default), csv, json or markdown.",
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
        from etdb.output.destination import Output

        callback(output=Output.choose(format, output), **others)

    return with_output


def command_line(name: str, arguments: Sequence[str], options: Sequence[str] = ()) -> str:
    """An etdb command, quoted so that it can be pasted into a shell."""
    arguments = list(map(shown, arguments))
    words = ["etdb", name, *arguments, *options]
    if any(argument.startswith("-") for argument in arguments):
        words = ["etdb", name, *options, "--", *arguments]
    return subprocess.list2cmdline(words) if os.name == "nt" else " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """What a terminal cannot show is spelt as bytes, which bash and zsh read back from $'...'."""
    code = sys.stdout.encoding
    if word.isprintable() and word.encode(code, "replace").decode(code) == word:
        return shlex.quote(word)
    plain = set(range(0x20, 0x7F)) - set(b"'\\!")
    spelt = (
        chr(byte) if byte in plain else f"\\x{byte:02x}"
        for byte in word.encode("utf-8", "surrogateescape")
    )
    return f"$'{''.join(spelt)}'"
