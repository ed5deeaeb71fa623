"""The command that combines databases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from etdb import connect
from etdb.cli.shared import command, progress_line
from etdb.output.terminal import say
from etdb.questions.options import db_argument
from etdb.text.numbers import counted
from etdb.text.paths import escape_path, redact

if TYPE_CHECKING:
    import pandas as pd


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
