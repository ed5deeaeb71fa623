"""`etdb run`, on the real runtime. Each run starts a process that imports torch."""

import os

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.support.cases import DATA, files
from tests.support.device_models import Lookup, Mapped, Scaled
from tests.support.exports import build
from tests.support.models import Mlp, MultiOutput
from tests.support.rows import returned, snapshot


def run_command(*words):
    return CliRunner().invoke(main, ["run", *map(str, words)])


@pytest.mark.slow
def test_a_bundle_alone_gives_verdicts_and_a_profile(db):
    made = build(MultiOutput)
    db.load(made.bundle({"forward": [(torch.randn(3, 6),) for _ in range(2)]}), model="m")
    verdicts = db.run(iterations=5, threads=1, tags={"board": "desk"})
    assert list(zip(verdicts.test_case, verdicts.output, verdicts.verdict, strict=True)) == [
        (case, output, "passed") for case in range(2) for output in range(3)
    ]
    assert len(db.sql("select * from test_result")) == 6
    assert len(db.sql("select * from iteration_case")) == 5
    assert not db.latency().empty
    tags = dict(db.sql("select name, tag_value from tag").values)
    assert (tags["board"], tags["torch"]) == ("desk", torch.__version__)
    assert {"host", "executorch"} < tags.keys()
    assert (tags["threads"], tags["cpu"]) == ("1", torch.cpu.get_capabilities()["cpu_name"])


@pytest.mark.slow
def test_runs_on_other_threads_are_told_apart(db, db_path):
    db.load(build(Mlp).program, model="m")
    many = os.cpu_count() + 1
    db.run(run="default")
    result = run_command(db_path, "--threads", many, "--run", "many")
    assert f"the runtime's {many} threads took turns on" in result.stderr
    query = "select tag_value from tag where name = 'threads' order by run_id"
    default, given = map(int, db.sql(query).tag_value)
    assert 1 <= default < given == many
    said = CliRunner().invoke(main, ["diff", str(db_path), "m@default", "m@many"]).stderr
    assert "different numbers of threads" in said


@pytest.mark.parametrize("threads", [0, -1, 2**32])
def test_an_impossible_number_of_threads_is_refused(db, threads):
    with pytest.raises(etdb.UsageError, match="threads must be from 1 to 1024"):
        db.run(threads=threads)


@pytest.mark.slow
def test_a_failed_case_exits_1_and_is_stored(db, db_path):
    made, other = build(Mlp), build(Mlp, seed=1)
    db.load(other.bundle({"forward": [made.inputs["forward"]]}, made.modules), model="m")
    result = run_command(db_path)
    assert result.exit_code == 1
    assert "1 of 1 test case failed" in result.output
    [stored] = db.sql("select * from test_result").itertuples()
    ours, theirs = (each.modules["forward"](*made.inputs["forward"]) for each in (made, other))
    assert stored.verdict == "failed"
    assert stored.max_abs_err == pytest.approx((ours - theirs).abs().max().item(), rel=1e-4)
    assert list(db.run(atol=stored.max_abs_err * 1.01).verdict) == ["passed"]


@pytest.mark.slow
def test_a_given_file_is_the_input(db, db_path, tmp_path):
    made = build(Mlp)
    db.load(made.program, model="m")
    x = torch.randn(2, 4)
    np.save(tmp_path / "x.npy", x.double().numpy())
    result = run_command(db_path, "--input", tmp_path / "x.npy")
    assert result.exit_code == 0
    assert "not checked" in result.output
    np.testing.assert_allclose(returned(db)[0], made.modules["forward"](x).detach(), atol=1e-5)


@pytest.mark.slow
def test_weights_in_a_data_file_are_needed_and_used(db):
    db.load(*files("external_weights", "model.pte"), model="m")
    with pytest.raises(etdb.NoDataError, match=r"weights in a \.ptd"):
        db.run()
    db.load(*(DATA / "external_weights").glob("*.ptd"), model="m")
    assert set(db.run().inputs) == {"seeded"}


@pytest.mark.slow
def test_the_debug_buffer_grows_for_a_loop(db):
    made = build(Mapped, "portable")
    db.load(made.program, made.record, model="m")
    db.run(intermediates=True)
    rows = db.accuracy()
    assert list(rows[rows.node.str.contains("sin")].verdict) == ["agrees"] * 12


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([np.zeros(2), np.zeros(2)], "takes 1 tensor, not 2"),
        ([np.zeros(3)], r"must be \[2\], not \[3\]"),
        ([np.array([0.5, 1])], "int64, which cannot hold the values given, such as 0.5"),
        ([[[1], [2, 3]]], "not an array of numbers"),
        ([__file__], "not a .npy or .npz file"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(db, inputs, words):
    db.load(build(Lookup, "portable").program, model="m")
    with pytest.raises(etdb.EtdbError, match=words):
        db.run(inputs=inputs)


def test_a_wrong_input_is_named_with_its_file_and_nothing_is_stored(db, db_path, tmp_path):
    made = build(Lookup, "portable")
    db.load(made.record, made.program, model="m")
    before = snapshot(db_path)
    np.save(file := tmp_path / "ids.npy", np.array([[0, 1]]))
    said = f"input 0 of forward (indices) must be [2], not [1, 2] (from {file})"
    assert said in run_command(db_path, "--input", file).stderr
    said = f"Its inputs are int64 [2] (indices), and it was given int64 [1, 2] (from {file}), "
    assert said in run_command(db_path, "--input", file, "--input", file).stderr
    assert snapshot(db_path) == before


def test_a_time_limit_that_ends_before_the_runtime_starts_stores_nothing(db, db_path):
    db.load(build(Mlp).program, model="m")
    before = snapshot(db_path)
    with pytest.raises(
        etdb.RunError, match=r"did not finish within 0\.01 s; timeout.* allows more"
    ):
        db.run(timeout=0.01)
    assert snapshot(db_path) == before


def test_an_abort_before_the_runtime_starts_stores_nothing(db, db_path, monkeypatch, tmp_path):
    db.load(build(Mlp).program, model="m")
    (tmp_path / "sitecustomize.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(etdb.RunError, match=r"aborted \(SIGABRT\)"):
        db.run()
    assert db.sql("select * from run").empty


def test_a_tensor_given_for_a_scalar_is_refused(db):
    db.load(build(Scaled, "portable").program, model="m")
    with pytest.raises(etdb.UsageError, match="input 1 of forward must be a scalar"):
        db.run(inputs=[np.ones(4), np.ones(4)])
