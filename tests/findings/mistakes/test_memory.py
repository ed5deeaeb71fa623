"""Dynamic bounds that are too high or missing, and a plan that reuses nothing."""

import pytest
import torch

from etdb.values.sizes import size_at
from tests.findings.mistakes.found import figure, load_method, mistake, mistakes, planned
from tests.support import mistaken_models as models
from tests.support.mistaken import export


@pytest.mark.matrix
@pytest.mark.parametrize("lowering", ["xnnpack", "portable", "int8"])
def test_a_lower_bound_takes_about_the_memory_that_is_estimated(db, lowering):
    found = mistake(db, "dynamic_bound", *export(models.huge_photo, lowering))
    assert "dimensions 2 and 3 of the input photo may reach 8,192 by 8,192" in found.finding
    assert "the example's 64 by 64" in found.finding
    assert found.code == "return self.conv(photo).flip(3).mean((2, 3))"
    assert figure(found, "plans") == planned(db)
    assert found.share_pct > 99
    assert not mistakes(db, *export(models.small_photo, lowering))
    assert figure(found, "about") == pytest.approx(planned(db), rel=0.1)


def test_the_program_alone_shows_a_huge_bound(db):
    found = mistake(db, "dynamic_bound", export(models.huge_photo).program)
    assert "input 0 may be as large as [1, 1, 8192, 8192]" in found.finding


@pytest.mark.parametrize("model", [models.modest_photo, models.ordinary_prompt])
def test_a_bound_that_costs_little_or_is_a_prompts_is_no_mistake(db, model):
    assert not mistakes(db, *export(model))
    assert not mistakes(db, export(model).program)


def test_a_prompts_bound_can_be_too_high(db):
    found = mistake(db, "dynamic_bound", *export(models.endless_prompt))
    assert "dimension 1 of the input tokens may reach 131,072" in found.finding


def test_without_a_bound_a_larger_input_fails(db):
    wrong, right = export(models.unbounded_photo), export(models.modest_photo)
    found = mistake(db, "dynamic_bound", *wrong)
    assert "No upper bound was given for dimensions 2 and 3 of the input photo" in found.finding
    assert found.stake == "may_fail"
    assert load_method(wrong.program).execute([torch.ones(1, 1, 63, 63)])[0].shape == (1, 4)
    larger = [torch.ones(1, 1, 65, 65)]
    with pytest.raises(RuntimeError):
        load_method(wrong.program).execute(larger)
    assert load_method(right.program).execute(larger)[0].shape == (1, 4)


def test_the_default_planner_saves_about_what_is_estimated(db):
    found = mistake(db, "naive_plan", export(models.Chain, "portable", change="naive").program)
    before = planned(db)
    assert not mistakes(db, *export(models.Chain, "portable"))
    assert found.amount <= before - planned(db) <= 1.5 * found.amount


@pytest.mark.parametrize(
    ("size", "value"),
    [
        ("(((s1 - 3)//2)) + 1", 31),
        ("Max(1, -s1 + 2*s1**2)", 8128),
        ("s2", None),
        ("s1//0", None),
        ("9**9**9**9", None),
        ("__import__('os').getpid()", None),
        ("(" * 1000, None),
    ],
    ids=range(7),
)
def test_a_symbolic_size_is_evaluated_and_never_run(size, value):
    assert size_at(size, {"s1": 64}) == value
