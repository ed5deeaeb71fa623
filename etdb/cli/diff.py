"""The command that compares two runs or two builds."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from etdb import connect
from etdb.cli.program import show_gated
from etdb.cli.shared import (
    by_option,
    command,
    db_argument,
    depth_option,
    method_option,
    output_options,
    warmup_option,
)
from etdb.options import DIFF_BY
from etdb.output.destination import Output
from etdb.queries.diff.display import show_diff


@command(
    "etdb diff models.etdb float int8 --depth 2",
    "etdb diff models.etdb mv2@main mv2@branch --fail-above 10 -o comment.md",
)
@db_argument
@click.argument("base")
@click.argument("new")
@by_option(DIFF_BY)
@method_option
@warmup_option(default=1)
@depth_option
@click.option(
    "--fail-above",
    type=float,
    metavar="PCT",
    help="Exit with status 1 if a method is slower by more than this, and beyond the noise.",
)
@output_options
def diff(db: str, output: Output, **options: Any) -> None:
    """Say what got slower between two runs or builds.

    BASE and NEW are each MODEL or MODEL@RUN. Medians are compared, largest slowdown first. Each
    method's whole time follows, with the change in delegates and fallbacks.
    """
    with connect(db) as database:
        show_gated(lambda: database.diff(**options), partial(show_diff, output))
