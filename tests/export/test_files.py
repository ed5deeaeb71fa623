import csv
import errno
import shutil
from pathlib import Path

import pytest
import sqlalchemy as sa

from etdb import DatabaseError, UsageError
from etdb.export import csv as csv_export
from etdb.store import Store
from tests.support.cases import DATA


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_table_and_view_is_written_whole(db, db_path, tmp_path):
    db.load(DATA / "cnn_xnnpack", model="=café")
    paths = db.export(tmp_path / "new" / "tables")

    with Store(db_path).reading() as connection:
        stored = sa.inspect(connection)
        names = {*stored.get_table_names(), *stored.get_view_names()} - {"etdb_version"}
    assert {path.stem for path in paths} == names
    for path in paths:
        assert len(read(path)) == db.sql(f"select count(*) from {path.stem}").iloc[0, 0]
    written = {path.stem: read(path) for path in paths}
    assert written["model"][0]["name"] == "'=café"
    assert "content" not in written["blob"][0]


def test_without_a_database_nothing_is_created(db, tmp_path):
    with pytest.raises(DatabaseError):
        db.export(tmp_path / "tables")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.sqlite_only
def test_bad_requests_are_refused(db, db_path, tmp_path):
    db.load(DATA / "cnn_xnnpack" / "model.pte")
    with pytest.raises(UsageError, match="a folder is needed"):
        db.export(db_path)
    with pytest.raises(UsageError, match="must be one of csv"):
        db.export(tmp_path / "tables", to="pdf")
    with pytest.raises(UsageError, match="cannot be narrowed"):
        db.export(tmp_path / "tables", "model")
    with pytest.raises(UsageError, match="is empty"):
        db.export("")
    assert list(tmp_path.iterdir()) == [db_path]


@pytest.mark.parametrize(
    ("out", "to", "start"),
    [
        ("a.XLSX", None, b"PK"),
        ("a.json", None, b"{"),
        ("a.pftrace", None, b"\n"),
        ("a.json", "xlsx", b"PK"),
        ("a", "perfetto", b"\n"),
        ("v1.2", None, "\ufeff".encode()),
    ],
)
def test_the_extension_picks_the_format_unless_it_is_given(db, tmp_path, out, to, start):
    db.load(DATA / "cnn_xnnpack")
    assert db.export(tmp_path / out, to=to)[0].read_bytes().startswith(start)


@pytest.mark.parametrize("to", ["xlsx", "perfetto"])
@pytest.mark.sqlite_only
def test_one_file_is_whole_or_as_it_was(db, db_path, tmp_path, monkeypatch, to):
    db.load(DATA / "cnn_xnnpack")
    (tmp_path / "old").write_text("old")
    (tmp_path / "link").symlink_to(db_path)
    before = contents(tmp_path)
    for path in (db_path, tmp_path / "link"):
        with pytest.raises(UsageError, match="is a database"):
            db.export(path, to=to)
    monkeypatch.setattr("zipfile.ZipFile.write", disk_full)
    monkeypatch.setattr("etdb.export.trace_files.NativeTrace.finish", disk_full)
    with pytest.raises(UsageError, match="old: cannot be written: No space"):
        db.export(tmp_path / "old", to=to)
    assert contents(tmp_path) == before


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def disk_full(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def stale(db, tmp_path):
    """A folder with most of an export that the database has since outgrown."""
    db.load(DATA / "cnn_xnnpack" / "model.pte")
    for path in db.export(tmp_path / "tables")[::5]:
        path.unlink()
    db.load(DATA / "multi_output")
    return tmp_path / "tables"


def test_a_folder_is_replaced_whole_and_other_files_stay(db, stale):
    (stale / "mine.txt").write_text("mine")
    paths = db.export(stale)
    assert set(stale.iterdir()) == {*paths, stale / "mine.txt"}
    assert len(read(stale / "model.csv")) == 2


@pytest.mark.sqlite_only
def test_a_database_among_the_targets_leaves_the_folder_alone(db, db_path, stale):
    shutil.copy(db_path, stale / "sample.csv")
    before = contents(stale)
    with pytest.raises(UsageError, match=r"sample\.csv: is a database"):
        db.export(stale)
    assert contents(stale) == before


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_cannot_be_replaced_undoes_the_others(db, stale, monkeypatch, has_links):
    replace = Path.replace

    def refusing(draft, target):
        if target.name == "model.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return replace(draft, target)

    before = contents(stale)
    monkeypatch.setattr(Path, "replace", refusing)
    if not has_links:
        monkeypatch.setattr("os.link", disk_full)
    with pytest.raises(UsageError, match=r"model\.csv: cannot be written"):
        db.export(stale)
    assert contents(stale) == before


def test_an_interruption_leaves_no_trace(db, stale, tmp_path, monkeypatch):
    def lines(names, rows):
        if "offset_ticks" in names:
            raise KeyboardInterrupt
        return ["new"]

    monkeypatch.setattr(csv_export, "csv_lines", lines)
    before = contents(stale)
    for folder in (stale, tmp_path / "new" / "tables"):
        with pytest.raises(KeyboardInterrupt):
            db.export(folder)
    assert contents(stale) == before
    assert not (tmp_path / "new").exists()
