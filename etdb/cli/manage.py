"""The commands that list, tag, remove, merge and upgrade what a database holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from etdb import connect
from etdb.cli.shared import command, output_options, progress_line
from etdb.notes import note
from etdb.output.destination import Output
from etdb.output.terminal import say
from etdb.questions.options import db_argument, name_argument, parse_pairs, where_option
from etdb.text.numbers import counted
from etdb.text.paths import escape_path, redact

if TYPE_CHECKING:
    import pandas as pd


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
        from etdb.queries.catalog.models import for_reading

        frame = for_reading(frame)
    elif output.format == "table" and frame["failure"].isna().all():
        frame = frame.drop(columns="failure")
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


def _parse_renames(
    ctx: click.Context, param: click.Parameter, texts: Sequence[str]
) -> dict[str, str]:
    """Parse each OLD=NEW. Split at the last =, since OLD may end in a URL."""
    pairs: dict[str, str] = {}
    for text in texts:
        old, _, new = text.rpartition("=")
        if not old or not new:
            raise click.BadParameter("it takes the form OLD=NEW, or OLD@OTHER=NEW")
        if pairs.setdefault(old, new) != new:
            raise click.BadParameter(f"{old.partition('@')[0]!r} is given two new names")
    return pairs


@command(
    "etdb merge all.etdb pixel.etdb galaxy.etdb",
    "etdb merge postgresql://ci@farm/etdb pixel.etdb --rename mv2=mv2-int8",
    "etdb merge all.etdb a.etdb b.etdb --rename mv2@b.etdb=mv2-b",
)
@db_argument
@click.argument(
    "others", metavar="OTHER...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option(
    "--rename",
    metavar="OLD=NEW",
    multiple=True,
    callback=_parse_renames,
    help="Import the model OLD as NEW. OLD@OTHER renames it for that one database only. "
    "Repeatable.",
)
def merge(db: str, others: tuple[str, ...], rename: dict[str, str]) -> None:
    """Copy other databases into DB, new or existing.

    Each is a file or a postgresql:// URL. Models with the same name are combined, with the files
    and runs of both. A merge that fails stores nothing, and no OTHER is ever changed.
    """
    with connect(db) as database, progress_line() as progress:
        outcomes = database.merge(*others, rename=rename, progress=progress)
    is_changed = (outcomes.outcome != "already there").any()
    say(f"Merged into {redact(db)}:" if is_changed else f"Nothing new for {redact(db)}:")
    for source in dict.fromkeys(escape_path(redact(other)) for other in others):
        say(f"  {source}: {_summary(outcomes[outcomes.source == source]) or 'it holds no model'}")


def _summary(outcomes: pd.DataFrame) -> str:
    """Count the outcomes in words: `1 run added; 1 model, 2 files already there`."""
    clauses = []
    for outcome in ("added", "updated", "already there"):
        counts = Counter(outcomes.kind[outcomes.outcome == outcome])
        if counts:
            clauses.append(f"{', '.join(counted(n, kind) for kind, n in counts.items())} {outcome}")
    return "; ".join(clauses)
