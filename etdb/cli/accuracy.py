"""The command that compares two runs' numbers."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from etdb import connect
from etdb.accuracy.display import show_accuracy
from etdb.cli.program import show_gated
from etdb.cli.shared import (
    atol_option,
    by_option,
    command,
    db_argument,
    name_argument,
    output_options,
    rtol_option,
)
from etdb.options import ACCURACY_BY, MATCH_RULES
from etdb.output.destination import Output


@command(
    "etdb accuracy models.etdb mv2@pixel",
    "etdb accuracy models.etdb ported original --fail",
    "etdb accuracy models.etdb net@new net@old --by tensor -o tensors.csv",
)
@db_argument
@name_argument
@click.argument("reference", required=False)
@by_option(ACCURACY_BY)
@click.option(
    "--match",
    type=click.Choice(MATCH_RULES),
    default=MATCH_RULES[0],
    metavar="RULE",
    help="How nodes are paired: auto (the default), exact or fuzzy.",
)
@click.option(
    "--mapping",
    type=click.Path(readable=False),
    metavar="YAML",
    help="What the layers of NAME are called in REFERENCE.",
)
@rtol_option
@atol_option
@click.option(
    "--fail",
    is_flag=True,
    help="Exit with status 1 if there is a cause, or outputs could not be compared.",
)
@click.option("--save", is_flag=True, help="Keep the results in DB, for SQL.")
@output_options
def accuracy(db: str, output: Output, **options: Any) -> None:
    """Name the layer where two runs' numbers first part.

    NAME is compared with REFERENCE, node by node; a device's run needs none, and is then compared
    with its exported graph. The cause is the first node to complete whose output differs beyond
    the tolerance. A terminal shows it and the first rows that do not pass; a file or any other
    format has every row.
    """
    with connect(db) as database:
        show_gated(
            lambda: database.accuracy(**options), partial(show_accuracy, output, by=options["by"])
        )
