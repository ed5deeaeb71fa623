"""A device's layer is blamed only on evidence about it, and a gate passes on what it checked."""

import pytest
import torch
from torch import nn

from etdb import CheckError
from etdb.accuracy.device.method import DeviceMethod
from etdb.accuracy.divergence import describe_drift
from tests.support.device_models import DamagedCnn
from tests.support.exports import build
from tests.support.models import Cnn
from tests.support.per_op import Residual, per_op_int8

pytestmark = pytest.mark.usefixtures("run_in_process")
DELEGATED = ["body.1.conv", "body.1.act", "aten_mean_dim", "head"]


class Chaotic(nn.Module):
    """Each step triples the rounding error of the steps before it."""

    def forward(self, x):
        for _ in range(20):
            x = (x * 5).sin().tanh() * 2
        return x

    def example_inputs(self):
        return (torch.randn(256),)


class Broadcast(nn.Module):
    """The sum is large only because of the model's input, which no kernel logs."""

    def forward(self, x):
        return x + x[:1].sin() + torch.full((4096,), -torch.inf).exp()

    def example_inputs(self):
        return (torch.full((4096,), 50.0),)


class Faint(nn.Module):
    """`gain` multiplies values that are far below the default `atol`."""

    def __init__(self, gain=1.0, weight=1.0):
        super().__init__()
        self.gain = nn.Parameter(torch.full((8,), gain))
        self.head = nn.Linear(8, 8, bias=False)
        self.head.weight.data = torch.eye(8) * weight

    def forward(self, x):
        return self.head(x * 1e-8 * self.gain * 1e8)

    def example_inputs(self):
        return (torch.randn(2, 8),)


class WrongGain(Faint):
    def __init__(self):
        super().__init__(gain=2.0)


class WrongHead(Faint):
    def __init__(self):
        super().__init__(weight=2.0)


def run(db, name, program, record=None):
    """Store a logged run of one build's program, with its own record or another's."""
    db.load(program.program, (record or program).record, model=name)
    db.run(name, inputs=(record or program).inputs["forward"], intermediates=True)


@pytest.fixture
def no_convolutions(monkeypatch):
    """Make convolutions like a custom operator whose library is not imported."""
    monkeypatch.setattr("etdb.accuracy.device.operators._FORBIDDEN", ("aten.convolution",))


def test_a_delegate_with_several_layers_is_a_region(db):
    run(db, "good", build(Cnn))
    run(db, "bad", build(DamagedCnn))
    with pytest.raises(
        CheckError, match=r"inside XnnpackBackend 1, in 4 layers from body\.1\.conv"
    ):
        db.accuracy("bad", "good", fail=True, save=True)
    assert db.sql("select * from node_result where is_cause").empty
    saved = db.sql("select node, headline from node_result, comparison where blame = 'suspect'")
    assert list(saved.node) == ["XnnpackBackend 1"]
    assert saved.headline[0].startswith("Cannot name one layer")
    for by in ("node", "tensor"):
        rows = db.accuracy("bad", "good", by=by)
        assert not rows.cause.any()
        assert list(rows[rows.blame == "suspect"].node) == ["XnnpackBackend 1"]
        assert rows.attrs["suspects"] == DELEGATED
    finding = db.findings("bad").iloc[0]
    assert finding.kind == "mismatch"
    assert "to head" in finding.finding and "per_op_mode=True" in finding.fix
    assert finding[["module", "source", "code"]].isna().all()


def test_the_last_layer_of_a_delegate_is_not_blamed_against_an_eager_model(db):
    good = build(Cnn)
    run(db, "device", build(DamagedCnn))
    db.capture(good.modules["forward"], good.inputs["forward"], model="eager", tensors=True)
    for sides in (("device", "eager"), ("eager", "device")):
        rows = db.accuracy(*sides)
        assert not rows.cause.any()
        assert rows.attrs["suspects"] == DELEGATED


def test_a_delegate_without_its_record_is_a_region_of_unknown_layers(db):
    for name, model in (("good", Cnn), ("bad", DamagedCnn)):
        db.load(build(model).program, model=name)
        db.run(name, inputs=build(Cnn).inputs["forward"], intermediates=True)
    rows = db.accuracy("bad", "good")
    assert not rows.cause.any()
    assert rows.attrs["headline"].endswith("inside XnnpackBackend 1")
    assert "ETRecord" in rows.attrs["lines"][1]


def test_wrong_outputs_alone_blame_no_layer(db, monkeypatch):
    monkeypatch.setattr("etdb.accuracy.device.against_graph.find_spec", lambda _: None)
    good, bad = build(Cnn, "portable"), build(DamagedCnn, "portable")
    db.load(bad.bundle({"forward": [good.inputs["forward"]]}, good.modules), good.record, model="m")
    with pytest.raises(CheckError):
        db.run(intermediates=True)
    rows = db.accuracy()
    assert not rows.cause.any()
    assert {"stem.conv", "body.1.conv", "head"} <= set(rows.attrs["suspects"])


def test_a_fault_in_a_skipped_operator_does_not_pass_the_gate(db, no_convolutions):
    run(db, "m", build(DamagedCnn, "portable"), build(Cnn, "portable"))
    with pytest.raises(CheckError, match=r"only \d+ of \d+ operators could be checked") as raised:
        db.accuracy(fail=True)
    assert raised.value.results.attrs["unchecked"] == ["stem.conv", "body.1.conv"]
    assert "could be checked" in db.findings().set_index("kind").finding["accuracy"]


def test_expected_outputs_check_the_skipped_operators(db, no_convolutions):
    good = build(Cnn, "portable")
    cases = {"forward": [good.inputs["forward"]]}
    for name, made in (("good", good), ("bad", build(DamagedCnn, "portable"))):
        db.load(made.bundle(cases, good.modules), good.record, model=name)
        db.run(name, intermediates=True, atol=1e9)
    assert db.accuracy("good", fail=True).attrs["unchecked"] == []
    with pytest.raises(CheckError, match="not checked") as raised:
        db.accuracy("bad", fail=True)
    assert raised.value.results.attrs["suspects"] == ["stem.conv", "body.1.conv"]


def test_rounding_that_builds_up_is_drift(db):
    run(db, "m", build(Chaotic, "portable"))
    with pytest.raises(CheckError, match="No single cause: error builds up from aten_") as raised:
        db.accuracy(fail=True)
    rows = raised.value.results
    assert not rows.cause.any()
    assert rows.own_error.max() < 1e-6 < 1e-3 < rows.output_error.max()
    assert list(rows.index[rows.blame == "drift"]) == [rows.verdict.eq("differs").idxmax()]
    assert db.findings()[["module", "source"]].iloc[0].isna().all()


@pytest.mark.parametrize("has_state", [False, True])
def test_only_a_method_with_state_can_carry_error_over(db, monkeypatch, has_state):
    def as_first_call(result):
        result.nodes, result.has_state = [result.divergence.node], has_state
        return describe_drift(result)

    monkeypatch.setattr("etdb.findings.accuracy.describe_drift", as_first_call)
    run(db, "m", build(Chaotic, "portable"))
    assert ("earlier iteration" in db.findings().finding[0]) == has_state


def test_a_fault_in_tiny_values_is_not_drift(db):
    run(db, "m", build(WrongGain, "portable"), build(Faint, "portable"))
    attrs = db.accuracy().attrs
    assert attrs["headline"] == "Cause: aten_mul_tensor_1"
    assert "why: the program's weights differ from the record's: gain" in attrs["lines"]


def test_a_wrong_weight_is_not_put_down_to_the_kernel_that_transposes_it(db):
    run(db, "m", build(WrongHead, "portable"), build(Faint, "portable"))
    assert list(db.accuracy().query("cause").origin) == ["parameters"]


def test_a_logged_run_is_not_told_to_log(db, monkeypatch):
    run(db, "good", build(Cnn, "portable"))
    run(db, "bad", build(DamagedCnn, "portable"))
    sites = DeviceMethod.sites  # Hide the convolutions, like kernels that work in place.
    monkeypatch.setattr(
        DeviceMethod, "sites", lambda *a: [s for s in sites(*a) if "convolution" not in s.name]
    )
    lines = db.accuracy("bad", "good").attrs["lines"]
    assert any(line.startswith("to narrow it down: run each") for line in lines)


def test_no_overflow_is_inferred_from_inputs_that_were_not_logged(db):
    run(db, "m", build(Broadcast, "portable"))
    rows = db.accuracy().set_index("node")
    assert set(rows.verdict) == {"agrees"}
    # The exponential's input was logged, and holds infinities.
    assert dict(rows.overflow.dropna()) == {"aten_exp_default": "medium"}
    assert rows.reference_overflow.equals(rows.overflow)


def test_each_quantized_delegate_is_matched_with_its_last_node(db):
    db.load(*per_op_int8(Residual), model="m")
    db.run(intermediates=True)
    rows = db.accuracy(fail=True)
    assert len(rows) > 6
    assert set(rows.verdict) == {"agrees"}
    assert {"stem", "body", "head"} <= set(rows.module)


def test_a_quantized_delegate_that_holds_one_layer_names_it(db):
    record, program = per_op_int8(Residual)
    db.load(record, program, model="good")
    db.run(intermediates=True)
    [(start, size)] = db.sql(
        "select distinct offset_bytes, size_bytes from byte_range "
        "where owner_name = 'head' and size_bytes = 8 order by 1 limit 1"
    ).to_numpy()
    damaged = program[:start] + b"\x7f" * size + program[start + size :]
    db.load(record, damaged, model="bad")
    db.run("bad", intermediates=True)
    for reference in (None, "good"):
        rows = db.accuracy("bad", reference)
        assert list(rows[rows.cause].module) == ["head"]
        assert rows.attrs["headline"].startswith("Cause: head, in XnnpackBackend")
    # Nothing before it differs, so both errors are the same, and neither counts the zero point.
    cause = db.accuracy("bad").query("cause").iloc[0]
    assert cause.output_error == rows[rows.cause].output_error.iloc[0] == cause.own_error
