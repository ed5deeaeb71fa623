"""Merges that clash, fail or cross, renaming, and the command."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.store import Store, version
from etdb.store.writer import Writer
from etdb.text.paths import redact
from tests.merge.test_merge import DUMP, PTE, RECORD, SECOND_DUMP, load, machines
from tests.support.cases import DATA, files
from tests.support.next_format import MIGRATION
from tests.support.rows import assert_same_rows, canonical_rows, snapshot
from tests.support.server import PASSWORD

OTHER_RECORD, OTHER_PTE, OTHER_DUMP = files("control_flow")
CLASHES = {
    "that one has a different program, from the pte model.pte": (PTE, OTHER_PTE),
    "that one has a different .* graph, from the etrecord": (RECORD, OTHER_RECORD),
    "the .* is not the same build as the ": (RECORD, OTHER_PTE),
    "its run run does not fit that one": (PTE, OTHER_DUMP),
    "it does not fit that one's run run": (DUMP, OTHER_PTE),
}


def model_names(db):
    return sorted(db.sql("select name from model").name)


def command(*words):
    return CliRunner().invoke(main, ["merge", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize("cause", CLASHES)
def test_two_models_of_one_name_are_refused_until_one_is_renamed(db, db_path, tmp_path, cause):
    ours, theirs = CLASHES[cause]
    sound, clashing = machines(tmp_path, [load(PTE, model="sound"), load(theirs)])
    db.load(ours, model="m")
    before = snapshot(db_path)
    with pytest.raises(etdb.ConflictError, match=cause) as caught:
        db.merge(sound, clashing)
    start = f"{clashing}: its model 'm' is not the model 'm' of {redact(str(db_path))}: "
    assert str(caught.value).startswith(start)
    assert str(caught.value).endswith("rename={'m': 'NEW'}")
    assert snapshot(db_path) == before
    db.merge(sound, clashing, rename={"m": "new"})
    assert model_names(db) == ["m", "new", "sound"]
    assert set(db.merge(sound, clashing, rename={"m": "new"}).outcome) == {"already there"}


def test_a_clash_between_two_others_says_how_to_rename_one(tmp_path):
    first, second = machines(tmp_path, [load(PTE), load(OTHER_PTE)])
    path = tmp_path / "all.etdb"
    refused = command(path, first, second)
    assert refused.exit_code == 2
    assert f"not the model 'm' of {first}" in " ".join(refused.stderr.split())
    assert path.read_bytes() == b""
    advice = refused.stderr.split()[-1]
    assert advice == f"m@{second}=NEW"
    assert command(path, first, second, "--rename", advice).exit_code == 0
    db = etdb.connect(path)
    assert (db.program("m"), db.program("NEW")) == (PTE.read_bytes(), OTHER_PTE.read_bytes())


def test_renaming_joins_a_lone_dump_to_its_model(tmp_path):
    dump, build = machines(tmp_path, [load(DUMP, model=None), load(RECORD, PTE)])
    etdb.connect(build).merge(dump, rename={"run": "m"})
    etdb.connect(tmp_path / "plain.etdb").load(RECORD, PTE, DUMP, model="m")
    assert_same_rows(canonical_rows(build), canonical_rows(tmp_path / "plain.etdb"))


@pytest.mark.parametrize(
    ("rename", "words"),
    [
        ("n=x", "no model to merge is called 'n'; the choices are: m"),
        ("m@elsewhere.etdb=x", "no database to merge is called 'elsewhere.etdb'"),
        ("m=a@b", "cannot be empty or hold '@'"),
        ("m", "OLD=NEW"),
    ],
)
def test_a_rename_that_cannot_be_right_is_refused(tmp_path, rename, words):
    [other] = machines(tmp_path, [load(DUMP)])
    result = command(tmp_path / "all.etdb", other, "--rename", rename)
    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())
    assert not (tmp_path / "all.etdb").exists()


def test_an_unnamed_graph_needs_a_method(tmp_path):
    graph = DATA / "addmul_demo" / "model.pt2"
    ours, theirs = machines(tmp_path, [load(graph, method="f"), load(graph)])
    etdb.connect(ours).load(graph, model="m", method="g")
    with pytest.raises(etdb.ConflictError, match=r"does not name its method.*: f, g"):
        etdb.connect(ours).merge(theirs)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such database"), (b"", "is empty"), (b"text " * 99, "not an etdb database")],
)
def test_what_is_no_database_is_refused_by_name(tmp_path, content, cause):
    other = tmp_path / "other.etdb"
    if content is not None:
        other.write_bytes(content)
    with pytest.raises(etdb.DatabaseError, match=rf"other\.etdb: .*{cause}"):
        etdb.connect(tmp_path / "all.etdb").merge(other)
    assert not (tmp_path / "all.etdb").exists()


def test_damage_that_is_met_halfway_names_the_other_and_stores_nothing(db, db_path, tmp_path):
    [other] = machines(tmp_path, [load(PTE, DUMP)])
    with closing(sqlite3.connect(other)) as connection:
        [(page,)] = connection.execute("select rootpage from sqlite_master where name = 'sample'")
        [(size,)] = connection.execute("pragma page_size")
    with other.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    db.load(RECORD, model="m")
    before = snapshot(db_path)
    with pytest.raises(etdb.DatabaseError, match=r"machine0\.etdb: cannot be read: .*malformed"):
        db.merge(other)
    assert snapshot(db_path) == before


def test_a_full_disk_is_not_blamed_on_the_other(tmp_path, monkeypatch):
    [other] = machines(tmp_path, [load(DUMP)])

    def fail(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(Writer, "add_integers", fail)
    with pytest.raises(etdb.DatabaseError, match=r"all\.etdb: the disk is full"):
        etdb.connect(tmp_path / "all.etdb").merge(other)


def test_an_older_file_is_merged_and_left_as_it_was(tmp_path, release):
    ours, theirs = machines(tmp_path, [load(RECORD), load(PTE, DUMP)])
    untouched = theirs.read_bytes()
    release(MIGRATION)
    db = etdb.connect(ours)
    db.merge(theirs)
    assert not db.latency("m").empty
    assert theirs.read_bytes() == untouched


@pytest.mark.postgresql
def test_an_older_server_is_refused(server_url, tmp_path, monkeypatch):
    etdb.connect(server_url).load(DUMP)
    monkeypatch.setattr(version, "CURRENT", "9999")
    with pytest.raises(etdb.DatabaseError, match="older format; run `etdb upgrade`"):
        etdb.connect(tmp_path / "all.etdb").merge(server_url)


def test_merges_in_opposite_directions_both_finish(db, db_path, tmp_path, monkeypatch):
    monkeypatch.setattr("etdb.store.sqlite.file.LOCK_WAIT_SECONDS", 20)
    [other] = machines(tmp_path, [load(PTE, SECOND_DUMP)])
    db.load(RECORD, DUMP, model="m")
    # Each holds its write lock, and is reading the other, before either goes on.
    both_inside = threading.Barrier(2, timeout=60)
    monkeypatch.setattr("etdb.merge.fill_in_blobs", lambda *_: both_inside.wait())
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda a, b: etdb.connect(a).merge(b), (db_path, other), (other, db_path)))
    assert_same_rows(canonical_rows(db_path), canonical_rows(other))


def test_a_database_merged_into_itself_can_copy_a_model(db, db_path):
    db.load(RECORD, PTE, DUMP, model="m")
    db.merge(db_path, rename={"m": "twin"})
    assert db.latency("twin").equals(db.latency("m"))


def test_the_command_says_what_was_added(db_path, tmp_path):
    first, second = machines(tmp_path, [load(PTE, DUMP), load(RECORD, PTE, SECOND_DUMP)])
    assert command(db_path, first, second).stdout.splitlines() == [
        f"Merged into {redact(str(db_path))}:",
        f"  {first}: 1 model, 1 file, 1 run added",
        f"  {second}: 1 file, 1 run added; 1 model, 1 file already there",
    ]
    again = command(first, db_path, "--rename", f"m@{db_path}=m")
    assert again.stdout.splitlines()[1].endswith("added; 1 model, 1 file, 1 run already there")
    assert PASSWORD not in again.output
    assert command(db_path, first).stdout.startswith("Nothing new")


@pytest.mark.postgresql
def test_one_server_merges_into_another(server, server_url):
    etdb.connect(server_url).load(RECORD, PTE, DUMP)
    target = server.new_url()
    assert set(etdb.connect(target).merge(server_url).source) == {Store(server_url).name}
    assert_same_rows(canonical_rows(target), canonical_rows(server_url))
