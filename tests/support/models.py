"""Small models, each with one feature that matters to a debugger.

A model gives its own `example_inputs()` and, if it has any, its `dynamic_shapes`.
"""

import torch
from torch import nn


class AddMul(nn.Module):
    """The demo partitioner takes mm and add, so the sub leaves two delegates."""

    def forward(self, a, x, b):
        y = torch.mm(a, x)
        z = y + b
        a = z - a
        y = torch.mm(a, x)
        return y + b

    def example_inputs(self):
        return torch.randn(2, 2), torch.randn(2, 2), torch.randn(2, 2)


class ConvBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.act = nn.ReLU()

    def forward(self, x):
        return self.act(self.conv(x))


class Cnn(nn.Module):
    """Nested modules, with a GroupNorm between them that XNNPACK does not take."""

    def __init__(self):
        super().__init__()
        self.stem = ConvBlock(3, 4)
        self.body = nn.Sequential(nn.GroupNorm(2, 4), ConvBlock(4, 4))
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        x = self.body(self.stem(x))
        return self.head(x.mean((2, 3), keepdim=True).flatten(1))

    def example_inputs(self):
        return (torch.randn(1, 3, 8, 8),)


class Attention(nn.Module):
    """Attention decomposes into many nodes with one handle, only some of which are delegated."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)
        self.out = nn.Linear(8, 8)

    def forward(self, x):
        q, k, v = (part.view(1, 4, 2, 4).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(y.transpose(1, 2).reshape(1, 4, 8))

    def example_inputs(self):
        return (torch.randn(1, 4, 8),)


class Lstm(nn.Module):
    """One operator that unrolls into several delegates and fallbacks."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0]

    def example_inputs(self):
        return (torch.randn(1, 2, 4),)


class Dynamic(nn.Module):
    """A symbolic batch size, with arithmetic on it."""

    dynamic_shapes = ({0: torch.export.Dim("batch", min=2, max=16)},)

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 6)

    def forward(self, x):
        return self.linear(x).relu().view(x.shape[0] * 2, 3).cumsum(0)

    def example_inputs(self):
        return (torch.randn(8, 4),)


class MultiOutput(nn.Module):
    """Operators with several results, some never read, and a delegate with two."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 6)
        self.norm = nn.LayerNorm(6)

    def forward(self, x):
        hidden = self.linear(x)
        values, indices = self.norm(hidden).topk(2)
        left, _, right = hidden.sigmoid().split(2, dim=1)
        return values, indices, left + right

    def example_inputs(self):
        return (torch.randn(3, 6),)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))

    def forward(self, x):
        return self.layers(x)

    def example_inputs(self):
        return (torch.randn(2, 4),)


class SigmoidMlp(Mlp):
    """`Mlp` with one operator changed."""

    def __init__(self):
        super().__init__()
        self.layers[1] = nn.Sigmoid()


def instantiate(classes, seed):
    """A module and its example inputs for each class, the same whenever the seed is the same."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        modules = {name: model().eval() for name, model in classes.items()}
        return modules, {name: module.example_inputs() for name, module in modules.items()}
