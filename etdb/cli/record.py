"""The command that runs an export script and stores what it exports."""

import traceback
from contextlib import closing
from typing import TYPE_CHECKING

import click

from etdb import LoadResult
from etdb.cli.shared import command, progress_line
from etdb.errors import EtdbError, explaining_lack_of_memory
from etdb.notes import warn
from etdb.output.shell import command_line
from etdb.output.terminal import print_labelled, write_err
from etdb.questions.options import db_argument, pairs_option

if TYPE_CHECKING:
    from etdb.ingest.importers.options import LoadOptions
    from etdb.recorder.hook.spool import Spool
    from etdb.store import Store

_SIGNAL_STATUS = 128
_STATUS = "\nThe exit status is still the command's own."


class _CommandAfterDashes(click.Command):
    """Insists on `--`, without which a script's own --model would be taken for etdb's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        has_dashes = "--" in args
        rest = super().parse_args(ctx, args)
        if not has_dashes and not ctx.resilient_parsing:
            ctx.fail("Put -- before the command, as in: etdb record DB -- python export.py")
        return rest


@command(
    "etdb record models.etdb -- python export.py",
    "etdb record models.etdb --model llama --tag commit=1a2b3c -- ./export.sh",
    cls=_CommandAfterDashes,
)
@db_argument
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--model",
    metavar="MODEL",
    help="The model's name, or the start of each name if there are several programs. By default "
    "a model is named after the file that its program was saved to.",
)
@pairs_option("--tag", "tags", help="Tag the models. Repeatable.")
@click.pass_context
def record(
    context: click.Context,
    db: str,
    words: tuple[str, ...],
    model: str | None,
    tags: dict[str, str],
) -> None:
    """Run an export script, and store each program it exports.

    The script needs no change. Each program is stored with its graphs and the partitioners'
    reasons. The script's output, files and exit status stay as they are, and etdb's own lines go to
    stderr after it ends. The status is the script's even if nothing could be stored. COMMAND is not
    given to a shell.
    """
    from etdb.ingest.importers.options import LoadOptions
    from etdb.recorder.command import end_by_signal, run_command
    from etdb.recorder.session import open_spool
    from etdb.store import Store

    options = LoadOptions(model=model, tags=tags)
    with closing(Store(db)) as store:
        store.open()
        with open_spool(store) as spool:
            status = run_command(words, spool)
            try:
                _store_and_report(store, spool, options)
            except (EtdbError, OSError) as error:
                print_labelled("error", f"the exports could not all be stored: {error}{_STATUS}")
            except Exception:  # Even a bug must leave the script's status as it is.
                write_err(traceback.format_exc())
                print_labelled("error", f"etdb failed where the traceback shows{_STATUS}")
    if status < 0:
        end_by_signal(-status)
    context.exit(status if status >= 0 else _SIGNAL_STATUS - status)


def _store_and_report(store: "Store", spool: "Spool", options: "LoadOptions") -> None:
    from etdb.recorder.command import why_nothing
    from etdb.recorder.session import NOTHING_STORED
    from etdb.recorder.storing import store_exports

    stored: list[LoadResult] = []
    try:
        with explaining_lack_of_memory(), progress_line() as progress:
            stored.extend(store_exports(store, spool, options, progress))
    finally:
        for result in stored:
            state = "stored" if any(file.is_new for file in result.files) else "already"
            lines = [f"{state} in {store.name} as model {result.model}:"]
            lines += [f"{file.name}: {file.contents}" for file in result.files]
            print_labelled("etdb", "\n".join(lines))
    if stored:
        print_labelled("Try next", command_line("findings", [store.location, stored[0].model]))
    else:
        warn(f"{NOTHING_STORED}: {why_nothing(spool)}")
