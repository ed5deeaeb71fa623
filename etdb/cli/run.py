"""The command that runs a stored program."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from etdb import connect
from etdb.cli.program import show_gated
from etdb.cli.shared import (
    atol_option,
    command,
    db_argument,
    method_option,
    name_argument,
    output_options,
    pairs_option,
    rtol_option,
)
from etdb.output.destination import Output

if TYPE_CHECKING:
    import pandas as pd


@command(
    "etdb run models.etdb mv2 --iterations 30",
    "etdb run models.etdb mv2 --input image.npy --intermediates",
)
@db_argument
@name_argument
@method_option
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="FILE",
    help="A .npy file for each input, in order, or one .npz file. Repeatable.",
)
@click.option(
    "--iterations",
    type=int,
    metavar="N",
    help="How often to run each method; by default 10, or with --intermediates once for each case.",
)
@click.option(
    "--intermediates",
    is_flag=True,
    help="Log what every kernel and delegate returns, for `accuracy`.",
)
@rtol_option
@atol_option
@click.option(
    "--seed", type=int, default=0, metavar="N", help="For inputs that are made up; 0 by default."
)
@click.option(
    "--timeout",
    type=float,
    default=600.0,
    metavar="SECONDS",
    help="The time limit; 600 by default.",
)
@click.option("--run", metavar="RUN", help="A name for the new run; by default, host.")
@pairs_option("--tag", "tags", "Label the run, beside its host and versions. Repeatable.")
@output_options
def run(db: str, output: Output, **options: Any) -> None:
    """Run the program here, check its outputs, and profile it.

    The inputs are those given, or else the bundled test cases, or else seeded values. Exits with
    status 1 if a case fails. This needs ExecuTorch.
    """
    with connect(db) as database:
        show_gated(lambda: database.run(**options), partial(_show, output))


def _show(output: Output, frame: pd.DataFrame) -> None:
    if output.format == "table":
        frame = frame.drop(columns="run").dropna(axis="columns", how="all")
        # Errors span many powers of ten, so each gets its own few digits.
        for name in {"max_abs_err", "max_relative_err", "rtol", "atol"} & set(frame.columns):
            frame[name] = frame[name].map("{:.3g}".format, na_action="ignore")
    expendable = ("rtol", "atol", "inputs", "max_relative_err")
    output.show(frame, [column for column in expendable if column in frame])
