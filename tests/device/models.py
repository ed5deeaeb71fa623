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
