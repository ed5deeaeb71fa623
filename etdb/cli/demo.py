"""A tour of etdb on the sample that ships with it."""

from pathlib import Path

import click

from etdb import UsageError, connect
from etdb.cli.load import print_stored
from etdb.cli.questions import question_command
from etdb.cli.shared import command
from etdb.output.files import make_folder, replacing
from etdb.output.shell import command_line
from etdb.output.terminal import print_labelled, say
from etdb.questions.registry import questions

_SAMPLE = ("model.etrecord", "model.pte", "run.etdp")
_MODEL = "demo"
_TOUR: tuple[tuple[str, str, list[str]], ...] = (
    ("How much was delegated?", "delegation", ["--by", "method"]),
    ("Which operators stayed on the CPU?", "delegation", []),
    ("Which operators take the time?", "latency", []),
    ("Which layers?", "latency", ["--by", "module"]),
    ("Which lines of source?", "latency", ["--by", "source"]),
    ("What should change first?", "findings", []),
)


@command("etdb demo", "etdb demo scratch/tour")
@click.argument("folder", metavar="[DIR]", default="etdb-demo", type=click.Path(path_type=Path))
@click.pass_context
def demo(ctx: click.Context, folder: Path) -> None:
    """Load a sample model and show the main answers.

    The sample and its database, demo.etdb, are left in DIR (by default etdb-demo) to explore.
    """
    files = _copy_sample(folder)
    db = str(folder / "demo.etdb")
    say("$ " + command_line("load", [db, *files], ["--model", _MODEL]))
    with connect(db) as database:
        print_stored(db, database.load(*files, model=_MODEL))
    for heading, name, options in _TOUR:
        answer = question_command(questions()[name])
        say()
        say(f"# {heading}")
        say("$ " + command_line(name, [db, _MODEL], options))
        # Run exactly the command that was shown.
        with answer.make_context(name, [*options, "--", db, _MODEL], parent=ctx) as context:
            answer.invoke(context)
    browse = command_line("browse", [db, _MODEL])
    report = command_line("report", [db, _MODEL], ["-o", str(folder / "report.html")])
    print_labelled(
        "next", f"walk the layers in this terminal, or chart them in a page:\n{browse}\n{report}"
    )


def _copy_sample(folder: Path) -> list[str]:
    from importlib.resources import files

    sample = {folder / name: (files("etdb") / "sample" / name).read_bytes() for name in _SAMPLE}
    missing = [path for path, content in sample.items() if not _already_copied(path, content)]
    make_folder(folder)
    for path in missing:
        with replacing(path) as draft:
            draft.write_bytes(sample[path])
    return [str(path) for path in sample]


def _already_copied(path: Path, content: bytes) -> bool:
    """Return whether the sample file exists. Raise if a different file has its name."""
    try:
        if path.read_bytes() == content:
            return True
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from error
    raise UsageError(f"{path}: exists and is not the sample's; give the demo another folder")
