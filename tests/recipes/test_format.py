"""The recipe for a new format: an importer and its registry line are all that it takes."""

import shutil

import pytest

import etdb
from etdb.ingest import importers
from tests.recipes.toy_format import REGISTRY_LINES
from tests.support.cases import DATA
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

REAL = DATA / "control_flow"
HEAP = b"# heap log\nplanned=4096\ntemp=512\n"
SETTINGS = b"# build info\ncompiler=clang\nflags=-O2\n"
OTHER_SETTINGS = b"# build info\ncompiler=gcc\n"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(importers, "IMPORTERS", [*importers.IMPORTERS, *REGISTRY_LINES])


@pytest.fixture
def folder(tmp_path):
    """Real files, and one of each toy format."""
    folder = tmp_path / "m"
    folder.mkdir()
    for name in ("model.etrecord", "model.pte", "run.etdp"):
        shutil.copy(REAL / name, folder)
    (folder / "heap.txt").write_bytes(HEAP)
    (folder / "build.txt").write_bytes(SETTINGS)
    return folder


def allocations(db):
    query = """select run.name, allocator, size_bytes from allocation
               join run on run.id = run_id where block_name = 'heap log' order by position"""
    return db.sql(query).values.tolist()


def settings(db):
    return dict(db.sql("select name, literal from attachment").values.tolist())


def test_a_folder_loads_with_the_toy_files_among_the_real_ones(db, folder):
    result = db.load(folder)
    described = {file.kind: file.contents for file in result.files}
    assert described.keys() == {"build_info", "heap_log", "etrecord", "pte", "etdump"}
    assert described["heap_log"] == "4608 bytes allocated"
    assert described["build_info"] == "the settings compiler, flags"
    assert result.runs == ("heap", "run")
    assert allocations(db) == [["heap", "planned", 4096], ["heap", "temp", 512]]
    assert settings(db) == {"compiler": "clang", "flags": "-O2"}
    assert sorted(db.models().run) == ["heap", "run"]
    assert all(kind in db.models("m").to_csv() for kind in ("heap_log", "build_info"))
    assert not db.latency("m@run").empty


def test_loading_them_again_changes_nothing(db, db_path, folder):
    db.load(folder)
    before = snapshot(db_path)
    assert not any(file.is_new for file in db.load(folder).files)
    assert snapshot(db_path) == before


def test_they_give_the_same_rows_in_any_order(db, db_path, folder, tmp_path):
    db.load(folder)
    for file in sorted(folder.iterdir()):
        etdb.connect(tmp_path / "other.etdb").load(file, model="m")
    assert_same_rows(canonical_rows(tmp_path / "other.etdb"), canonical_rows(db_path))


def test_they_merge_as_they_load(db, db_path, folder, tmp_path):
    toys, whole = tmp_path / "toys.etdb", tmp_path / "whole.etdb"
    etdb.connect(toys).load(folder / "heap.txt", folder / "build.txt", model="m")
    etdb.connect(whole).load(folder)
    db.load(folder / "model.etrecord", folder / "model.pte", folder / "run.etdp", model="m")
    db.merge(toys)
    assert_same_rows(canonical_rows(db_path), canonical_rows(whole))
    assert set(db.merge(toys).outcome) == {"already there"}


def test_a_second_file_for_the_slot_conflicts_unless_it_replaces(db, tmp_path):
    db.load(SETTINGS, REAL / "model.pte", model="m")
    with pytest.raises(etdb.ConflictError, match="already has a different set of build settings"):
        db.load(OTHER_SETTINGS, model="m")
    etdb.connect(tmp_path / "other.etdb").load(OTHER_SETTINGS, model="m")
    with pytest.raises(etdb.ConflictError, match="has a different set of build settings"):
        db.merge(tmp_path / "other.etdb")
    db.load(OTHER_SETTINGS, model="m", replace=True)
    assert settings(db) == {"compiler": "gcc"}


def test_their_rows_go_with_their_run_and_their_model(db, db_path, folder):
    db.load(folder)
    db.remove("m@heap")
    assert not allocations(db)
    assert settings(db)
    db.remove("m")
    assert not any(snapshot(db_path).values())


def test_errors_name_the_file_and_the_new_formats(db, folder):
    (folder / "heap.txt").write_bytes(HEAP + b"stack=plenty\n")
    with pytest.raises(etdb.InputError, match=r"heap\.txt: a size is not a number"):
        db.load(folder)
    with pytest.raises(etdb.InputError, match="heap logs, kernel times and build settings"):
        db.load(b"something else")


def test_a_format_of_timed_events_answers_latency(db):
    result = db.load(b"# kernel times\nadd.out=3000\nrelu.out=1000\n", model="m")
    assert "latency" in result.answers
    rows = db.latency().set_index("op_type")
    assert rows.p50_ms[["add.out", "relu.out"]].tolist() == pytest.approx([0.003, 0.001])
