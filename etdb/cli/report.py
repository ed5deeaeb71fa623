"""The command that writes a report."""

import click

from etdb import connect
from etdb.cli.shared import baseline_option, command, db_argument, name_argument, not_stdout
from etdb.output.terminal import say


@command(
    "etdb report models.etdb", "etdb report models.etdb mv2@new --baseline mv2@old -o mv2.html"
)
@db_argument
@name_argument
@baseline_option
@click.option("--history", metavar="MODEL-GLOB", help="Chart these builds' history too.")
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    default="report.html",
    callback=not_stdout,
    metavar="FILE",
    help="Write to FILE; by default, report.html.",
)
def report(
    db: str, name: str | None, baseline: str | None, history: str | None, output: str
) -> None:
    """Write the findings, charts and tables as one HTML file.

    The file works offline, and can be sent to a colleague or kept as a CI artifact.
    """
    with connect(db) as database:
        path = database.report(name, baseline=baseline, history=history, output=output)
    say(f"Wrote {path}")
