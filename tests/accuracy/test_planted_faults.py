"""Faults planted in random eager models are found and named."""

import copy
import random

import pytest
import torch
from torch import nn

WIDTH = 12


class Residual(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        return x + self.body(x)


class Scaled(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.act, self.factor = nn.Tanh(), factor

    def forward(self, x):
        return self.act(x) * self.factor


def random_layers(rng, depth=0):
    layers = [nn.Linear(WIDTH, WIDTH)]
    for _ in range(rng.randint(1, 4)):
        choices = [nn.GELU, nn.Tanh, lambda: nn.LayerNorm(WIDTH), lambda: nn.Linear(WIDTH, WIDTH)]
        if depth < 2:
            choices += [lambda: Residual(random_layers(rng, depth + 1))] * 2
        layers.append(rng.choice(choices)())
    return nn.Sequential(*layers)


def random_case(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    return rng, random_layers(rng), torch.randn(5, WIDTH)


def causes(db, target, reference="reference"):
    frame = db.accuracy(f"net@{target}", f"net@{reference}")
    return list(frame.loc[frame["cause"], ["module", "origin"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("tensors", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_a_planted_fault_is_named_and_equal_models_have_none(db, seed, tensors):
    rng, model, x = random_case(seed)
    faulty = copy.deepcopy(model)
    weighted = [item for item in faulty.named_modules() if hasattr(item[1], "weight")]
    path, layer = rng.choice(weighted)
    with torch.no_grad():
        rng.choice(
            [
                lambda: layer.weight.mul_(rng.choice([1.01, 3])),
                lambda: layer.bias.add_(0.01),
                lambda: layer.weight.view(-1)[0].fill_(float("nan")),
            ]
        )()
    for run, module, inputs in (
        ("reference", model, x),
        ("equal", copy.deepcopy(model), x),
        ("double", copy.deepcopy(model).double(), x.double()),
        ("faulty", faulty, x),
        ("other_inputs", model, x + 1),
    ):
        db.capture(module, (inputs,), model="net", run=run, tensors=tensors)
    assert causes(db, "faulty") == [(path, "parameters")]
    assert causes(db, "equal") == []
    assert causes(db, "reference", "double") == []
    assert causes(db, "other_inputs") == []
    rows = db.accuracy("net@other_inputs", "net@reference")
    assert list(rows.origin.dropna()) == ["model inputs"]
    assert "different inputs" in rows.attrs["headline"]


def test_a_fault_in_the_models_own_code_is_the_roots(db):
    for run, factor in (("reference", 1), ("faulty", 2)):
        db.capture(Scaled(factor), (torch.ones(3),), model="net", run=run)
    assert causes(db, "faulty") == [("", "neither")]
