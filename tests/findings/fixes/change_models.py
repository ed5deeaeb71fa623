"""A baseline, and the changes to it that make it slower or larger."""

import torch
from torch import nn
from torch.export import Dim


class Tower(nn.Module):
    def __init__(self, depth=2, width=128, batch=4):
        super().__init__()
        self.blocks = nn.Sequential(*(nn.Linear(128, 128) for _ in range(depth)))
        self.act, self.head = nn.Sigmoid(), nn.Linear(128, width)
        self.dynamic_shapes = {"x": {0: Dim("batch", max=batch)}}

    def forward(self, x):
        return self.head(self.act(self.blocks(x)))

    def example_inputs(self):
        return (torch.randn(2, 128),)


def deeper():
    return Tower(depth=4)


def wider():
    return Tower(width=512)


def batched():
    return Tower(batch=1024)


def with_softplus():
    """XNNPACK does not take this activation."""
    model = Tower()
    model.act = nn.Softplus()
    return model


class WrittenSoftplus(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("one", torch.ones(128))

    def forward(self, x):
        return (x.exp() + self.one).log()


def with_written_softplus():
    model = Tower()
    model.act = WrittenSoftplus()
    return model
