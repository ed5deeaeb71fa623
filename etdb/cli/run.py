"""The command that runs a stored program."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from etdb import connect
from etdb.cli.program import show_gated
from etdb.cli.shared import command, output_options
from etdb.errors import NoDataError
from etdb.options import TIME_UNITS
from etdb.output.destination import Output
from etdb.output.terminal import say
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

    from etdb.database import Database


@command(
    "etdb run models.etdb mv2 --iterations 30",
    "etdb run models.etdb mv2 --input image.npy --intermediates",
    "etdb run models.etdb llama --prompt-tokens 128 --decode-tokens 64",
    "etdb run models.etdb mv2 --runner './on-board.sh {program} {etdump}'",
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
    "--prompt-tokens",
    type=int,
    metavar="N",
    help="Prefill an LLM with a prompt of this length; by default 64, or 8 with --intermediates.",
)
@click.option(
    "--decode-tokens",
    type=int,
    metavar="M",
    help="Then decode this many tokens; by default 128, or 3 with --intermediates.",
)
@click.option(
    "--prompt-ids",
    metavar="IDS",
    help="The prompt's token ids: a list such as 1,9690,198, or a .npy or text file. "
    "By default they are random.",
)
@click.option(
    "--iterations",
    type=int,
    metavar="N",
    help="Times to run each method; by default 10, or once per case with --intermediates. "
    "For an LLM, times to repeat the whole generation; by default 1.",
)
@click.option(
    "--threads",
    type=int,
    metavar="N",
    help="The size of the runtime's thread pool; by default, one for each logical core.",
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
@click.option(
    "--runner",
    metavar="COMMAND",
    help="Run it through your own command, as on a device. No shell reads it. etdb fills in "
    "{program} and {etdump}, and any of {inputs}, {outputs}, {data}, {debug_buffer}, {method}, "
    "{iterations} and {threads}.",
)
@click.option(
    "--time-unit",
    type=click.Choice(TIME_UNITS),
    metavar="UNIT",
    help=f"The unit of a runner's timestamps: {', '.join(TIME_UNITS)}.",
)
@click.option(
    "--clock-hz", type=float, metavar="HZ", help="A runner's clock rate, to turn cycles into ms."
)
@click.option(
    "--run",
    metavar="RUN",
    help="A name for the new run; by default, host, or device with --runner.",
)
@pairs_option("--tag", "tags", help="Tag the run. Repeatable.")
@output_options
def run(db: str, output: Output, **options: Any) -> None:
    """Profile and test the program, here or on a device.

    It uses the inputs given with --input, or else the bundled test cases, or else random values.
    An LLM prefills a prompt, and decodes greedily. It also measures the peak RAM. Exits with status
    1 if a case fails. If the runtime fails, it says where and why, stores that, and exits with
    status 2. Needs ExecuTorch, unless --runner is given.
    """
    with connect(db) as database:
        show_gated(lambda: database.run(**options), partial(_show, output, database, options))


def _show(output: Output, database: Database, options: dict[str, Any], frame: pd.DataFrame) -> None:
    if output.is_printed_table and "phase" in frame:
        _show_generation(output, database, options, frame)
    else:
        _show_verdicts(output, frame)


def _show_generation(
    output: Output, database: Database, options: dict[str, Any], frame: pd.DataFrame
) -> None:
    """Print the rates, unless logging slowed the calls or nothing timed them, and the phases."""
    from etdb.runner.llm.answer import by_phase

    if not options["intermediates"]:
        with suppress(NoDataError):
            say(database.llm(f"{options['name'] or ''}@{frame.run[0]}").attrs["headline"])
            say()
    output.show(by_phase(frame), ["inputs"])


def _show_verdicts(output: Output, frame: pd.DataFrame) -> None:
    if output.format == "table":
        frame = frame.drop(columns="run").dropna(axis="columns", how="all")
        # Errors span many powers of ten, so each gets its own few digits.
        for name in {"max_abs_err", "max_relative_err", "rtol", "atol"} & set(frame.columns):
            frame[name] = frame[name].map(scientific, na_action="ignore")
    output.show(frame, ["rtol", "atol", "inputs", "max_relative_err"])
