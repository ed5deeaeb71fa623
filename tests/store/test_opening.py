"""Paths that hold no usable database are left exactly as they were."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.store import version
from tests.support.cases import files

DUMP, PROGRAM = files("cnn_xnnpack", "run.etdp", "model.pte")
WITHOUT_LOAD = [["list"], ["latency"], ["sql", "select 1"], ["remove", "run"], ["upgrade"]]


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def newer(path):
    with etdb.connect(path) as db:
        db.load(DUMP)
    execute(path, f"update etdb_version set version_num = '{int(version.CURRENT) + 1:04}'")


def foreign(path):
    execute(path, "create table model (id, name); insert into model values (1, 'theirs')")


def foreign_with_alembic(path):
    foreign(path)
    execute(path, f"create table alembic_version as select '{version.CURRENT}' as version_num")


def foreign_in_wal_mode(path):
    foreign(path)
    execute(path, "pragma journal_mode = wal")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def assert_refused(command, path, cause):
    result = CliRunner().invoke(main, [command[0], str(path), *command[1:]])
    assert result.exit_code == 2, command
    assert cause in " ".join(result.output.split()), command


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (newer, "written by a newer etdb"),
        (foreign, "not an etdb database"),
        (foreign_with_alembic, "not an etdb database"),
        (foreign_in_wal_mode, "not an etdb database"),
        (lambda path: path.write_text("some notes\n"), "not an SQLite file"),
        (lambda path: shutil.copy(PROGRAM, path), "not an SQLite file"),
    ],
    ids=["newer", "foreign", "alembic", "wal", "text", "program"],
)
def test_a_file_that_is_not_ours_is_refused_untouched(tmp_path, make, cause):
    path = tmp_path / "theirs.db"
    make(path)
    before = contents(tmp_path)
    with pytest.raises(etdb.DatabaseError, match=rf"theirs\.db: .*{cause}"):
        etdb.connect(path)
    for command in [["load", str(DUMP)], *WITHOUT_LOAD]:
        assert_refused(command, path, cause)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", WITHOUT_LOAD, ids=lambda command: command[0])
def test_only_a_load_creates_a_database(tmp_path, command):
    assert_refused(command, tmp_path / "missing.etdb", "no such database")
    assert contents(tmp_path) == {}


def test_a_first_load_that_fails_after_writing_leaves_an_empty_file_for_the_next(db, tmp_path):
    with pytest.raises(etdb.MismatchError):
        db.load(PROGRAM, files("control_flow", "run.etdp"))
    assert contents(tmp_path) == {"test.etdb": b""}
    db.load(PROGRAM)
    assert len(db.models()) == 1
