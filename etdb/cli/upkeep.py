"""The commands that change what a database already holds."""

from contextlib import closing
from typing import Any

import click

from etdb import connect
from etdb.cli.shared import command, db_argument, name_argument, output_options, pairs, where_option
from etdb.notes import note
from etdb.output.destination import Output
from etdb.output.terminal import say
from etdb.text.numbers import counted
from etdb.text.paths import shown


@command(
    "etdb tag models.etdb mv2@pixel device=pixel8 governor=performance",
    "etdb tag models.etdb mv2 --remove branch",
)
@db_argument
@click.argument("name")
@click.argument("tags", metavar="[K=V]...", nargs=-1, callback=pairs)
@click.option("--remove", metavar="K", multiple=True, help="Take this tag off. Repeatable.")
@output_options
def tag(db: str, output: Output, **options: Any) -> None:
    """Set, remove or list the tags of a model or a run.

    NAME is MODEL, whose tags all its runs inherit, or MODEL@RUN.
    """
    with connect(db) as database:
        output.show(database.tag(**options))


@command(
    "etdb remove models.etdb mv2@pixel",
    "etdb remove models.etdb --where branch=try --dry-run",
    "etdb remove models.etdb 'mv2-*' --older-than 90d",
    about_name=False,
)
@db_argument
@name_argument
@where_option
@click.option(
    "--older-than",
    metavar="AGE",
    help="Only what was loaded longer ago than 12h, 30d or 8w, or before a date like 2026-01-31.",
)
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
@output_options
def remove(db: str, output: Output, **options: Any) -> None:
    """Delete models or runs, and give their space back.

    NAME is MODEL, for the model with all its runs, or MODEL@RUN. With --where or --older-than it
    may hold * and ?, or be left out; a model then goes only if it fits too and has no run left.
    """
    with connect(db) as database:
        frame = database.remove(**options)
    runs = frame["run"].count()
    what = f"{counted(runs, 'run')} and {counted(len(frame) - runs, 'model')} from {shown(db)}"
    if options["dry_run"] or output != Output("table", None):
        output.show(frame)
        note(f"{'would remove' if options['dry_run'] else 'removed'} {what}")
    else:
        say(f"Removed {what}.")


@command("etdb upgrade models.etdb")
@db_argument
def upgrade(db: str) -> None:
    """Bring an older database up to this release's format.

    Any other command does so too, on opening it.
    """
    from etdb.store import Store

    with closing(Store(db)) as store:
        before, after = store.upgrade()
    if before == after:
        say(f"{store.name} is up to date, at format {after}.")
    else:
        say(f"Upgraded {store.name} from format {before} to {after}.")
