"""Each fix for values that differ, or that prove little, removes or narrows its finding."""

import json
import re

import pytest
import torch

import etdb
from etdb.errors import CheckError
from tests.findings.fixes import mismatch_models as models
from tests.support.exports import build

pytestmark = [pytest.mark.usefixtures("run_in_process"), pytest.mark.sqlite_only]
X = torch.linspace(-2, 2, 16).reshape(2, 8)


def run(db, name, model, lowering="portable", inputs=None):
    made = build(model, lowering)
    db.load(made.record, made.program, model=name)
    db.run(name, inputs=inputs or made.inputs["forward"], intermediates=True)


def verdict(db, name=None, baseline=None):
    """Return the one finding about the values."""
    found = db.findings(name, baseline=baseline)
    [row] = found[found.kind.isin(["mismatch", "accuracy"])].itertuples()
    return row


def agrees(db, name, baseline=None):
    found = verdict(db, name, baseline)
    return (found.kind, found.stake) == ("accuracy", "fact")


def test_loading_the_same_weights(db):
    run(db, "base", models.Pair, inputs=[X])
    run(db, "wrong", models.retrained, inputs=[X])
    assert "`load_state_dict`" in verdict(db, "wrong", "base").fix
    run(db, "right", models.reloaded, inputs=[X])
    assert agrees(db, "right", "base")


def test_recording_on_the_same_inputs(db):
    module = build(models.Pair, "portable").modules["forward"]
    db.capture(module, [X], model="base", tensors=True)
    db.capture(module, [-X], model="m", run="other", tensors=True)
    assert "on the same inputs" in verdict(db, "m@other", "base").fix
    db.capture(module, [X], model="m", run="same", tensors=True)
    assert agrees(db, "m@same", "base")


def test_two_runs_on_other_inputs_get_no_verdict_and_a_warning(db):
    run(db, "base", models.Pair, inputs=[X])
    run(db, "m", models.retrained, inputs=[-X])
    found = db.findings("m", baseline="base")
    assert not {"mismatch", "accuracy"} & set(found.kind)
    assert any("known to have had its inputs" in each for each in found.attrs["warnings"])
    db.run("m", inputs=[X], intermediates=True)
    assert verdict(db, "m", "base").module == "last"


def test_giving_a_layer_the_same_code(db):
    db.capture(build(models.Pair, "portable").modules["forward"], [X], model="base", tensors=True)
    run(db, "wrong", models.with_tanh, inputs=[X])
    found = verdict(db, "wrong", "base")
    assert found.module == "act"
    assert "Compare that layer's code and arguments" in found.fix
    run(db, "right", models.Pair, inputs=[X])
    assert agrees(db, "right", "base")


@pytest.mark.exhaustive
def test_more_precision_ends_the_drift(db):
    run(db, "wrong", models.Chaotic)
    assert "Use more precision" in verdict(db, "wrong").fix
    run(db, "right", models.PreciseChaotic)
    assert agrees(db, "right")


@pytest.mark.exhaustive
def test_accepting_the_drift(db):
    run(db, "m", models.Chaotic)
    db.accuracy("m", rtol=10)
    assert "a higher `--rtol` and `--save`" in verdict(db, "m").fix
    db.accuracy("m", rtol=10, save=True)
    assert agrees(db, "m")


def test_clamping_the_input_of_the_first_nan(db):
    def found(name, model):
        made = build(model, "portable")
        db.load(made.program, model=name)  # With no graph, there is nothing to agree with.
        db.run(name, inputs=made.inputs["forward"], intermediates=True)
        return db.findings(name).set_index("kind").fix

    assert "`torch.clamp`" in found("wrong", models.Root)["mismatch"]
    assert "mismatch" not in found("right", models.ClampedRoot)


def test_keeping_a_layer_out_of_the_delegate(db):
    run(db, "wrong", models.FarSine, "xnnpack")
    assert "Keep that layer out of the delegate" in verdict(db, "wrong").fix
    run(db, "right", models.FarSine, "portable")
    assert agrees(db, "right")


def test_real_inputs_where_both_sides_give_nan(db):
    run(db, "m", models.Root)
    assert "`etdb run --input FILE`" in verdict(db, "m").fix
    db.run("m", inputs=[torch.ones(3)], intermediates=True)
    assert agrees(db, "m")


def test_a_lower_tolerance_shows_the_fault_in_tiny_outputs(db):
    run(db, "base", models.Faint)
    run(db, "m", models.DoubledFaint)
    db.accuracy("m", "base", atol=1e-12)
    assert "a lower `--atol` and `--save`" in verdict(db, "m", "base").fix
    db.accuracy("m", "base", atol=1e-12, save=True)
    assert verdict(db, "m").kind == "mismatch"


def test_making_an_unrecorded_step_a_submodule_names_it(db):
    def found(name, model):
        for scale in (1, 3):
            torch.manual_seed(0)
            db.capture(model(scale), [X], model=f"{name}{scale}", tensors=True)
        return verdict(db, f"{name}3", f"{name}1")

    assert "make it a submodule" in found("inline", models.ScaledInline).fix
    assert found("apart", models.ScaledApart).module == "scale"


def test_logging_every_operator_names_the_layer(db):
    db.load(build(models.retrained, "portable").program, build(models.Pair, "portable").record)
    db.run(inputs=[X])
    assert "`etdb run --intermediates`" in verdict(db).fix
    db.run(inputs=[X], intermediates=True)
    assert verdict(db).module == "last"


def test_comparing_with_the_graph_where_only_an_expected_output_differs(db):
    right = build(models.Pair, "portable")
    db.load(
        build(models.retrained, "portable").bundle({"forward": [(X,)]}, right.modules), model="m"
    )
    with pytest.raises(CheckError):
        db.run()
    assert "log every operator's output, and compare with the exported graph" in verdict(db).fix
    db.load(right.record, model="m")
    with pytest.raises(CheckError):
        db.run(intermediates=True)
    assert verdict(db).module == "last"


@pytest.mark.exhaustive
@pytest.mark.parametrize("remedy", ["etdb.tap(", "per_op_mode=True"])
def test_dividing_a_delegate_names_the_layer(db, remedy):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    from tests.support.live_exports import _record

    sides = {"base": models.Pair, "wrong": models.retrained}
    for name, model in sides.items():
        run(db, name, model, "xnnpack", [X])
    fix = verdict(db, "wrong", "base").fix
    assert fix.startswith("To narrow it down")
    assert remedy in fix
    for name, model in sides.items():
        program = torch.export.export(build(model, "xnnpack").modules["forward"], (X,))
        if remedy == "etdb.tap(":
            program = etdb.tap(program, json.loads(re.search(r"modules=(\[.*?\])", fix)[1]))
        partitioners = [XnnpackPartitioner(per_op_mode=remedy == "per_op_mode=True")]
        edge = to_edge_transform_and_lower(
            program, partitioner=partitioners, generate_etrecord=True
        )
        manager = edge.to_executorch()
        db.load(_record(manager), bytes(manager.buffer), model=f"{name}_divided")
        db.run(f"{name}_divided", inputs=[X], intermediates=True)
    found = verdict(db, "wrong_divided", "base_divided")
    assert found.module == "last"
    assert found.fix.startswith("First see that both sides have the same weights")
    assert "inputs agree (any weights inside it were not compared)" in found.finding
