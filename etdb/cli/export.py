"""The command that writes files for other programs."""

from pathlib import Path

import click

from etdb import connect
from etdb.cli.shared import command, db_argument, name_argument, not_stdout
from etdb.options import EXPORT_TO
from etdb.output.terminal import say
from etdb.text.numbers import counted


@command(
    "etdb export models.etdb tables/",
    "etdb export models.etdb summary.xlsx",
    "etdb export models.etdb trace.pftrace mv2@pixel",
    "etdb export models.etdb /mnt/farm/ --to parquet",
    about_name=False,
)
@db_argument
@click.argument("out", type=click.Path(readable=False), callback=not_stdout)
@name_argument
@click.option(
    "--to",
    type=click.Choice(list(EXPORT_TO)),
    metavar="FORMAT",
    help=f"One of {', '.join(EXPORT_TO)}. By default OUT's extension picks it, or else it is csv.",
)
def export(db: str, out: str, name: str | None, to: str | None) -> None:
    """Write CSV files, a workbook, a Perfetto trace or Parquet.

    \b
    csv       A folder, with a file for each table and view.
    xlsx      A workbook, with a sheet for each summary.
    perfetto  A trace of the timed runs, for ui.perfetto.dev; JSON if .json.
    parquet   A partitioned data set, to which many machines can add.

    NAME, which is MODEL or MODEL@RUN, narrows all but csv. Without it, every model is
    exported.
    """
    with connect(db) as database:
        paths = database.export(out, name, to=to)
    is_one_file = paths == [Path(out)]
    say(f"Wrote {out}" if is_one_file else f"Wrote {counted(len(paths), 'file')} to {out}")
