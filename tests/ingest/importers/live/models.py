"""Models with the features that a walker of fx graphs can get wrong."""

import torch
from torch import nn


class Branching(nn.Module):
    """The scalar in its branch becomes an attribute, which ExecuTorch cannot serialize."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        y = self.linear(x)
        return torch.cond(y.sum() > 0, lambda y: y.sin() + 1, lambda y: y.cos(), (y,)).tanh()

    def example_inputs(self):
        return (torch.randn(2, 4),)


class PlainBranching(Branching):
    def forward(self, x):
        y = self.linear(x)
        return torch.cond(y.sum() > 0, lambda y: y.sin() + y, lambda y: y.cos(), (y,)).tanh()


class Stateful(nn.Module):
    """A mutated buffer, a constant, a strided weight, a fixed input and odd arguments."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2, 4))
        self.weight = nn.Parameter(torch.randn(4, 2).t())
        self.scale = torch.tensor(2.0, dtype=torch.bfloat16)

    def forward(self, x, steps):
        self.total.add_(x)
        masked = self.total.masked_fill(x > steps, float("-inf"))
        return masked * self.weight * self.scale.to(torch.float32)

    def example_inputs(self):
        return torch.randn(2, 4), 3


class Traced(nn.Module):
    """For `symbolic_trace`: a module, a method, an attribute, and a getitem that is an operator."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)
        self.offset = nn.Parameter(torch.ones(3))

    def forward(self, x):
        y = self.linear(x).relu() + self.offset
        return {"first": y[0], "best": torch.max(y, 1)[1]}
