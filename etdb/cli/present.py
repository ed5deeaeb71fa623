"""The commands that show many answers at once: in the browser, in a report or as an export."""

from pathlib import Path
from typing import Any

import click

from etdb import connect
from etdb.cli.shared import command
from etdb.extras import require
from etdb.options import EXPORT_TO
from etdb.output.terminal import say
from etdb.questions.options import baseline_option, db_argument, name_argument, stage_option
from etdb.text.numbers import counted


def _not_stdout(ctx: click.Context, param: click.Parameter, path: str) -> str:
    """Refuse `-`, which means stdout to the commands that print tables."""
    if path == "-":
        raise click.BadParameter("this cannot go to stdout; give a path")
    return path


@command("etdb browse models.etdb", "etdb browse models.etdb mv2@pixel --method forward")
@db_argument
@name_argument
@click.option("--method", metavar="METHOD", help="Start at this method.")
@stage_option
def browse(db: str, name: str | None, method: str | None, stage: str | None) -> None:
    """Browse a model's layers, times and source in the terminal.

    It opens at the slowest layer. Press ? for the keys, and q to quit. If DB holds several
    models and you name none, it asks which.
    """
    require("textual", "browse")
    from etdb.browser import app
    from etdb.queries.outline.viewpoint import Viewpoint
    from etdb.store import Store

    status = app.browse(Store(db), Viewpoint.named(name, method, stage))
    click.get_current_context().exit(status)


@command(
    "etdb report models.etdb", "etdb report models.etdb mv2@new --baseline mv2@old -o mv2.html"
)
@db_argument
@name_argument
@baseline_option
@click.option("--history", metavar="MODEL-GLOB", help="Also chart the history of these models.")
@click.option(
    "--compare",
    multiple=True,
    metavar="NAME",
    help="Show this run, model or glob side by side. Repeatable.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    default="report.html",
    callback=_not_stdout,
    metavar="FILE",
    help="Write to FILE; by default, report.html.",
)
def report(db: str, **options: Any) -> None:
    """Write the findings, charts and tables as one HTML file.

    The file works offline, and can be sent to a colleague or kept as a CI artifact.
    """
    with connect(db) as database:
        say(f"Wrote {database.report(**options)}")


@command(
    "etdb export models.etdb tables/",
    "etdb export models.etdb summary.xlsx",
    "etdb export models.etdb trace.pftrace mv2@pixel",
    "etdb export models.etdb /mnt/farm/ --to parquet",
    "etdb export models.etdb graph/ mv2 --to model-explorer",
    about_name=False,
)
@db_argument
@click.argument("out", type=click.Path(readable=False), callback=_not_stdout)
@name_argument
@click.option(
    "--to",
    type=click.Choice(list(EXPORT_TO)),
    metavar="FORMAT",
    help=f"One of {', '.join(EXPORT_TO)}. By default it follows OUT's extension, or is csv.",
)
def export(db: str, out: str, name: str | None, to: str | None) -> None:
    """Write CSV, Excel, Perfetto, Parquet or Model Explorer files.

    \b
    csv             A folder, with a file for each table and view.
    xlsx            A workbook, with a sheet for each summary.
    perfetto        A trace of the timed runs, for ui.perfetto.dev; or .json.
    parquet         A partitioned data set that many machines can add to.
    model-explorer  A folder with the graphs, and time, delegation and error.

    NAME (MODEL or MODEL@RUN) limits the export to that model or run, except for csv. Without it,
    every model is exported.
    """
    with connect(db) as database:
        paths = database.export(out, name, to=to)
    is_one_file = paths == [Path(out)]
    say(f"Wrote {out}" if is_one_file else f"Wrote {counted(len(paths), 'file')} to {out}")
    if to == "model-explorer":
        from etdb.export.model_explorer import opening_command

        say("To install Model Explorer, and open the export in it:")
        say("  pip install ai-edge-model-explorer")
        say(f"  {opening_command(paths)}")
