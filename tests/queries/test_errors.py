"""A question raises NoDataError if its files are not loaded, and UsageError if asked wrongly."""

import pytest

import etdb
from tests.support.cases import DATA, files
from tests.support.exports import build
from tests.support.models import Cnn, Mlp

CASE = "cnn_xnnpack"
VALUES_ONLY = [DATA / "msprobe" / "level_L0" / "target"]
GRAPH_ONLY = files(CASE, "model.pt2")
PROGRAM_ONLY = files(CASE, "model.pte")


@pytest.mark.parametrize(
    ("question", "options", "loaded"),
    [
        ("latency", {}, PROGRAM_ONLY),
        ("latency", {}, VALUES_ONLY),
        ("delegation", {}, VALUES_ONLY),
        ("delegation", {"by": "backend_op"}, GRAPH_ONLY),
        ("fallbacks", {}, VALUES_ONLY),
        ("graph", {}, PROGRAM_ONLY),
        ("graph", {"table": "stages"}, VALUES_ONLY),
        ("check", {"has": "aten.add"}, PROGRAM_ONLY),
        ("size", {}, GRAPH_ONLY),
        ("size", {"by": "kernel"}, GRAPH_ONLY),
        ("memory", {}, GRAPH_ONLY),
        ("tests", {}, PROGRAM_ONLY),
        ("program", {}, GRAPH_ONLY),
        ("history", {"module": "head"}, PROGRAM_ONLY),
        ("diff", {"new": "m", "fail_above": 10}, PROGRAM_ONLY),
        ("accuracy", {}, PROGRAM_ONLY),
    ],
)
def test_missing_files_raise_no_data_error(db, question, options, loaded):
    db.load(*loaded, model="m")
    with pytest.raises(etdb.NoDataError):
        getattr(db, question)("m", **options)


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        ("latency", {"method": "typo"}, "no timed method is called 'typo'"),
        ("latency", {"warmup": -1}, "warmup= cannot be negative"),
        ("latency", {"depth": 1}, 'depth= needs by="module"'),
        ("delegation", {"by": "typo"}, "typo"),
        ("fallbacks", {"method": "typo"}, "no method is called 'typo'"),
        ("graph", {"stage": "typo"}, "no stage is called 'typo'"),
        ("check", {"min_delegated": 101}, "min_delegated= is a percentage"),
        ("size", {"by": "typo"}, "typo"),
        ("memory", {"method": "typo"}, "no method is called 'typo'"),
        ("tests", {"by": "typo"}, "typo"),
        ("history", {"module": "typo"}, "no module is called 'typo'"),
        ("diff", {"new": "m", "fail_above": -1}, "fail_above= is a percentage"),
        ("findings", {"baseline": "typo"}, "no model is called 'typo'"),
    ],
)
def test_a_wrong_argument_raises_plain_usage_error(db, question, options, message):
    db.load(*files(CASE), model="m")
    with pytest.raises(etdb.UsageError, match=message) as raised:
        getattr(db, question)("m", **options)
    assert not isinstance(raised.value, etdb.NoDataError)


def test_a_method_that_the_run_did_not_time_raises_no_data_error(db):
    built = build(cnn=Cnn, mlp=Mlp)
    db.load(built.program, built.profile(["mlp"]))
    with pytest.raises(etdb.NoDataError, match="the choices are: mlp"):
        db.latency(method="cnn")


def test_a_stage_that_was_not_loaded_is_missing_data_and_a_typo_is_not(db):
    db.load(DATA / "control_flow")
    with pytest.raises(etdb.NoDataError, match="quantized"):
        db.graph(stage="quantized")
    with pytest.raises(etdb.UsageError) as raised:
        db.graph(stage="quantised")
    assert not isinstance(raised.value, etdb.NoDataError)


def test_a_stored_note_names_the_keyword_in_python(db, caplog):
    db.load(DATA / "control_flow" / "run.etdp")
    db.latency()
    assert "name it with method=" in caplog.text
