"""The commands that answer a question about one model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from etdb import connect
from etdb.cli.shared import (
    by_option,
    command,
    db_argument,
    method_option,
    name_argument,
    output_options,
)
from etdb.options import DELEGATION_BY, LATENCY_BY, TESTS_BY
from etdb.present.output import Output

if TYPE_CHECKING:
    import pandas as pd

#: The least missed comes first. The mean, the median and the share always stay.
_LESSER_STATISTICS = ("min_", "p10_", "max_", "coldstart_", "p90_")


@command("etdb delegation models.etdb", "etdb delegation models.etdb mv2 --by module -o nodes.csv")
@db_argument
@name_argument
@by_option(DELEGATION_BY)
@method_option
@output_options
def delegation(db: str, output: Output, **options: Any) -> None:
    """Count the nodes inside and outside delegates."""
    with connect(db) as database:
        output.show(database.delegation(**options))


@command(
    "etdb latency models.etdb",
    "etdb latency models.etdb mv2@pixel --by module --depth 2 --warmup 1",
)
@db_argument
@name_argument
@by_option(LATENCY_BY)
@method_option
@click.option(
    "--warmup",
    type=int,
    default=0,
    metavar="N",
    help="Leave out each method's first N iterations.",
)
@click.option("--depth", type=int, metavar="N", help="By module, roll paths up to N parts.")
@output_options
def latency(db: str, output: Output, **options: Any) -> None:
    """Say where the time goes, slowest median first.

    Rows do not overlap, so mean_ms adds up to the method's mean; time that belongs to no operator
    has a row in parentheses. By iteration or event, the rows are what was recorded, and events
    nest.
    """
    with connect(db) as database:
        frame = database.latency(**options)
    output.show(frame, _expendable(frame, options["by"]))


def _expendable(frame: pd.DataFrame, by: str) -> list[str]:
    """The columns that a narrow terminal can best do without, in that order."""
    constant = [
        name
        for name in ("method", "count")
        if name != by and name in frame and frame[name].nunique(dropna=False) == 1
    ]
    statistics = [
        name for prefix in _LESSER_STATISTICS for name in frame.columns if name.startswith(prefix)
    ]
    return constant + statistics


@command("etdb tests models.etdb mv2", "etdb tests models.etdb mv2 --by attachment")
@db_argument
@name_argument
@by_option(TESTS_BY)
@method_option
@output_options
def tests(db: str, output: Output, **options: Any) -> None:
    """List a bundled program's test inputs and expected outputs."""
    with connect(db) as database:
        output.show(database.tests(**options))
