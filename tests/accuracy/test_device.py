"""Tracing a run's wrong output to its layer."""

import sys

import pytest
import torch
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.support.cases import files
from tests.support.device_models import ChannelsLast, Cosine, DamagedCnn, Root, RunningSum, Sine
from tests.support.exports import build
from tests.support.models import Cnn, Mlp, MultiOutput

LOGGED = ("model.etrecord", "model.pte", "run.etdp", "run.debug.bin")


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def load_logged(db, made, cases, **options):
    """Load a build, and a run of each case whose dump does not say what its inputs were."""
    dump, buffer = made.logged(cases)
    db.load(made.program, made.record, dump, debug_buffer=buffer, **options)


@pytest.mark.parametrize(
    ("lowering", "node", "words"),
    [
        ("portable", "aten_convolution_default_1", "body.1.conv.weight"),
        ("xnnpack", "XnnpackBackend 1", "Cause: body.1.conv, in XnnpackBackend 1"),
    ],
)
@pytest.mark.slow
@pytest.mark.matrix
def test_a_damaged_layer_is_named(db, db_path, lowering, node, words):
    db.load(build(Cnn, lowering).record, build(DamagedCnn, lowering).program, model="m")
    assert command("run", db_path, "--intermediates").exit_code == 0
    rows = db.accuracy()
    [cause] = rows[rows.cause].itertuples()
    assert (cause.node, cause.module, cause.origin) == (node, "body.1.conv", "parameters")
    assert set(rows.verdict[: cause.Index]) == {"agrees"}
    later = rows[cause.Index + 1 :]
    assert cause.own_error > 0.1
    assert (later.own_error < 1e-4).all()
    assert len(later) == 0 or (later.output_error > 0.01).any()
    result = command("accuracy", db_path, "--fail")
    assert result.exit_code == 1
    assert words in result.output


@pytest.mark.parametrize(("lowering", "causes"), [("portable", ["body.1.conv"]), ("xnnpack", [])])
def test_a_run_is_compared_with_a_capture_by_module(db, db_path, lowering, causes):
    good, bad = build(Cnn, lowering), build(DamagedCnn, lowering)
    load_logged(db, bad, [good.inputs["forward"]], model="device")
    db.capture(good.modules["forward"], good.inputs["forward"], model="eager", tensors=True)
    rows = db.accuracy("device", "eager")
    assert list(rows[rows.cause].module) == causes
    # Inside a delegate the layer cannot be seen, but it must be among the suspects.
    assert "body.1.conv" in command("accuracy", db_path, "device", "eager").stdout


def test_two_runs_are_compared_by_operator(db):
    cases = [build(Cnn, "portable").inputs["forward"]]
    load_logged(db, build(Cnn, "portable"), cases, model="good")
    load_logged(db, build(DamagedCnn, "portable"), cases, model="bad")
    rows = db.accuracy("bad", "good")
    assert list(rows[rows.cause].module) == ["body.1.conv"]


@pytest.mark.slow
def test_int8_is_compared_with_float_by_module(db):
    cases = [build(Cnn).inputs["forward"]]
    for name, lowering in (("float", "portable"), ("int8", "int8")):
        made = build(Cnn, lowering)
        db.load(made.program, made.record, model=name)
        db.run(name, inputs=cases[0], intermediates=True)
    rows = db.accuracy("int8", "float").set_index("module")
    assert not rows.cause.any()
    assert 0 < rows.output_error["head"] < 0.15
    with pytest.raises(etdb.CheckError, match=r"stem\.conv or stem\.act"):
        db.accuracy("int8", "float", rtol=1e-5, fail=True)


@pytest.mark.usefixtures("run_in_process")
def test_a_channels_last_tensor_gives_no_false_error(db):
    made = build(ChannelsLast, "portable")
    db.load(made.program, made.record, model="m")
    db.run(inputs=made.inputs["forward"], intermediates=True)
    rows = db.accuracy()
    assert set(rows.verdict) == {"agrees"}
    assert rows.output_error.max() < 1e-5


@pytest.mark.parametrize("lowering", ["portable", "xnnpack"])
def test_every_output_of_an_operator_or_delegate_has_a_row(db, lowering):
    made = build(MultiOutput, lowering)
    load_logged(db, made, [made.inputs["forward"]], model="m")
    db.load(made.bundle({"forward": [made.inputs["forward"]]}), model="m")
    rows = db.accuracy(by="tensor")
    counts = rows[(rows.role == "output") & (rows.verdict == "agrees")].node.value_counts()
    assert counts["aten_topk_default"] == 2
    assert counts["aten_split_with_sizes_copy_default"] >= 2
    assert lowering == "portable" or counts.filter(like="Xnnpack").max() == 2
    assert "differs" not in set(rows.verdict)


def test_each_iteration_is_compared_on_its_own_inputs(db):
    names = ("model.etrecord", "model.bpte", "extra/three_cases.etdp")
    db.load(*files("cnn_xnnpack", *names), model="m")
    rows = db.accuracy()
    assert set(zip(rows.iteration, rows.verdict, strict=True)) == {(n, "agrees") for n in range(3)}


def test_iterations_may_differ_in_shape(db):
    db.load(*files("dynamic_shapes", *LOGGED), model="m")
    assert set(db.accuracy().verdict) == {"agrees"}
    assert (
        db.findings()
        .set_index("kind")
        .finding["accuracy"]
        .startswith("Against the exported graph,")
    )
    assert len(db.sql("select distinct shape from tensor where iteration_id is not null")) > 3


def test_unknown_inputs_are_not_compared(db, caplog):
    load_logged(db, build(Mlp, "portable"), [(torch.randn(2, 4),)], model="m")
    rows = db.accuracy()
    assert "its inputs are not known" in caplog.text
    assert not rows.cause.any()
    assert not {"agrees", "differs"} & set(rows.verdict)


@pytest.mark.usefixtures("run_in_process")
def test_state_is_carried_from_one_iteration_to_the_next(db):
    made = build(RunningSum, "portable")
    db.load(made.program, made.record, model="m")
    db.run(iterations=3, intermediates=True)
    rows = db.accuracy()
    assert not rows.cause.any()
    assert list(rows[rows.node == "aten_mul_tensor"].verdict) == ["agrees"] * 3


@pytest.mark.usefixtures("run_in_process")
def test_inputs_with_the_same_statistics_are_not_the_same_inputs(db, caplog):
    made = build(Sine, "portable")
    [x] = made.inputs["forward"]
    db.load(made.program, made.record, model="device")
    db.run(inputs=x, intermediates=True)
    for name, given in (("same", x), ("flipped", x.flip(0))):
        db.capture(made.modules["forward"], (given,), model=name, tensors=True)
    db.capture(made.modules["forward"], (torch.tensor([1.0, 1, 1, 4]),), model="statistics")
    assert set(db.accuracy("device", "same").verdict) == {"agrees"}
    for name in ("flipped", "statistics"):
        assert db.accuracy("device", name).empty
    assert "iteration 0 of forward is not compared" in caplog.text


@pytest.mark.usefixtures("run_in_process")
def test_methods_that_had_the_same_inputs_are_not_compared_with_each_other(db, caplog):
    made = build(sine=Sine, cosine=Cosine, lowering="portable")
    db.load(made.program, made.record, model="m")
    db.run(intermediates=True, run="both")
    db.run(intermediates=True, run="one", method="sine")
    for sides in (("m@one", "m@both"), ("m@both", "m@one")):
        rows = db.accuracy(*sides)
        assert list(zip(rows.node, rows.verdict, strict=True)) == [("aten_sin_default", "agrees")]
    assert "iteration 0 of cosine is not compared" in caplog.text


@pytest.mark.usefixtures("run_in_process")
def test_rows_say_which_method_they_are_of(db, tmp_path):
    made = build(sine=Sine, cosine=Cosine, lowering="portable")
    db.load(made.program, made.record, model="m")
    db.run(intermediates=True)
    wanted = {"sine": "aten_sin_default", "cosine": "aten_cos_default"}
    assert dict(db.accuracy(save=True)[["method", "node"]].to_numpy()) == wanted
    assert dict(db.sql("select method_name, node from node_result").to_numpy()) == wanted
    db.report(output=tmp_path / "report.html")
    assert "method cosine, iteration 0" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("run_in_process")
def test_known_inputs_with_no_record_are_not_called_unknown(db, caplog):
    db.load(build(Sine, "portable").program, model="m")
    db.run(intermediates=True)
    assert db.accuracy().empty
    assert "evaluating the graph takes the model's ETRecord" in caplog.text


def test_a_torch_that_cannot_be_imported_spoils_only_the_comparison(db, monkeypatch, caplog):
    db.load(*files("cnn_xnnpack", *LOGGED), model="m")
    monkeypatch.setattr("etdb.accuracy.device.against_graph.find_spec", lambda _: "found")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(etdb.EtdbError, match="needs torch"):
        db.accuracy()
    assert "slowest_layer" in set(db.findings().kind)
    assert "the recorded values are not compared: this needs torch" in caplog.text


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr("etdb.accuracy.device.against_graph.find_spec", lambda _: None)


def test_without_torch_the_first_nan_is_found(db, no_torch):
    load_logged(db, build(Root, "portable"), [(torch.tensor([0.0, -5, 1, 2]),)], model="m")
    rows = db.accuracy()
    assert list(rows[rows.cause].node) == ["aten_sqrt_default"]
    assert db.findings().finding[0] == "The first NaN comes from aten_sqrt_default."


def test_without_torch_each_case_meets_its_own_outputs(db, no_torch):
    db.load(*files("cnn_xnnpack", "model.bpte", "extra/three_cases.etdp"), model="m")
    rows = db.accuracy()
    assert list(rows[rows.node == "(outputs)"].verdict) == ["agrees"] * 3
    assert (
        db.findings()
        .set_index("kind")
        .finding["accuracy"]
        .startswith("Against the expected outputs,")
    )


def test_without_torch_a_nan_that_was_expected_is_no_cause(db, no_torch):
    db.load(*files("multi_output", "model.bpte", *LOGGED), model="m")
    rows = db.accuracy().set_index("node")
    assert not rows.cause.any()
    assert rows.verdict["(outputs)"] == "agrees"
    assert rows.overflow["aten_log_default"] == "critical"
