"""The command that runs a stored program."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from etdb import connect
from etdb.cli.program import show_gated
from etdb.cli.shared import command, output_options
from etdb.output.destination import Output
from etdb.questions.options import (
    atol_option,
    db_argument,
    method_option,
    name_argument,
    pairs_option,
    rtol_option,
)
from etdb.text.numbers import scientific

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
    help="Times to run each method; by default 10, or once per case with --intermediates.",
)
@click.option(
    "--intermediates",
    is_flag=True,
    help="Log every kernel's and delegate's outputs, for `etdb accuracy`.",
)
@rtol_option
@atol_option
@click.option(
    "--seed", type=int, default=0, metavar="N", help="The seed of random inputs; 0 by default."
)
@click.option(
    "--timeout",
    type=float,
    default=600.0,
    metavar="SECONDS",
    help="The time limit; 600 by default.",
)
@click.option("--run", metavar="RUN", help="A name for the new run; by default, host.")
@pairs_option("--tag", "tags", help="Tag the run. Repeatable.")
@output_options
def run(db: str, output: Output, **options: Any) -> None:
    """Run the program here, check its outputs, and profile it.

    It uses the inputs given with --input, or else the bundled test cases, or else random values.
    Exits with status 1 if a case fails. Needs ExecuTorch.
    """
    with connect(db) as database:
        show_gated(lambda: database.run(**options), partial(_show, output))


def _show(output: Output, frame: pd.DataFrame) -> None:
    if output.format == "table":
        frame = frame.drop(columns="run").dropna(axis="columns", how="all")
        # Errors span many powers of ten, so each gets its own few digits.
        for name in {"max_abs_err", "max_relative_err", "rtol", "atol"} & set(frame.columns):
            frame[name] = frame[name].map(scientific, na_action="ignore")
    output.show(frame, ["rtol", "atol", "inputs", "max_relative_err"])
