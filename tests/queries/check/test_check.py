import json

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.queries.check.spelling import begins_with, matches
from tests.support.cases import DATA


@pytest.fixture
def cnn(db):
    db.load(DATA / "cnn_xnnpack")
    return db


@pytest.mark.parametrize(
    "spelling",
    [
        "torch.ops.aten.select.int",
        "aten.select.int",
        "aten_select_int",
        "aten::select.int",
        "executorch_exir_dialects_edge__ops_aten_select_int",
        "exir_ops.edge.aten.select.int",
        "aten.select",
        "select",
    ],
)
def test_spellings(spelling):
    assert matches("aten.select.int", spelling)
    assert not matches("aten.select_copy.int", spelling)
    assert not matches("aten.select_scatter.default", spelling)


@pytest.mark.parametrize(
    ("op", "prefix", "begins"),
    [
        (
            "quantized_decomposed.quantize_per_tensor.default",
            "torch.ops.quantized_decomposed",
            True,
        ),
        ("aten.addmm.default", "aten.add", True),
        ("aten.addmm.default", "aten.add.", False),
        ("aten.add.Tensor", "aten.add.", True),
        ("aten.add.Tensor", "aten::", True),
        ("aten.convolution.default", "conv", True),
        ("aten.add.Tensor", "quantized_decomposed", False),
    ],
)
def test_prefixes(op, prefix, begins):
    assert begins_with(op, prefix) == begins


def test_what_holds_is_returned(cnn):
    table = cnn.check(
        has="aten.convolution.default",
        has_not=["quantized_decomposed"],
        count={"aten_convolution_default": 10, "executorch_call_delegate": 2},
        min_delegated=91,
        max_delegates=2,
    )
    assert table.passed.tolist() == [True] * 6
    assert table.found[4] == "91.30% (42 of 46 nodes)"


@pytest.mark.parametrize(
    ("assertion", "found"),
    [
        ({"has": "aten.convolutoin"}, "none; the nearest are aten.convolution.default"),
        ({"has_not": "aten.native_group"}, "1 of aten.native_group_norm.default"),
        ({"count": {"aten.add.Tensor": 3}}, "2 of aten.add.Tensor"),
        ({"min_delegated": 91.4}, "91.30%"),
        ({"max_delegates": 1}, "2 of executorch_call_delegate"),
    ],
)
def test_a_failure_shows_what_was_found(cnn, assertion, found):
    with pytest.raises(AssertionError, match=found) as failure:
        cnn.check(**assertion)
    assert failure.value.results.passed.tolist() == [False]


def test_each_stage_has_its_own_operators(cnn):
    cnn.check(stage="aten", count={"aten.conv2d": 10, "convolution": 0})
    cnn.check(stage="edge", count={"convolution": 10, "executorch_call_delegate": 0})
    lowered = {"convolution": 0, "native_group_norm": 1, "executorch_call_delegate": 2}
    cnn.check(stage="lowered", count=lowered)


def test_a_record_taken_after_lowering_hides_what_is_delegated(db):
    db.load(DATA / "lowered_record" / "extra" / "after_lowering.etrecord")
    db.check(stage="lowered", has_not="aten.linear", count={"executorch_call_delegate": 2})


def test_what_the_files_do_not_say_never_passes(db):
    db.load(DATA / "cnn_xnnpack" / "model.pte")
    db.check(max_delegates=2)
    with pytest.raises(etdb.CheckError, match="unknown"):
        db.check(min_delegated=0)
    with pytest.raises(etdb.UsageError, match="no graph"):
        db.check(has_not="aten.add")


@pytest.mark.parametrize(
    "options", [{}, {"stage": "nope", "max_delegates": 9}, {"has_not": ""}, {"min_delegated": 101}]
)
def test_a_check_that_cannot_fail_is_an_error(cnn, options):
    with pytest.raises(etdb.UsageError):
        cnn.check(**options)


@pytest.mark.parametrize(("count", "status"), [("10", 0), ("9", 1), ("ten", 2)])
def test_exit_status(cnn, db_path, count, status):
    words = ["check", str(db_path), "--count", f"aten.convolution={count}", "--format", "json"]
    done = CliRunner().invoke(main, words)
    assert done.exit_code == status
    if status != 2:
        assert json.loads(done.stdout)[0]["found"] == "10 of aten.convolution.default"


def test_a_size_that_lacks_its_weights_does_not_pass(db):
    db.load(DATA / "external_weights" / "model.pte", model="m")
    with pytest.raises(etdb.CheckError, match=r"\.ptd that is not loaded"):
        db.check(max_size="1MB")
    db.load(DATA / "external_weights" / "model.ptd", model="m")
    assert db.check(max_size="1MB").passed.all()


@pytest.mark.parametrize("number", [-1, 1.5, "2"])
def test_an_impossible_count_is_bad_input_and_no_failed_gate(db, number):
    db.load(DATA / "cnn_xnnpack")
    with pytest.raises(etdb.UsageError, match="whole number"):
        db.check(count={"add": number})


def test_each_limit_is_labelled_as_released(cnn):
    found = cnn.check(min_delegated=1, max_delegates=9, max_size="1GB").iloc[:, 0].tolist()
    assert sorted(found) == [
        "at least 1% delegated",
        "at most 9 delegates",
        "size at most 1,000,000,000 bytes",
    ]
