"""The command that follows models across builds and runs."""

from typing import Any

import click

from etdb import connect
from etdb.cli.shared import command, db_argument, method_option, output_options, where_option
from etdb.output.destination import Output
from etdb.queries.history.display import show_history


@command(
    "etdb history models.etdb 'mv2-*' --by device",
    "etdb history models.etdb 'mv2-*' --where device=pixel --module features.3",
)
@db_argument
@click.argument("models", metavar="[MODEL-GLOB]", required=False)
@where_option
@click.option("--by", metavar="TAG", help="Make a series for each value of this tag.")
@click.option("--module", metavar="PATH", help="Time this module, with all that it calls.")
@method_option
@output_options
def history(db: str, output: Output, **options: Any) -> None:
    """Mark the runs at which lasting changes began.

    Latency, delegation, size and memory are listed in the order of loading, for all models or for
    those that MODEL-GLOB matches. Builds and runs are compared within a method and a series.
    """
    with connect(db) as database:
        show_history(output, database.history(**options))
