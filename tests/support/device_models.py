"""Models whose runs are awkward to log or to compare."""

import torch
from torch import nn

from tests.support.models import Cnn


class DamagedCnn(Cnn):
    """With the same seed as `Cnn`, only one convolution's weights differ."""

    def __init__(self):
        super().__init__()
        self.body[1].conv.weight.data *= 3


class ChannelsLast(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, x):
        return self.conv(x).relu()

    def example_inputs(self):
        return (torch.randn(1, 3, 6, 5).contiguous(memory_format=torch.channels_last),)


class Root(nn.Module):
    """Gives NaN, from its second operator on, for any input below -1."""

    def forward(self, x):
        return (x + 1).sqrt() * 2

    def example_inputs(self):
        return (torch.ones(4),)


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4, 2)

    def forward(self, indices):
        return self.table(indices)

    def example_inputs(self):
        return (torch.tensor([0, 3]),)


class Mapped(nn.Module):
    """Its loop logs far more than one pass over its instructions would."""

    def forward(self, rows):
        return torch._higher_order_ops.map(lambda row: row.sin().exp(), rows)

    def example_inputs(self):
        return (torch.randn(12, 64),)


class Sine(nn.Module):
    def forward(self, x):
        return x.sin()

    def example_inputs(self):
        return (torch.tensor([1.0, 2, 3, 4]),)


class Cosine(Sine):
    def forward(self, x):
        return x.cos()


class RunningSum(Sine):
    """Each iteration's output depends on all those before it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        return self.total.add_(x.sin()) * 2


class Scaled(nn.Module):
    def forward(self, x, factor):
        return x * factor

    def example_inputs(self):
        return (torch.ones(4), 3)


class SplitThenBranched(nn.Module):
    """A fallback parts two delegates, and its branches hold more."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        x = self.second(self.first(x).cumsum(1))
        return torch.cond(x.sum() > 0, lambda y: (y * y).cumsum(0), lambda y: y.cumsum(1), (x,))

    def example_inputs(self):
        return (torch.randn(2, 4),)
