"""The commands that list, tag, remove and upgrade what a database holds."""

from contextlib import closing
from typing import Any

import click

from etdb import connect
from etdb.cli.shared import command, output_options
from etdb.notes import note
from etdb.output.destination import Output
from etdb.output.terminal import say
from etdb.questions.options import db_argument, name_argument, parse_pairs, where_option
from etdb.text.numbers import counted
from etdb.text.paths import redact


@command("etdb list models.etdb", "etdb list models.etdb mv2", name="list", about_name=False)
@db_argument
@name_argument
@output_options
def list_models(db: str, name: str | None, output: Output) -> None:
    """List the stored models and runs.

    With a NAME, which is MODEL or MODEL@RUN, list that model's methods, inputs, outputs, backends,
    runs and files.
    """
    with connect(db) as database:
        frame = database.models(name)
    if name is not None and output.format == "table":
        frame = frame.drop(columns=["model", "run"]).fillna("")
    output.show(frame, ["loaded_at", "files"] if name is None else [])


@command(
    "etdb tag models.etdb mv2@pixel device=pixel8 governor=performance",
    "etdb tag models.etdb mv2 --remove branch",
)
@db_argument
@click.argument("name")
@click.argument("tags", metavar="[K=V]...", nargs=-1, callback=parse_pairs)
@click.option("--remove", metavar="K", multiple=True, help="Remove this tag. Repeatable.")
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
    help="Only what was loaded before this: an age (12h, 30d, 8w) or a date (2026-01-31).",
)
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@output_options
def remove(db: str, output: Output, **options: Any) -> None:
    """Delete models or runs, and free their disk space.

    NAME is MODEL, for the model with all its runs, or MODEL@RUN. With --where or --older-than it
    may contain * and ?, or be left out. A model is then deleted only if it matches too and has no
    run left.
    """
    with connect(db) as database:
        frame = database.remove(**options)
    runs = frame["run"].count()
    what = f"{counted(runs, 'run')} and {counted(len(frame) - runs, 'model')} from {redact(db)}"
    if options["dry_run"] or not output.is_printed_table:
        output.show(frame)
        note(f"{'would remove' if options['dry_run'] else 'removed'} {what}")
    else:
        say(f"Removed {what}.")


@command("etdb upgrade models.etdb")
@db_argument
def upgrade(db: str) -> None:
    """Upgrade an older database to the current format.

    Every other command also does this when it opens the database.
    """
    from etdb.store import Store

    with closing(Store(db)) as store:
        before, after = store.upgrade()
    if before == after:
        say(f"{store.name} is up to date, at format {after}.")
    else:
        say(f"Upgraded {store.name} from format {before} to {after}.")
