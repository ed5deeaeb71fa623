"""An input's layout, float64, and constants that are computed in every call."""

import pytest
import torch

from tests.findings.mistakes.found import (
    agrees_with_eager,
    mistake,
    mistakes,
    planned,
    with_slow_kernel,
)
from tests.support import mistaken_models as models
from tests.support.cases import DATA
from tests.support.llm import llm
from tests.support.mistaken import export


def test_a_contiguous_example_puts_the_layout_right(db):
    wrong, right = export(models.PermutedPicture), export(models.Picture)
    found = mistake(db, "input_layout", *wrong)
    assert "the input image" in found.finding
    assert (found.module, found.stake) == ("conv", "wrong_output")
    assert "input 0" in mistake(db, "input_layout", wrong.program).finding
    assert not mistakes(db, *right)
    contiguous = (torch.arange(192.0).reshape(1, 3, 8, 8) / 192,)
    assert not agrees_with_eager(wrong.program, models.Picture, contiguous)
    assert agrees_with_eager(right.program, models.Picture, contiguous)


def test_a_layout_that_bundled_cases_have_is_only_a_fact(db):
    assert mistake(db, "input_layout", DATA / "multi_output").stake == "fact"


def test_a_float_buffer_ends_the_float64(db):
    found = mistake(db, "float64", *export(models.numpy_mean))
    assert (found.module, found.code) == ("inner", "centred = x - self.mean")
    assert "`.float()` on inner.mean" in found.fix
    assert mistake(db, "float64", export(models.numpy_mean).program).share_pct == found.share_pct
    before = planned(db)
    assert not mistakes(db, *export(models.float_mean))
    assert planned(db) < before / 2


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("model", "lowering", "change", "module"),
    [
        (models.NormalizedWeight, "xnnpack", "constant_prop_pass", "conv"),
        (models.WideLinear, "portable", "do_quant_fusion_and_const_prop", "fc"),
    ],
)
def test_folding_removes_the_work_on_constants(db, model, lowering, change, module):
    found = mistake(db, "constant_work", *export(model, lowering))
    assert found.module == module
    assert change in found.fix
    before = planned(db)
    assert not mistakes(db, *export(model, lowering, change=change))
    assert planned(db) < before / 10


def test_a_run_gives_the_share_of_the_time(db):
    made = export(models.WideLinear, "portable")
    dump = with_slow_kernel(made.program, models.WideLinear, "permute", 1000)
    assert "100% of the time of forward" in mistake(db, "constant_work", *made, dump).finding


@pytest.mark.matrix
@pytest.mark.parametrize(
    "case",
    [
        *("cnn_xnnpack", "control_flow", "dynamic_shapes"),
        *("multi_method", "external_weights", "arm_cnn_u55", "lowered_record"),
    ],
)
def test_a_sound_export_has_no_mistake(db, case):
    assert not mistakes(db, DATA / case)
    assert not mistakes(db, DATA / case / "model.pte")


@pytest.mark.matrix
@pytest.mark.parametrize("variant", ["quantized_cache", "plain_attention"])
def test_a_sound_llm_has_no_mistake(db, variant):
    assert not mistakes(db, llm(variant).record, llm(variant).program)
    assert not mistakes(db, llm(variant).program)
