"""Buffers whose start is lost, that quantization freezes, or that methods do not share."""

import json
import re

import pytest
import torch

from tests.findings.mistakes.found import agrees_with_eager, load_method, mistake, mistakes
from tests.support import mistaken_models as models
from tests.support.exports import build
from tests.support.mistaken import export, make
from tests.support.stateful_models import UsedCache


def as_advised(found, model, lowering="xnnpack"):
    patterns = json.loads(re.search(r"InitializedMutableBufferPass\((.*?)\)", found.fix)[1])
    return export(model, lowering, initialized=tuple(patterns))


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("model", "lowering", "module"),
    [
        (models.smoothing, "xnnpack", "inner"),
        (models.smoothing, "portable", "inner"),
        (models.delaying, "xnnpack", "inner"),
        (models.smoothing_blocks, "xnnpack", "inner.0"),
    ],
)
def test_the_pass_as_it_is_written_stores_the_start(db, model, lowering, module):
    wrong = export(model, lowering)
    found = mistake(db, "lost_state", *wrong)
    assert (found.module, found.stake) == (module, "wrong_output")
    assert "starts at 1 " in found.finding
    assert "unless" not in found.finding
    assert "mistaken_models.py" in found.source
    right = as_advised(found, model, lowering)
    assert not mistakes(db, *right)
    assert not agrees_with_eager(wrong.program, model)
    assert agrees_with_eager(right.program, model)


@pytest.mark.parametrize("model", [models.smoothing_from_zero, models.overwriting])
def test_a_start_that_is_zero_or_is_never_read_is_no_loss(db, model):
    assert not mistakes(db, *export(model))
    assert agrees_with_eager(export(model).program, model)


def test_a_buffer_that_is_written_in_parts_is_not_said_to_be_wrong_for_certain(db):
    made = export(models.writing_halves)
    assert "unless the method reads only the parts" in mistake(db, "lost_state", *made).finding
    assert agrees_with_eager(made.program, models.writing_halves)


def test_what_is_left_in_a_kv_cache_is_no_loss(db):
    made = build(UsedCache, "portable")
    assert not mistakes(db, made.record, made.program)


@pytest.mark.parametrize(("file", "missing"), [("program", "ETRecord"), ("record", ".pte")])
def test_one_file_alone_cannot_tell(db, caplog, file, missing):
    caplog.set_level("INFO", "etdb")
    assert not mistakes(db, getattr(export(models.smoothing), file))
    assert f"load the {missing} to check" in caplog.text


@pytest.mark.exhaustive
def test_a_copy_keeps_quantization_from_freezing_the_buffer(db):
    def changes(program):
        method, inputs = load_method(program), make(models.smoothing)[1]
        return not torch.equal(method.execute(inputs)[0], method.execute(inputs)[0])

    frozen, copied = (export(m, "int8") for m in (models.smoothing, models.smoothing_by_copy))
    found = mistake(db, "lost_state", *frozen)
    assert found.module == "inner"
    assert "copy_" in found.fix
    assert not changes(frozen.program)
    right = as_advised(mistake(db, "lost_state", *copied), models.smoothing_by_copy, "int8")
    assert not mistakes(db, *right)
    assert changes(right.program)
    assert not mistakes(db, *export(models.summing_locally, "int8"))


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.sqlite_only
@pytest.mark.matrix
@pytest.mark.parametrize(
    ("model", "lowering", "intermediates"),
    [
        (models.smoothing, "xnnpack", True),
        (models.smoothing, "xnnpack", False),
        (models.smoothing, "portable", True),
        (models.delaying, "xnnpack", True),
    ],
)
def test_accuracy_blames_the_start_and_not_the_delegate(db, model, lowering, intermediates):
    db.load(*export(model, lowering))
    db.run(inputs=make(model)[1], iterations=3, intermediates=intermediates)
    rows = db.accuracy()
    assert rows.attrs["headline"].startswith("Cause: the .pte does not store the start of inner.")
    assert set(rows[rows.cause].module) == {"inner"}
    assert set(rows.origin.dropna()) == {"lost start"}
    assert rows[rows.cause].node.str.startswith("start of inner.").all()
    assert "agrees with a graph that starts it at zero" in "\n".join(rows.attrs["lines"])
    assert list(db.findings().kind[:2]) == ["lost_state", "mismatch"]


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.sqlite_only
def test_accuracy_does_not_put_an_earlier_fault_down_to_the_start(db):
    made, weight = export(models.smoothing, "portable"), make(models.smoothing)[0].first.weight
    stored = weight.detach().numpy().tobytes()
    db.load(made.record, made.program.replace(stored, (2 * weight).detach().numpy().tobytes()))
    db.run(iterations=1, intermediates=True)
    rows = db.accuracy()
    assert list(rows[rows.cause].module) == ["first"]


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.sqlite_only
def test_accuracy_blames_the_start_against_a_build_that_stores_it(db):
    right = export(models.smoothing, initialized=("b_inner_level",))
    for name, made in (("wrong", export(models.smoothing)), ("right", right)):
        db.load(*made, model=name)
        db.run(name, inputs=make(models.smoothing)[1], iterations=2, intermediates=True)
    db.accuracy("right", fail=True)
    assert "does not store the start" in db.accuracy("wrong", "right").attrs["headline"]


@pytest.mark.matrix
@pytest.mark.parametrize(("other", "reader"), [(models.Reads, "other"), (models.Resets, "forward")])
def test_sharing_lets_one_method_see_what_another_wrote(db, other, reader):
    found = mistake(db, "unshared_state", *export(models.Adds, other=other))
    assert found.method == reader
    assert "share_mutable_buffers=True" in found.fix
    assert not mistakes(db, *export(models.Adds, other=other, change="share"))


def test_methods_that_each_keep_their_own_total_are_no_mistake(db):
    assert not mistakes(db, *export(models.Adds, other=models.Adds))


def test_with_sharing_the_real_runtime_reads_what_was_added():
    from executorch.runtime import Runtime

    def read_after_adding(**options):
        program = export(models.Adds, other=models.Reads, **options).program
        loaded, ones = Runtime.get().load_program(program), [torch.ones(2, 16)]
        adds, reads = map(loaded.load_method, ("forward", "other"))
        adds.execute(ones)
        return reads.execute(ones)[0].unique().tolist()

    assert (read_after_adding(), read_after_adding(change="share")) == ([0], [1])
