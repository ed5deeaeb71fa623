"""A first load that fails takes its file away, and harms nobody in doing so."""

import fcntl
import os
from contextlib import ExitStack

import pytest

from etdb.store.sqlite import empty_file
from etdb.store.sqlite.file import SqliteFile


class Failure(Exception):
    pass


def writing(path):
    return SqliteFile(path, path.name).writing(create=True)


def fill(path):
    with writing(path) as connection:
        connection.exec_driver_sql("create table kept (a)")


def fail_to_fill(path):
    with pytest.raises(Failure), writing(path) as connection:
        connection.exec_driver_sql("create table lost (a)")
        raise Failure


def tables(path):
    with SqliteFile(path, path.name).reading() as connection:
        return connection.exec_driver_sql("select name from sqlite_master").scalars().all()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.etdb"


def test_a_reader_that_had_opened_the_file_does_not_break_the_next_load(path, monkeypatch):
    failing, next_load = ExitStack(), ExitStack()
    failing.enter_context(writing(path))
    original = SqliteFile._open

    def open_and_be_overtaken(self):
        monkeypatch.undo()
        driver = original(self)
        with pytest.raises(Failure), failing:
            raise Failure
        next_load.enter_context(writing(path)).exec_driver_sql("create table kept (a)")
        return driver

    monkeypatch.setattr(SqliteFile, "_open", open_and_be_overtaken)
    with next_load:
        assert tables(path) == []
        assert path.with_name("test.etdb-journal").exists()
    assert tables(path) == ["kept"]


def test_a_database_in_use_beside_it_does_not_keep_it(path, tmp_path):
    other = tmp_path / "other.etdb"
    fill(other)
    with SqliteFile(other, other.name).reading():
        fail_to_fill(path)
    assert list(tmp_path.iterdir()) == [other]


def test_an_empty_file_that_was_there_before_stays(path):
    path.touch()
    fail_to_fill(path)
    assert path.read_bytes() == b""


def test_a_link_stays_and_the_file_behind_it_goes(path, tmp_path):
    path.symlink_to(tmp_path / "target.etdb")
    fail_to_fill(path)
    assert list(tmp_path.iterdir()) == [path] and path.is_symlink()


def test_another_programs_lock_on_the_folder_stops_no_load(path, tmp_path, monkeypatch):
    monkeypatch.setattr(empty_file, "_PATIENCE_SECONDS", 0.01)
    folder = os.open(tmp_path, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        fail_to_fill(path)
        assert path.read_bytes() == b""
        fill(path)
        assert tables(path) == ["kept"]
    finally:
        os.close(folder)
