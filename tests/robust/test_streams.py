"""Closed and full streams, and files that may not be read or written."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from shutil import copy

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.robust.commands import OWN_MODELS, PROGRAM, SLOW, WITH_DATABASE, ordinary
from tests.robust.forked import Forked

QUICK = [name for name in WITH_DATABASE if name not in SLOW]
NOBODY = 65534


def break_pipe(number):
    reader, writer = os.pipe()
    os.close(reader)
    os.dup2(writer, number)


def close(name):
    """As Python finds it after `>&-`."""
    os.close(["stdin", "stdout", "stderr"].index(name))
    setattr(sys, name, None)


def fill(number):
    os.dup2(os.open("/dev/full", os.O_WRONLY), number)


def warmed(words):
    """Run it here first, so that no child has anything to import."""
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return words


@pytest.mark.parametrize("command", QUICK)
def test_every_command_ends_quietly_at_a_closed_pipe(command, path, tmp_path):
    # A forked child cannot use torch's threads, so `quantization` only lists.
    name, options = "first", ["--list"] * (command == "quantization")
    if command in OWN_MODELS:
        name = command
        with etdb.connect(path) as db:
            db.load(*OWN_MODELS[command](), model=name)
    words = warmed(ordinary(command, path, name, tmp_path, options))
    status, _, err = Forked(*words, prepare=partial(break_pipe, 1)).end()
    assert status == 141 and "error" not in err


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["load", "--help"]], ids=" ".join)
def test_help_behaves_like_any_output(words):
    assert Forked(*words, prepare=partial(break_pipe, 1)).end() == (141, "", "")
    status, _, err = Forked(*words, prepare=partial(fill, 1)).end()
    assert (status, err) == (2, "error: No space left on device\n")


@pytest.mark.parametrize(
    "spoil",
    [partial(break_pipe, 2), partial(fill, 2), partial(close, "stderr")],
    ids=["broken", "full", "closed"],
)
def test_losing_stderr_changes_neither_the_work_nor_the_status(path, spoil):
    # A note on the file that is skipped comes before anything is stored.
    status, out, _ = Forked("load", path, PROGRAM.parent, prepare=spoil).end()
    assert status == 0 and out.startswith("Stored in")
    assert Forked("size", path, "nobody", prepare=spoil).end().status == 2
    assert Forked("size", "--nonsense", prepare=spoil).end().status == 2
    assert Forked("check", path, "first", "--has", "nothing", prepare=spoil).end().status == 1


def test_a_closed_stdout_discards_and_a_closed_stdin_is_empty(path):
    assert Forked("load", path, PROGRAM, prepare=partial(close, "stdout")).end().status == 0
    ending = Forked("sql", path, prepare=partial(close, "stdin")).end()
    assert ending == (2, "", "error: the query is empty\n")


@pytest.fixture
def as_plain_user(filled):
    """A folder that all may write to, and a way to run a command there. Root may write anything."""

    def become():
        os.chdir(folder)
        if os.geteuid() == 0:
            os.setuid(NOBODY)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        Path(copy(filled, folder / "db")).chmod(0o666)
        copy(PROGRAM, folder / "new.pte")
        yield folder, lambda *words: Forked(*words, prepare=become).end()


@pytest.mark.parametrize(
    ("words", "target", "mode", "message"),
    [
        ("load db new.pte", "db", 0o444, "db: the database or its folder is read-only"),
        ("load db new.pte", ".", 0o555, "db: the database or its folder is read-only"),
        ("load new new.pte", ".", 0o555, "new: cannot be opened: Permission denied"),
        ("load db new.pte", "new.pte", 0, "new.pte: permission denied"),
        ("tag db first a=1", "db", 0o444, "db: the database or its folder is read-only"),
        ("merge db sub/db", "db", 0o444, "db: the database or its folder is read-only"),
        ("list db", "db", 0, "db: cannot be opened"),
        ("list sub/db", "sub", 0, "sub/db: cannot be opened: Permission denied"),
        ("list db -o out.csv", "out.csv", 0o444, "out.csv: cannot be written: it is read-only"),
        ("list db -o sub/out.csv", "sub", 0o555, "sub/out.csv: cannot be written: Permission"),
        ("export db sub", "sub", 0o555, ".csv: cannot be written: Permission denied"),
    ],
)
def test_what_is_not_permitted_is_named(as_plain_user, path, words, target, mode, message):
    folder, run = as_plain_user
    for command in ("load", "merge", "export", "tag", "list"):
        warmed(ordinary(command, path, "first", path.parent))
    (folder / "sub").mkdir()
    copy(path, folder / "sub" / "db")
    (folder / "out.csv").write_text("earlier")
    before = (folder / "db").read_bytes()
    (folder / target).chmod(mode)
    status, _, err = run(*words.split())
    (folder / target).chmod(0o777)
    assert status == 2 and message in err, err
    assert ((folder / "db").read_bytes(), (folder / "out.csv").read_text()) == (before, "earlier")
