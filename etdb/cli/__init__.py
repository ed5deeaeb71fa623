"""The command line. A command only parses and prints; `Database` does the work.

To add one, write it with the decorators of `shared` and list it here. Keep heavy imports inside
functions: every command module is imported on every start.
"""

import click

from etdb import __version__
from etdb.cli import (
    accuracy,
    browse,
    check,
    demo,
    diff,
    export,
    fallbacks,
    findings,
    graph,
    history,
    loading,
    memory,
    merge,
    questions,
    report,
    run,
    size,
    tables,
    upkeep,
)
from etdb.cli.program import Program


@click.group(
    "etdb",
    cls=Program,
    commands=[
        demo.demo,
        loading.load,
        loading.list_models,
        upkeep.tag,
        upkeep.remove,
        findings.findings,
        questions.delegation,
        questions.latency,
        fallbacks.fallbacks,
        diff.diff,
        history.history,
        accuracy.accuracy,
        graph.graph,
        browse.browse,
        report.report,
        questions.tests,
        size.size,
        memory.memory,
        run.run,
        check.check,
        tables.sql,
        export.export,
        merge.merge,
        upkeep.upgrade,
    ],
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
