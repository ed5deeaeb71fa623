"""The command line. A command only parses and prints; `Database` does the work.

A question's command is made from its declaration: see `etdb.questions`. Any other command is
written with the decorators of `shared`, and listed in `commands`. Keep heavy imports inside
functions, because `etdb --help` imports every command's module.
"""

import click

from etdb import __version__
from etdb.cli.commands import Commands, GroupedByTask


@click.group(
    "etdb",
    cls=GroupedByTask,
    commands=Commands(),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="etdb %(version)s")
def main() -> None:
    """Load ExecuTorch's debug files into one SQLite file, and query it.

    \b
    Start with `etdb demo`, or with your own files:
      etdb load models.etdb model.etrecord model.pte run.etdp
      etdb findings models.etdb
      etdb latency models.etdb --by module

    \b
    For tab completion in bash (in zsh, use zsh_source):
      eval "$(_ETDB_COMPLETE=bash_source etdb)"

    Data goes to stdout and notes to stderr. Bad input exits with status 2.
    """
