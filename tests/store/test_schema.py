"""Rules that hold for every table, whatever tables there are."""

import _sqlite3
import ctypes
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import RESERVED_WORDS as POSTGRESQL_WORDS

from etdb.store import views
from etdb.store.schema import metadata, with_indexes
from tests.support.cases import DATA
from tests.support.dumps import traced_dump
from tests.support.phased import load_chat
from tests.support.rows import assert_same_rows, canonical_rows

COLUMNS = [column for table in with_indexes().tables.values() for column in table.columns]
#: Between them, these fill every table.
CASES = ("cnn_xnnpack", "control_flow", "dynamic_shapes", "external_weights", "legacy_bundle_BP04")


@pytest.fixture
def full(db):
    for case in CASES:
        db.load(DATA / case, tags={"case": case})
    db.load(traced_dump(), model="traced")
    load_chat(db)
    db.load(DATA / "llm" / "extra" / "runner.log", model="llm_log")
    db.load(DATA / "backends" / "arm_runner" / "1.4.1-u85.log", model="board")
    db.load(DATA / "reasons" / "vulkan", model="vulkan")
    db.load(DATA / "failures" / "embedding" / "kernel_index.log", model="failed")
    return db


def is_sqlite_keyword(word):
    library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
    return bool(library.sqlite3_keyword_check(word.encode(), len(word)))


def filled_tables(path):
    return {name for name, rows in canonical_rows(path).items() if rows}


def test_every_table_and_column_has_a_comment():
    assert [str(item) for item in [*metadata.tables.values(), *COLUMNS] if not item.comment] == []


def test_no_name_needs_quoting(db):
    db.load(DATA / "cnn_xnnpack" / "run.etdp")
    names = {*metadata.tables, *views.view_names(), *(column.name for column in COLUMNS)}
    for view in views.view_names():
        names.update(db.sql(f"select * from {view} limit 0").columns)
    assert is_sqlite_keyword("key")
    assert {name for name in names if is_sqlite_keyword(name) or name in POSTGRESQL_WORDS} == set()


def test_every_foreign_key_is_indexed():
    def is_indexed(column):
        keys = sa.PrimaryKeyConstraint | sa.UniqueConstraint
        indexes = [*column.table.indexes]
        indexes += [c for c in column.table.constraints if isinstance(c, keys)]
        return any(index.columns[0] is column for index in indexes)

    unindexed = [str(c) for c in COLUMNS if c.foreign_keys and not is_indexed(c)]
    assert unindexed == ["sample.iteration_id"]


def test_the_views_work_in_bare_sqlite(full, db_path):
    full.load(DATA / "arm_cnn_u55", model="int8")
    full.quantization("int8", target=0.004, save=True)
    with closing(sqlite3.connect(db_path)) as bare:
        for view in views.view_names():
            rows = bare.execute(f"select * from {view}").fetchall()
            assert len(rows) == len(full.sql(f"select * from {view}")) > 0, view


def test_removing_every_model_leaves_every_table_empty(full, db_path):
    arm = DATA / "arm_cnn_u55"
    full.load(arm, arm / "extra" / "vela_tag0", arm / "extra" / "vela_tag1")
    full.accuracy(CASES[0], save=True)
    full.quantization(arm.name, target=0.004, save=True)
    full.run(CASES[0], iterations=1)
    methods = DATA / "multi_method"
    full.load(methods, methods / "extra" / "xnnpack_partitioner.log")
    assert filled_tables(db_path) == set(metadata.tables), "add a case that fills the others"
    for model in full.models().model.unique():
        full.remove(model)
    assert filled_tables(db_path) == set()


def test_removing_a_model_spares_the_rows_that_it_shares(db, db_path):
    db.load(DATA / "cnn_xnnpack", model="kept")
    before = canonical_rows(db_path)
    db.load(DATA / "cnn_xnnpack", model="twin")
    db.remove("twin")
    assert_same_rows(canonical_rows(db_path), before)
