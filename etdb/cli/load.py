"""The command that stores files in a database."""

import os
from typing import Any

import click

from etdb import LoadResult, connect
from etdb.cli.shared import command, progress_line
from etdb.options import TIME_UNITS
from etdb.output.shell import command_line
from etdb.output.terminal import say
from etdb.questions.options import db_argument, pairs_option
from etdb.questions.registry import questions
from etdb.text.paths import redact


def _token_counts(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[int]:
    return [click.INT(count, parameter, context) for text in values for count in text.split(",")]


@command(
    "etdb load models.etdb model.etrecord model.pte run.etdp --model mv2",
    "etdb load models.etdb pixel.etdp --model mv2 --tag commit=1a2b3c",
    "etdb load models.etdb exports/llama/ --prompt-tokens 40",
)
@db_argument
@click.argument("inputs", metavar="PATH...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--model",
    metavar="MODEL",
    help="The model to store the files under. By default it is named after the folder or the "
    "first file, and an ETDump on its own joins the one model that it matches.",
)
@click.option("--run", metavar="RUN", help="A name for the run; by default, its file's name.")
@click.option(
    "--stage",
    metavar="STAGE",
    help="The export stage to store a .pt2 as. By default it is inferred from the graph.",
)
@click.option(
    "--method",
    metavar="METHOD",
    multiple=True,
    help="The method that a run or a graph belongs to, if the files do not say. Repeatable.",
)
@pairs_option("--tag", "tags", help="Tag the runs, or the model if there is no run. Repeatable.")
@click.option(
    "--debug-buffer",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The file with an ETDump's logged values. By default, X.debug.bin beside X.etdp.",
)
@click.option(
    "--time-unit",
    type=click.Choice(TIME_UNITS),
    metavar="UNIT",
    help=f"The unit of the timestamps: {', '.join(TIME_UNITS)}. By default ns is assumed, or "
    "cycles in a console log.",
)
@click.option(
    "--clock-hz", type=float, metavar="HZ", help="The clock rate, to turn cycles into ms."
)
@click.option(
    "--prompt-tokens",
    metavar="N",
    multiple=True,
    callback=_token_counts,
    help="The length of the prompt in an LLM's dump, which divides it into prefill and decode. "
    "For several turns, give a list: 40,12. With no PATH, it applies to a stored run. Repeatable.",
)
@click.option(
    "--replace",
    is_flag=True,
    help="Delete stored data that conflicts with these files, and whatever depends on it.",
)
def load(db: str, inputs: tuple[str, ...], **options: Any) -> None:
    """Load files or folders into a database, new or existing.

    ETRecords, .pte, .ptd, .pt2 and .tosa files, bundled programs, ETDumps, logs of failures,
    console, LLM runner and partitioner logs, Vela's reports and msprobe's folders are recognised by
    content. They may come in any order, in one load or several. A load that fails stores nothing.
    """
    if not inputs and not options["prompt_tokens"]:
        raise click.UsageError("Missing argument 'PATH...'.")
    # A load multiplies no matrices, and numpy would start a thread for each core on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Deep inside other imports, it makes Python grow and shrink its stack thousands of times.
    import numpy  # noqa: F401

    from etdb.ingest.opening import opened_early

    with opened_early(inputs) as opened, connect(db) as database, progress_line() as progress:
        result = database.load(*opened, progress=progress, **options)
    print_stored(db, result)
    _suggest_questions(db, result)


def print_stored(db: str, result: LoadResult) -> None:
    state = "Stored" if any(file.is_new for file in result.files) else "Already"
    if result.files:
        say(f"{state} in {redact(db)} as model {result.model}:")
    for file in result.files:
        say(f"  {file.name}")
        say(f"    {file.kind}{'' if file.is_new else ', already stored'}: {file.contents}")
    if result.runs:
        names = ", ".join(f"{result.model}@{run}" for run in result.runs)
        say(f"{'Run' if len(result.runs) == 1 else 'Runs'}: {names}")
    for phases in result.phases:
        say(phases)


def _suggest_questions(db: str, result: LoadResult) -> None:
    say()
    say("Try next:")
    is_log = {file.kind for file in result.files} <= {"runner_log", "board_log"}
    has_failed = any(file.kind == "failure_log" for file in result.files)
    answers = ("findings", *result.answers) if result.answers else ()
    for answer in ("findings",) if has_failed else answers:
        # The model's name alone would mean its latest run, which need not be this one.
        about_run = questions()[answer].suggests_run and len(result.runs) == 1
        # A log times no layer.
        about_run &= not is_log or answer in ("findings", "llm", "counters")
        name = f"{result.model}@{result.runs[0]}" if about_run else result.model
        say(f"  {command_line(answer, [db, name])}")
    say(f"  {command_line('list', [db])}")
