"""The command line. A command only parses and prints; `Database` does the work.

To add one, write it with the decorators of `shared` and list it here. Keep heavy imports inside
functions: `etdb --help` imports every command module.
"""

import click

from etdb import __version__
from etdb.cli.commands import Commands, GroupedProgram

#: In the order in which help lists them, each with its module and function.
_COMMANDS = {
    "demo": "demo.demo",
    "load": "loading.load",
    "list": "loading.list_models",
    "tag": "upkeep.tag",
    "remove": "upkeep.remove",
    "findings": "findings.findings",
    "delegation": "questions.delegation",
    "latency": "questions.latency",
    "fallbacks": "fallbacks.fallbacks",
    "diff": "diff.diff",
    "history": "history.history",
    "accuracy": "accuracy.accuracy",
    "graph": "graph.graph",
    "browse": "browse.browse",
    "report": "report.report",
    "tests": "questions.tests",
    "size": "size.size",
    "memory": "memory.memory",
    "run": "run.run",
    "check": "check.check",
    "sql": "sql.sql",
    "export": "export.export",
    "merge": "merge.merge",
    "upgrade": "upkeep.upgrade",
}


@click.group(
    "etdb",
    cls=GroupedProgram,
    commands=Commands(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="etdb %(version)s")
def main() -> None:
    """Put ExecuTorch's debug files into one SQLite file, and ask it questions.

    \b
    Start with `etdb demo`, or with your own files:
      etdb load models.etdb model.etrecord model.pte run.etdp
      etdb findings models.etdb
      etdb latency models.etdb --by module

    \b
    For completion in bash (or with zsh_source, in zsh):
      eval "$(_ETDB_COMPLETE=bash_source etdb)"

    Data goes to stdout and notes to stderr. Bad input exits with status 2.
    """
