"""The command that runs the user's own SQL."""

import math
import re
import sys
from contextlib import suppress
from pathlib import Path

import click

from etdb import InputError, UsageError, connect
from etdb.cli.shared import command, output_options
from etdb.notes import note
from etdb.output.destination import Output
from etdb.questions.options import db_argument, pairs_option
from etdb.text.decoding import UNREADABLE, decode_text

_TOKEN = re.compile(r"""(?P<comment>--[^\n]*|/\*.*?\*/)|'[^']*'|"[^"]*"|.""", re.DOTALL)
_SQL_INTEGERS = range(-(2**63), 2**63)


@command(
    'etdb sql models.etdb "select * from operator_latency" -o latency.csv',
    'etdb sql models.etdb "select * from run where name = :r" --param r=pixel',
    "etdb sql models.etdb --file slowest.sql",
)
@db_argument
@click.argument("query", required=False)
@click.option(
    "--file", type=click.Path(readable=False), metavar="FILE", help="Read the query from FILE."
)
@pairs_option(
    "--param",
    "params",
    help="Fill the placeholder :K. V is passed as a number if that keeps its spelling: "
    "7 and 0.5, but not 007. Repeatable.",
)
@pairs_option("--text-param", "text_params", help="Like --param, but always text. Repeatable.")
@output_options
def sql(
    db: str,
    query: str | None,
    file: str | None,
    params: dict[str, str],
    text_params: dict[str, str],
    output: Output,
) -> None:
    """Run one read-only SQL statement.

    If QUERY is left out or is -, the statement is read from stdin.
    """
    if twice := sorted(params.keys() & text_params.keys()):
        raise UsageError(f"{twice[0]} is given by both --param and --text-param")
    values = {key: _number_or_text(text) for key, text in params.items()} | text_params
    with connect(db) as database:
        output.show(database.sql(_read_query(query, file), values))


def _read_query(query: str | None, file: str | None) -> str:
    if query is not None and file is not None:
        raise UsageError("give either a query or --file, not both")
    if file is not None and file != "-":
        try:
            return _decode_query(file, Path(file).read_bytes())
        except OSError as error:
            raise InputError(file, f"cannot be read: {error.strerror}") from error
    if query is not None and query != "-":
        return query
    if sys.stdin.isatty():
        note("type the query, then Ctrl-D on a line of its own")
    return _decode_query("stdin", sys.stdin.buffer.read())


def _decode_query(name: str, data: bytes) -> str:
    """Refuse an unreadable byte outside comments, where it would silently change the result."""
    query = decode_text(data)
    if query.count(UNREADABLE) == data.count(UNREADABLE.encode()):  # The user may have typed it.
        return query
    for token in _TOKEN.finditer(query):
        if UNREADABLE in token[0] and not token["comment"]:
            line = query.count("\n", 0, query.index(UNREADABLE, token.start())) + 1
            raise InputError(name, f"line {line} has a byte that is not UTF-8; save it as UTF-8")
    return query


def _number_or_text(text: str) -> int | float | str:
    """Parse a number only if it prints back the same, so 0123456 and 12e4567 stay text."""
    with suppress(ValueError):
        if str(int(text)) == text and int(text) in _SQL_INTEGERS:
            return int(text)
    with suppress(ValueError):
        if repr(float(text)) == text and math.isfinite(float(text)):
            return float(text)
    return text
