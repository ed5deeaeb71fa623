"""Models whose values differ from a reference's, each followed by what a fix makes of it."""

import torch
from torch import nn

from tests.support.work import Call


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.act, self.last = nn.Linear(8, 8), nn.Sigmoid(), nn.Linear(8, 8)

    def forward(self, x):
        return self.last(self.act(self.first(x)))

    def example_inputs(self):
        return (torch.randn(2, 8),)


def retrained():
    model = Pair()
    model.last.weight.data *= 3
    return model


def reloaded():
    weights, model = Pair().state_dict(), retrained()
    model.load_state_dict(weights)
    return model


def with_tanh():
    model = Pair()
    model.act = nn.Tanh()
    return model


class ScaledInline(Pair):
    """No module's output shows the step between the two layers."""

    def __init__(self, factor):
        super().__init__()
        self.scale = lambda x: x * factor

    def forward(self, x):
        return self.last(self.scale(self.first(x)))


class ScaledApart(ScaledInline):
    def __init__(self, factor):
        super().__init__(factor)
        self.scale = Call(self.scale)


class Chaotic(nn.Module):
    """Each step multiplies the rounding error of the steps before it."""

    dtype = torch.float32

    def forward(self, x):
        x = x.to(self.dtype)
        for _ in range(7):
            x = (x * 5).sin().tanh() * 2
        return x.float()

    def example_inputs(self):
        return (torch.randn(256),)


class PreciseChaotic(Chaotic):
    dtype = torch.float64


class Root(nn.Module):
    def forward(self, x):
        return (x + 1).sqrt()

    def example_inputs(self):
        return (torch.tensor([-2.0, 0, 3]),)


class ClampedRoot(Root):
    def forward(self, x):
        return torch.clamp(x + 1, min=0).sqrt()


class Faint(Root):
    def forward(self, x):
        return x * 1e-8


class DoubledFaint(Root):
    def forward(self, x):
        return x * 2e-8


class FarSine(nn.Module):
    """XNNPACK's sine loses its accuracy on large arguments."""

    def forward(self, x):
        return x.sin()

    def example_inputs(self):
        return (torch.linspace(1e7, 1e9, 64),)
