"""What a difference between two recordings is put down to."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from etdb.accuracy.messages import headline, is_pass, lines
from tests.accuracy.compare.build import compared, layer

X = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)


def chain(errors, mode="real_data"):
    """Layers l0, l1, ... whose outputs have these relative errors."""
    values = [X, *(X * np.float32(1 + error) for error in errors)]
    return [layer(f"l{n}", "L", *values[n : n + 2], mode=mode) for n in range(len(errors))]


def against_exact(errors, mode="real_data"):
    return compared(chain(errors, mode), chain([0] * len(errors), mode))


@pytest.mark.parametrize("mode", ["real_data", "summary"])
def test_the_layer_at_which_drift_passes_the_tolerance_is_not_the_cause(mode):
    result = against_exact([0, 4e-5, 8e-5, 1.2e-4, 2e-4], mode)
    assert result.cause is None
    assert not is_pass([result])
    assert headline([result]) == (
        "No single cause: error builds up from l1 on, and passes the tolerance at l3"
    )


@pytest.mark.parametrize("mode", ["real_data", "summary"])
def test_a_fault_after_drift_is_still_named(mode):
    assert against_exact([8e-5, 1.2e-4, 0.3, 0.4], mode).cause.node.target.module == "l2"


def test_a_moderate_growth_may_be_amplification():
    result = against_exact([5e-5, 5e-4])
    assert result.cause is None
    assert "the error grows 10-fold in l1" in headline([result])


def test_unmatched_layers_before_a_difference_are_the_region():
    ours = [layer("a", "A", X, X), layer("new", "New", X, X * 2), layer("b", "B", X * 2, X * 2)]
    result = compared(ours, [layer("a", "A", X, X), layer("b", "B", X, X)])
    assert {node.target.module: blame for node, blame in result.blames().items()} == {
        "new": "suspect"
    }


def test_a_module_is_not_the_cause_if_its_last_child_was_not_compared():
    ours = layer("a", "A", X, X * 2, children=[layer("a.new", "New", X, X * 2)])
    result = compared([ours], [layer("a", "A", X, X)])
    assert result.divergence.region.layers == ["a.new", "a"]


def test_a_skipped_layer_is_harmless_only_if_a_compared_one_follows():
    def sides(*names):
        return [layer(name, name.upper(), X, X) for name in names]

    assert is_pass([compared(sides("a", "b", "c"), sides("a", "c"))])
    for ours, theirs in (("abc", "ab"), ("ab", "abc")):
        result = compared(sides(*ours), sides(*theirs))
        assert not is_pass([result])
        assert headline([result]) == "No cause found, but only 2 of 3 nodes could be checked"
        assert "not checked: Module.c.C.forward.0" in lines([result])


@pytest.mark.parametrize("mask", [-1e9, np.finfo(np.float32).min, -np.inf])
def test_a_mask_does_not_hide_a_fault(mask):
    def masked(x):
        return [layer("a", "A", X, np.where(np.tri(8, 32), x, np.float32(mask)))]

    result = compared(masked(X * 1.5), masked(X))
    assert result.cause.output.error == pytest.approx(0.5)


def test_huge_values_may_round():
    huge = -np.abs(X) * np.float32(1e30)
    rounded = np.where(np.tri(8, 32), np.nextafter(huge, 0), huge)
    assert is_pass([compared([layer("a", "A", X, rounded)], [layer("a", "A", X, huge)])])


def test_an_agreement_that_rests_on_atol_says_so():
    sides = [layer("a", "A", X, X * 2e-8)], [layer("a", "A", X, X * 1e-8)]
    assert "too small to judge" in headline([compared(*sides)])
    assert "too small" not in headline([compared(*sides, atol=1e-6)])


def test_an_agreement_on_nan_says_so():
    sides = ([layer("a", "A", X, X * np.nan), layer("b", "B", X, X * np.nan)] for _ in range(2))
    assert headline([compared(*sides)]).endswith("give NaN, first at Module.a.A.forward.0")


def test_a_deep_half_precision_model_drifts(db):
    torch.manual_seed(0)
    blocks = ((nn.Linear(64, 64), nn.ReLU(), nn.LayerNorm(64)) for _ in range(24))
    model, x = nn.Sequential(*(each for block in blocks for each in block)), torch.randn(8, 64)
    half = copy.deepcopy(model).half()
    db.capture(model, (x,), model="float", tensors=True)
    db.capture(half, (x.half(),), model="half", tensors=True)
    half[67].register_forward_hook(lambda module, inputs, output: output * 3)
    db.capture(half, (x.half(),), model="faulty", tensors=True)
    rows = db.accuracy("half", "float")
    assert rows.attrs["headline"].startswith("No single cause")
    assert not rows.cause.any()
    rows = db.accuracy("faulty", "float")
    assert list(rows[rows.cause].module) == ["67"]
