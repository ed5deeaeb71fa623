"""`etdb run --runner`, with a real runner in another process. Each start imports torch."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.support.cases import files
from tests.support.device_models import Lookup
from tests.support.exports import build
from tests.support.models import Mlp, MultiOutput
from tests.support.rows import returned

pytestmark = pytest.mark.slow

RUNNER = [sys.executable, str(Path(__file__).with_name("runner.py"))]
RUNNER += ["--model_path={program}", "--etdump_path={etdump}"]
CHECKED = [*RUNNER, "--inputs={inputs}", "--output_file={outputs}", "--num_executions={iterations}"]


def test_every_bundled_case_is_checked_and_the_first_is_profiled(db):
    made, cases = build(MultiOutput), [(torch.randn(3, 6),) for _ in range(2)]
    db.load(made.record, made.bundle({"forward": cases}), model="m")
    verdicts = db.run(runner=CHECKED, iterations=4, tags={"device": "desk"})
    assert list(zip(verdicts.test_case, verdicts.output, verdicts.verdict, strict=True)) == [
        (case, output, "passed") for case in range(2) for output in range(3)
    ]
    assert set(verdicts.run) == {"device"}
    assert len(db.sql("select * from test_result")) == 6
    assert len(db.sql("select * from iteration_case")) == 4
    for got, wanted in zip(returned(db), made.modules["forward"](*cases[0]), strict=True):
        np.testing.assert_allclose(got, wanted.detach(), atol=1e-5)
    assert not db.latency().empty
    assert db.accuracy().verdict.eq("agrees").any()
    tags = dict(db.sql("select name, tag_value from tag").values)
    assert tags == {"device": "desk", "runner": Path(sys.executable).name}


def test_wrong_outputs_fail_the_gate(db, db_path):
    made, other = build(Mlp), build(Mlp, seed=1)
    db.load(other.bundle({"forward": [made.inputs["forward"]]}, made.modules), model="m")
    result = CliRunner().invoke(main, ["run", str(db_path), "--runner", shlex.join(CHECKED)])
    assert result.exit_code == 1
    assert "1 of 1 test case failed" in result.output
    ours, theirs = (each.modules["forward"](*made.inputs["forward"]) for each in (made, other))
    [error] = db.sql("select max_abs_err from test_result").max_abs_err
    assert error == pytest.approx((ours - theirs).abs().max().item(), rel=1e-4)


def test_outputs_of_the_runner_s_own_inputs_are_stored_and_not_judged(db):
    made = build(Mlp)
    db.load(made.bundle({"forward": [made.inputs["forward"]]}), model="m")
    [row] = db.run(runner=[*RUNNER, "--output_file={outputs}"]).itertuples()
    assert (row.inputs, row.verdict) == ("runner", "not checked")
    assert "has no {inputs}" in row.note
    on_ones = made.modules["forward"](torch.ones_like(made.inputs["forward"][0]))
    np.testing.assert_allclose(returned(db)[0], on_ones.detach(), atol=1e-5)
    assert db.sql("select * from test_result").empty
    assert db.sql("select * from iteration_case").empty


def test_a_data_file_goes_out_and_a_debug_buffer_comes_back(db):
    db.load(*files("external_weights", "model.pte", "model.ptd"), model="m")
    db.run(runner=[*RUNNER, "--data_path={data}", "--debug_path={debug_buffer}"])
    assert not db.sql("select * from logged_value where instruction_position is not null").empty


def test_a_kernel_s_failure_is_explained_with_its_layer(db):
    made = build(Lookup, "portable")
    db.load(made.record, made.program, model="m")
    with pytest.raises(etdb.RunError, match=r"(?s)embedding\.out failed in table.*Fix: Keep the"):
        db.run(runner=CHECKED, inputs=[np.array([0, 9])])
    assert list(db.sql("select run, kind from failure").values[0]) == ["failed", "kernel"]
