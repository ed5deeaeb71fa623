"""What `quantization --save` stores, and what merging and removing do to it."""

import sqlite3
from contextlib import closing

import pytest

import etdb
from tests.support.quantized import quantized

TABLES = (
    *("quantization_result", "quantizer_result", "output_result"),
    *("advice_step", "quantization_note"),
)


@pytest.fixture
def save(tmp_path):
    """Load the builds, unless they are there, and save a result."""
    build = quantized("int8", activation_outlier="block.conv1")
    files = build.write(tmp_path)

    def save(db, count=4, **options):
        db.load(files.quantized, model="q")
        db.load(files.float, model="f")
        return db.quantization("q", "f", inputs=build.inputs[:count], save=True, **options)

    return save


def counts(db):
    return [int(db.sql(f"select count(*) as n from {table}").n[0]) for table in TABLES]


def harm(db):
    return db.sql("select name, harm_pct, inputs from quantization_harm order by position")


def outcomes(merged):
    return list(merged.outcome[merged.kind == "quantization result"])


def test_a_merge_keeps_the_later_result(db, save, tmp_path):
    with (
        etdb.connect(tmp_path / "early.etdb") as early,
        etdb.connect(tmp_path / "late.etdb") as late,
    ):
        save(early, count=1)
        save(late, target=0.05)
        with closing(sqlite3.connect(tmp_path / "early.etdb")) as connection, connection:
            connection.execute("update quantization_result set saved_at = '2020-01-01'")
        assert outcomes(db.merge(tmp_path / "early.etdb")) == ["added"]
        assert harm(db).equals(harm(early))
        assert outcomes(db.merge(tmp_path / "late.etdb")) == ["updated"]
        assert outcomes(db.merge(tmp_path / "early.etdb")) == ["already there"]
        assert harm(db).equals(harm(late))
        assert counts(db) == counts(late)


def test_the_views_hold_the_answers_and_saving_again_replaces_them(db, save):
    steps = save(db, target=0.05)
    stored = db.sql("select * from quantization_advice order by step")
    assert list(stored.relative_error) == list(steps.relative_error)
    assert (set(stored.target_error), set(stored.inputs)) == ({0.05}, {"4 inputs"})
    ranking = save(db, count=2)
    assert list(harm(db).harm_pct) == list(ranking.harm_pct)
    assert set(harm(db).inputs) == {"2 inputs"}
    assert counts(db)[:4] == [1, len(ranking), 1, 0]


def test_it_outlives_the_float_build_but_not_its_own(db, save):
    save(db, target=0.05)
    before = counts(db)
    assert all(before)
    db.remove("f")
    assert counts(db) == before
    db.remove("q")
    assert not any(counts(db))


@pytest.mark.parametrize(("by", "column"), [("module", "weights"), ("output", "relative_error")])
def test_any_grouping_saves_the_whole_ranking(db, save, by, column):
    table = save(db, by=by)
    assert column in table
    assert table.attrs["headline"]
    assert len(harm(db)) == len(db.quantization("q", list_only=True))
