import csv

import pytest

from etdb import DatabaseError, UsageError
from tests.support.cases import DATA


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_table_and_view_is_written_whole(db, tmp_path):
    db.load(DATA / "cnn_xnnpack", model="=café")
    paths = db.export(tmp_path / "new" / "tables")

    stored = db.sql("select name from sqlite_master where type in ('table', 'view')")["name"]
    names = {name for name in stored if not name.startswith("sqlite_")} - {"etdb_version"}
    assert {path.stem for path in paths} == names
    for path in paths:
        assert len(read(path)) == db.sql(f"select count(*) from {path.stem}").iloc[0, 0]
    tables = {path.stem: read(path) for path in paths}
    assert tables["model"][0]["name"] == "'=café"
    assert "content" not in tables["blob"][0]


def test_without_a_database_nothing_is_created(db, tmp_path):
    with pytest.raises(DatabaseError):
        db.export(tmp_path / "tables")
    assert list(tmp_path.iterdir()) == []


def test_bad_requests_are_refused(db, db_path, tmp_path):
    db.load(DATA / "cnn_xnnpack" / "model.pte")
    with pytest.raises(UsageError, match="a folder is needed"):
        db.export(db_path)
    with pytest.raises(UsageError, match="must be one of csv"):
        db.export(tmp_path / "tables", to="pdf")
