"""The command that shows a graph as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from etdb import connect
from etdb.cli.shared import (
    command,
    db_argument,
    method_option,
    name_argument,
    output_options,
    stage_option,
)
from etdb.options import GRAPH_TABLES
from etdb.output.destination import Output

if TYPE_CHECKING:
    import pandas as pd

_LISTS = ("Input Nodes", "Output Nodes", "Output Shapes")


@command(
    "etdb graph models.etdb mv2 --verbose -o operators.csv",
    "etdb graph models.etdb mv2@pixel --table summary",
    "etdb graph models.etdb mv2 --table stages",
)
@db_argument
@name_argument
@click.option(
    "--table",
    type=click.Choice(GRAPH_TABLES),
    default=GRAPH_TABLES[0],
    metavar="TABLE",
    help=f"{GRAPH_TABLES[0]} (the default), {', '.join(GRAPH_TABLES[1:])}.",
)
@stage_option
@method_option
@click.option("--verbose", is_flag=True, help="Add the parent, counts, shapes and timings.")
@output_options
def graph(db: str, output: Output, **options: Any) -> None:
    """Show a graph's operators, values and modules, or its stages."""
    with connect(db) as database:
        frame = database.graph(**options)
    if output.format != "json":
        frame = _with_lists_as_text(frame)
    if output.format == "table" and output.path is None and not frame.empty:
        frame = frame.dropna(axis="columns", how="all")
    output.show(frame)


def _with_lists_as_text(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].map(_text) for name in _LISTS if name in frame})


def _text(items: list[object] | None) -> str | None:
    return ", ".join("-" if item is None else str(item) for item in items or ()) or None
