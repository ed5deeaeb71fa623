"""Upgrading the released database of format 0001, on both engines."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

import etdb
from etdb.store import dialects, version
from etdb.store.schema import metadata
from tests.releases.sample import released
from tests.support.cases import DATA
from tests.support.rows import assert_same_rows, canonical_rows
from tests.support.views import assert_views_agree, select

OLDEST = released()[0]


def execute(location, statement):
    with dialects.open_location(str(location)).writing(create=False) as connection:
        connection.exec_driver_sql(statement)


@pytest.fixture
def old(engine, db_path):
    """The released file's tables, rows and views, on the engine under test."""
    if engine == "sqlite":
        return shutil.copy(OLDEST, db_path)
    with dialects.open_location(db_path).writing(create=True) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(version.MIGRATIONS))
        command.upgrade(config, OLDEST.stem)
        with closing(sqlite3.connect(OLDEST)) as file:
            file.row_factory = sqlite3.Row
            tables = sa.inspect(connection).get_table_names()
            for table in (table for table in metadata.sorted_tables if table.name in tables):
                rows = file.execute(f"select * from {table.name} order by 1")
                connection.execute(table.insert(), list(map(dict, rows)))
            for (text,) in file.execute("select sql from sqlite_master where type = 'view'"):
                connection.exec_driver_sql(text)
    return db_path


def test_its_views_agree_with_the_commands(old):
    db = etdb.connect(old)
    for model in db.models().model.unique():
        assert_views_agree(db, old, model)
    assert select(db, old, "select count(reason) from fallback") > [(0,)]


def test_it_has_the_rows_of_a_fresh_load(old, tmp_path):
    fresh, db = etdb.connect(tmp_path / "fresh.etdb"), etdb.connect(old)
    arm, methods = DATA / "arm_cnn_u55", DATA / "multi_method"
    fresh.load(methods, methods / "extra" / "xnnpack_partitioner.log", model="methods")
    fresh.load(arm, arm / "extra" / "vela_tag0", arm / "extra" / "vela_tag1", model="arm")
    for case in ("control_flow", "dynamic_shapes", "external_weights"):
        fresh.load(DATA / case)
    for model in set(db.models().model) - set(fresh.models().model):
        db.remove(model)
    assert_same_rows(canonical_rows(old), canonical_rows(tmp_path / "fresh.etdb"))


def test_a_view_of_the_user_s_own_still_works(old):
    execute(old, "create view mine as select count(*) as n from latency")
    db = etdb.connect(old)
    assert db.sql("select n from mine").n[0] == len(db.sql("select * from latency")) > 0


def test_a_view_of_the_user_s_own_is_not_replaced_by_a_new_one(old):
    execute(old, "create view build as select 7 as n")
    with pytest.raises(etdb.DatabaseError, match=r"added to it: build\. Rename"):
        etdb.connect(old)
    execute(old, "drop view build")
    assert not etdb.connect(old).sql("select * from build").empty


@pytest.mark.sqlite_only
def test_a_read_only_file_is_read_through_an_upgraded_copy(old, monkeypatch, caplog):
    caplog.set_level("INFO", "etdb")
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # Root may write anything.
    db = etdb.connect(old)
    assert db.sql("select sum(non_delegated) as n from delegation where model = 'demo'").n[0] == 4
    assert not db.memory("demo").empty
    assert caplog.text.count("read-only") == 1
    assert old.read_bytes() == OLDEST.read_bytes()
    monkeypatch.undo()
    etdb.connect(old).remove("demo")
    assert "demo" not in set(db.models().model)
