"""The commands that fill a database, and list what it holds."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from etdb import LoadResult, connect
from etdb.cli.progress import progress_line
from etdb.cli.shared import (
    command,
    command_line,
    db_argument,
    name_argument,
    output_options,
    pairs_option,
)
from etdb.options import TIME_UNITS
from etdb.output.terminal import say
from etdb.text.paths import shown

if TYPE_CHECKING:
    from etdb.output.destination import Output


@command(
    "etdb load models.etdb model.etrecord model.pte run.etdp --model mv2",
    "etdb load models.etdb pixel.etdp --model mv2 --tag commit=1a2b3c",
    "etdb load models.etdb exports/llama/",
)
@db_argument
@click.argument(
    "inputs", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option(
    "--model",
    metavar="MODEL",
    help="The model that the files belong to. By default it is named after the folder or the "
    "first file, and a dump alone joins the one model that it fits.",
)
@click.option("--run", metavar="RUN", help="A name for the run; by default, that of its file.")
@click.option(
    "--stage",
    metavar="STAGE",
    help="The stage under which to keep a .pt2. By default it is told from what the graph holds.",
)
@click.option(
    "--method",
    metavar="METHOD",
    multiple=True,
    help="The method that ran, or that a graph is, where the files cannot tell. Repeatable.",
)
@pairs_option("--tag", "tags", "Label the runs loaded or, if there is none, the model. Repeatable.")
@click.option(
    "--debug-buffer",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The values that the dump logs. By default, X.debug.bin beside X.etdp.",
)
@click.option(
    "--time-unit",
    type=click.Choice(TIME_UNITS),
    metavar="UNIT",
    help=f"The unit of a dump's ticks: {', '.join(TIME_UNITS)}. By default ns is assumed, or "
    "cycles in a console log.",
)
@click.option("--clock-hz", type=float, metavar="HZ", help="The rate at which cycles are counted.")
@click.option(
    "--replace",
    is_flag=True,
    help="Drop content that conflicts with these files, and what depended on it.",
)
def load(db: str, inputs: tuple[str, ...], **options: Any) -> None:
    """Store files or folders in a database, creating it if need be.

    ETRecords, .pte, .ptd, .pt2 and .tosa files, bundled programs, ETDumps, console and partitioner
    logs, Vela's reports and msprobe's folders are recognised by content. They may come in any
    order, in one load or several. A load that fails stores nothing.
    """
    # A load multiplies no matrices, and numpy would start a thread for each core on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with connect(db) as database, progress_line() as progress:
        result = database.load(*inputs, progress=progress, **options)
    say_what_was_stored(db, result)
    _suggest_questions(db, result)


def say_what_was_stored(db: str, result: LoadResult) -> None:
    if any(file.is_new for file in result.files):
        say(f"Stored in {shown(db)} as model {result.model}:")
    else:
        say(f"Already in {shown(db)} as model {result.model}:")
    for file in result.files:
        say(f"  {file.name}")
        say(f"    {file.kind}{'' if file.is_new else ', already stored'}: {file.contents}")
    if result.runs:
        names = ", ".join(f"{result.model}@{run}" for run in result.runs)
        say(f"{'Run' if len(result.runs) == 1 else 'Runs'}: {names}")


def _suggest_questions(db: str, result: LoadResult) -> None:
    say()
    say("Try next:")
    for answer in ("findings", *result.answers) if result.answers else ():
        # The model's name alone would mean its latest run, which need not be this one.
        about_run = answer in ("findings", "latency") and len(result.runs) == 1
        name = f"{result.model}@{result.runs[0]}" if about_run else result.model
        say(f"  {command_line(answer, [db, name])}")
    say(f"  {command_line('list', [db])}")


@command("etdb list models.etdb", "etdb list models.etdb mv2", name="list", about_name=False)
@db_argument
@name_argument
@output_options
def list_models(db: str, name: str | None, output: Output) -> None:
    """List the models and runs that are stored.

    With a NAME, which is MODEL or MODEL@RUN, list that model's methods, inputs, outputs, backends,
    runs and files.
    """
    with connect(db) as database:
        frame = database.models(name)
    if name is not None and output.format == "table":
        frame = frame.drop(columns=["model", "run"]).fillna("")
    output.show(frame, ["loaded_at", "files"] if name is None else [])
