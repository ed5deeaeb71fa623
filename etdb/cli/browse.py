"""The command that opens the terminal browser."""

import click

from etdb.cli.shared import command, db_argument, name_argument, stage_option
from etdb.extras import require


@command("etdb browse models.etdb", "etdb browse models.etdb mv2@pixel --method forward")
@db_argument
@name_argument
@click.option("--method", metavar="METHOD", help="Start at this method.")
@stage_option
def browse(db: str, name: str | None, method: str | None, stage: str | None) -> None:
    """Walk a model's layers, times and source in the terminal.

    It opens at the slowest layer. Press ? for the keys, and q to quit. If DB holds several
    models and you name none, it asks which.
    """
    require("textual", "browse")
    from etdb.browser import app
    from etdb.queries.outline.viewpoint import Viewpoint
    from etdb.store import Store

    status = app.browse(Store(db), Viewpoint.named(name, method, stage))
    click.get_current_context().exit(status)
