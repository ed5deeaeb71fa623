"""All rows' errors have one reference, and equal what numpy makes of the real outputs."""

import math

import numpy as np
import pytest
import torch

import etdb
from tests.queries.diff.test_diff import STEADY
from tests.queries.diff.test_gate import scaled
from tests.support.exports import build
from tests.support.models import Mlp
from tests.support.quantized import quantized
from tests.support.retimed import retimed

pytestmark = pytest.mark.usefixtures("run_in_process")


def relative_error(actual, exact):
    return float(np.linalg.norm(np.asarray(actual) - exact) / np.linalg.norm(exact))


def load_builds(db):
    made = quantized()
    db.load(made.float_record, made.float_program, model="float")
    db.load(made.record, made.program, model="int8")
    return made


def test_errors_are_against_the_expected_outputs(db):
    made, other = build(Mlp), build(Mlp, seed=1)
    inputs = made.inputs["forward"]
    db.load(made.record, made.bundle({"forward": [inputs]}), model="right")
    db.load(other.record, other.program, model="other")
    db.run("right", iterations=1)
    db.run("other", inputs=inputs, iterations=1)
    with torch.no_grad():
        exact, actual = (each.modules["forward"](*inputs).numpy() for each in (made, other))
    table = db.compare("other", "right")
    assert list(table.relative_error) == pytest.approx([relative_error(actual, exact), 0], abs=1e-5)
    assert table.attrs["error_basis"] == "against the expected outputs of right, on 1 input"
    assert table.attrs["pick"] == "right"
    assert "rules out other" in table.attrs["headline"]


class OtherNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.only = torch.nn.Linear(4, 2)

    def forward(self, x):
        return self.only(x)

    example_inputs = Mlp.example_inputs


def test_another_network_is_not_ruled_out_for_its_other_outputs(db):
    for name, model in (("mlp", Mlp), ("other", OtherNetwork)):
        db.load(build(model).record, build(model).program, model=name)
        db.run(name, inputs=[np.ones((2, 4), np.float32)], iterations=1)
    table = db.compare("mlp", "other")
    assert table.relative_error.isna().all() and "rules out" not in table.attrs["headline"]
    assert "its modules and its outputs are unlike mlp's" in table.note[1]


def test_wrong_outputs_fail_and_other_expectations_give_no_error(db):
    made, other = build(Mlp), build(Mlp, seed=1)
    cases = {"forward": [made.inputs["forward"]]}
    db.load(made.bundle(cases), model="right")
    db.load(made.bundle(cases, other.modules), model="wrong")
    db.run("right", iterations=1)
    with pytest.raises(etdb.CheckError):
        db.run("wrong", iterations=1)
    table = db.compare("right", "wrong")
    assert list(table.standing) == ["unbeaten", "failed"]
    assert table.note[1].startswith("wrong outputs: 1 of 1 output failed")
    assert math.isnan(table.relative_error[1])


def test_without_expected_outputs_the_float_run_is_the_reference(db):
    made = load_builds(db)
    db.run("float", inputs=made.inputs[0], iterations=1)
    db.run("int8", inputs=made.inputs[1], iterations=1)
    assert db.compare().relative_error.isna().all()
    db.run("int8", inputs=made.inputs[0], iterations=1)
    table = db.compare("int8", "float")
    wanted = relative_error(made.outputs[0], np.asarray(made.float_outputs[0]))
    assert list(table.relative_error) == pytest.approx([wanted, 0], rel=0.3)
    assert table.attrs["error_basis"] == "against the outputs of float, on 1 input"


def test_a_build_that_is_only_slower_is_beaten(db):
    made = build(Mlp)
    for name, factor in (("slow", 3), ("quick", 1)):
        db.load(made.record, made.bundle({"forward": [made.inputs["forward"]]}), model=name)
        db.run(name, iterations=1)
        db.load(retimed(made.dump, scaled(STEADY, 100 * factor)), model=name)
    table = db.compare("slow", "quick")
    assert (list(table.standing), table.beaten_by[0]) == (["beaten", "unbeaten"], "quick")
    assert table.attrs["headline"].endswith("It costs nothing in size, RAM and error.")
    assert "the expected outputs that their test cases store" in table.attrs["error_basis"]


def test_random_inputs_are_warned_of(db, monkeypatch):
    load_builds(db)
    for name in ("float", "int8"):
        db.run(name, iterations=1)
    assert any("random inputs" in each for each in db.compare().attrs["warnings"])
    monkeypatch.setattr("etdb.queries.compare.headline.MAX_ERROR", 1e-6)
    assert "on random inputs rules out int8" in db.compare().attrs["headline"]


def test_a_saved_quantization_result_stands_in_for_runs(db):
    made = load_builds(db)
    inputs = [each[0] for each in made.inputs[:1]]
    ranking = db.quantization("int8", "float", inputs=inputs, save=True)
    table = db.compare("float", "int8")
    assert list(table.relative_error) == pytest.approx([0, ranking.attrs["relative_error"]])
    assert table.attrs["error_basis"].endswith("no backend ran")
    assert table.attrs["headline"].startswith("Cannot tell which to pick")
