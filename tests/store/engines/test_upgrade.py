"""Upgrading the released database of format 0001, on both engines."""

import os

import pytest

import etdb
from tests.support.cases import DATA
from tests.support.first_format import OLDEST, execute
from tests.support.rows import assert_same_rows, canonical_rows
from tests.support.views import assert_views_agree, select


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
    db.load(methods / "extra" / "xnnpack_partitioner.log", model="methods")  # See test_gaps.py.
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
