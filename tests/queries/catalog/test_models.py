"""Models and runs: how they are named, listed, chosen and removed."""

import logging
import shutil

import pytest

import etdb
from tests.support import models
from tests.support.cases import DATA, files
from tests.support.exports import build
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

RUN, OTHER_RUN = files("cnn_xnnpack", "run.etdp", "extra/three_cases.etdp")
BUILD = files("cnn_xnnpack", "model.etrecord", "model.pte")


def listed(db):
    table = db.models().fillna({"run": ""})
    return sorted(zip(table.model, table.run, strict=True))


def iterations(db, name=None):
    return db.latency(name, by="method")["count"].sum()


def tags(db):
    query = """select coalesce(run.name, ''), tag.name, tag_value
               from tag left join run on run.id = tag.run_id order by 1, 2"""
    return db.sql(query).to_numpy().tolist()


def test_there_is_a_row_for_each_run_and_for_a_model_that_has_none(db):
    db.load(*BUILD, RUN, OTHER_RUN, model="cnn")
    db.load(DATA / "addmul_demo")

    assert listed(db) == [("addmul_demo", ""), ("cnn", "run"), ("cnn", "three_cases")]
    assert db.models().run.isna().sum() == 1


def test_a_model_is_named_after_its_folder(db):
    assert db.load(DATA / "et1.0.1_cnn").model == "et1.0.1_cnn"


def test_a_model_is_named_after_its_first_file(db, tmp_path):
    program = shutil.copy(BUILD[1], tmp_path / "mobile.pte")

    assert db.load(program, BUILD[0]).model == "mobile"


@pytest.mark.parametrize("names", [{"model": "a@b"}, {"run": "a@b"}])
def test_a_name_cannot_hold_an_at_sign(db, names):
    with pytest.raises(etdb.UsageError, match="@"):
        db.load(RUN, **names)


def test_a_file_with_an_at_sign_gets_names_that_can_be_used(db, tmp_path):
    result = db.load(shutil.copy(RUN, tmp_path / "cnn@pixel.etdp"))

    assert iterations(db, f"{result.model}@{result.runs[0]}") == 20


def test_a_dump_joins_the_one_model_that_it_fits(db):
    db.load(*BUILD, model="cnn")
    db.load(*files("multi_output", "model.etrecord", "model.pte"), model="other")

    assert db.load(RUN).model == "cnn"


def test_a_dump_that_fits_no_model_starts_its_own(db):
    db.load(*files("multi_output", "model.etrecord", "model.pte"), model="other")

    db.load(RUN)

    assert listed(db) == [("other", ""), ("run", "run")]


def test_a_dump_fits_every_build_that_differs_only_in_weights(db):
    first, second = (build(models.Mlp, "portable", seed) for seed in (0, 1))
    db.load(first.record, first.program, model="first")
    db.load(second.record, second.program, model="second")

    with pytest.raises(etdb.EtdbError, match=r"first.*second"):
        db.load(first.dump)
    assert db.load(first.dump, model="second").model == "second"


def test_a_run_whose_name_is_taken_gets_a_piece_of_its_hash(db, tmp_path):
    db.load(*BUILD, RUN, model="cnn")

    (name,) = db.load(shutil.copy(OTHER_RUN, tmp_path / "run.etdp")).runs

    (digest,) = db.sql("select sha256 from run where name = ?", [name]).sha256
    assert name.startswith("run")
    assert digest[:6] in name
    assert (iterations(db, "cnn@run"), iterations(db, f"cnn@{name}")) == (20, 3)


def test_a_run_is_identified_by_its_content(db, db_path, tmp_path):
    db.load(*BUILD, RUN, model="cnn")
    before = snapshot(db_path)

    assert db.load(shutil.copy(RUN, tmp_path / "copy.etdp"), model="cnn").runs == ("run",)
    assert snapshot(db_path) == before


def test_loading_a_run_again_changes_only_what_the_options_say(db):
    db.load(*BUILD, RUN, model="cnn", run="first", tags={"device": "a", "cores": 4})

    db.load(RUN, model="cnn", tags={"device": "b"})
    assert tags(db) == [["first", "cores", "4"], ["first", "device", "b"]]

    db.load(RUN, model="cnn", run="second")
    assert listed(db) == [("cnn", "second")]
    assert tags(db) == [["second", "cores", "4"], ["second", "device", "b"]]


def test_tags_belong_to_the_model_if_the_load_has_no_run(db):
    db.load(*BUILD, tags={"commit": "1a2b3c"})

    assert tags(db) == [["", "commit", "1a2b3c"]]


def test_a_query_takes_the_latest_run_and_says_so(db, caplog):
    db.load(*BUILD, RUN, model="cnn")
    db.load(OTHER_RUN)

    with caplog.at_level(logging.INFO, "etdb"):
        caplog.clear()
        assert iterations(db, "cnn") == 3
    assert "three_cases" in caplog.text
    assert iterations(db, "cnn@run") == 20


@pytest.mark.parametrize(
    ("name", "choices"),
    [(None, r"addmul_demo.*cnn"), ("cn", r"addmul_demo.*cnn"), ("cnn@pixel", "cnn@run")],
)
def test_an_unknown_or_ambiguous_name_lists_the_choices(db, name, choices):
    db.load(*BUILD, RUN, model="cnn")
    db.load(DATA / "addmul_demo")

    with pytest.raises(etdb.UsageError, match=choices):
        db.latency(name)


def test_removing_a_run_leaves_what_was_there_before_it(db, db_path):
    db.load(*BUILD, RUN, model="cnn")
    before = canonical_rows(db_path)
    db.load(OTHER_RUN, tags={"device": "a"})

    db.remove("cnn@three_cases")

    assert_same_rows(canonical_rows(db_path), before)


def test_removing_a_model_keeps_what_it_shared_with_another(db, db_path):
    db.load(DATA / "cnn_xnnpack", model="kept")
    before = canonical_rows(db_path)
    db.load(DATA / "cnn_xnnpack", model="removed")

    db.remove("removed")

    assert_same_rows(canonical_rows(db_path), before)


def test_removing_the_last_model_leaves_no_row(db, db_path):
    db.load(DATA / "multi_method", tags={"commit": "1a2b3c"})

    db.remove("multi_method")

    assert db.models().empty
    assert [table for table, rows in canonical_rows(db_path).items() if rows] == []


@pytest.mark.parametrize("name", ["other", "cnn@other", "cnn@", ""])
def test_removing_an_unknown_name_removes_nothing(db, name):
    db.load(*BUILD, RUN, model="cnn")

    with pytest.raises(etdb.UsageError):
        db.remove(name)
    assert listed(db) == [("cnn", "run")]


@pytest.mark.parametrize("query", ["models", "delegation", "latency", "tests", "program"])
@pytest.mark.sqlite_only
def test_a_query_creates_no_file(db, db_path, query):
    with pytest.raises(etdb.DatabaseError, match=db_path.name):
        getattr(db, query)()
    assert list(db_path.parent.iterdir()) == []


def test_a_run_that_is_only_a_log_is_not_listed_as_empty(db):
    db.load(DATA / "llm" / "extra" / "runner.log", model="m")
    assert list(db.models("m").query("kind == 'run'").detail) == ["no timed iterations"]
