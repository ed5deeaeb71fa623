"""Where the first release's rows cannot give an answer, it names the file that closes the gap."""

import gzip
from functools import partial

import pytest

import etdb
from etdb.notes import collect_notes
from tests.releases import gaps
from tests.support.answers import answer
from tests.support.first_format import install
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

TENSORS = "etdb.ingest.rows.tensors"
#: The commands whose answers each gap changes.
AFFECTED = {
    "steps": ("latency", "history"),
    "reasons": ("fallbacks",),
    "counters": ("counters",),
    "program": ("needs", "size", "memory", "latency"),
}


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "first.etdb"
    path.write_bytes(gzip.decompress(gaps.STORED.read_bytes()))
    return path


def said(db, command, model):
    return "\n".join(answer(partial(getattr(db, command), model)))


def test_each_file_is_named_and_then_gives_the_rows_of_a_fresh_load(
    stored, engine, db_path, tmp_path
):
    with collect_notes() as notes:
        db = etdb.connect(install(stored, engine, db_path))
    advice = {
        model: f"{files[-1].name} again into model {model!r}"
        for model, files in gaps.files(tmp_path).items()
    }
    for model, commands in AFFECTED.items():
        assert advice[model] in "\n".join(notes)
        assert [each for each in commands if advice[model] not in said(db, each, model)] == []

    gaps.fill(db, tmp_path, TENSORS)
    gaps.fill(etdb.connect(tmp_path / "fresh.etdb"), tmp_path, TENSORS)
    assert_same_rows(canonical_rows(db_path), canonical_rows(tmp_path / "fresh.etdb"))
    for model, commands in AFFECTED.items():
        assert [each for each in commands if advice[model] in said(db, each, model)] == []


@pytest.mark.sqlite_only
def test_a_unit_that_the_user_gave_is_known_to_be_stated(stored):
    units = etdb.connect(stored).sql("select stated_time_unit as unit from run").unit
    assert list(units.dropna()) == ["us"]


@pytest.mark.sqlite_only
def test_reading_a_run_anew_never_loses_its_values(stored, tmp_path):
    db, [dump] = etdb.connect(stored), gaps.files(tmp_path)["steps"]
    before = snapshot(stored)
    with pytest.raises(etdb.InputError, match="would lose its stored values"):
        db.load(dump.read_bytes(), model="steps")
    assert snapshot(stored) == before


@pytest.mark.sqlite_only
def test_a_gap_goes_along_in_a_merge_and_spoils_no_run_that_was_read_right(db, stored, tmp_path):
    db.load(*gaps.files(tmp_path)["steps"], model="steps")
    before = said(db, "latency", "steps")
    db.merge(stored)
    assert said(db, "latency", "steps") == before
    assert "model.pte again into model 'program'" in said(db, "needs", "program")
