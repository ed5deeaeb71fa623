"""Models for counting work, and torch's own count of it."""

import random
from collections import Counter

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


def torch_flops(module, *inputs):
    """The FLOPs of each submodule, with those below it; of the whole under the empty name."""
    # The counter has no formula for the CPU's fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*inputs)
    counts = {name: sum(own.values()) for name, own in counter.get_flop_counts().items()}
    del counts["Global"]
    return Counter({name.partition(".")[2]: flops for name, flops in counts.items()})


class Call(nn.Module):
    def __init__(self, function, **options):
        super().__init__()
        self.function, self.options = function, options

    def forward(self, *operands):
        return self.function(*operands, **self.options)


def _convolution(draw, rank, is_transposed):
    groups = draw.choice([1, 2, 3])
    is_depthwise = draw.random() < 0.3
    channels = groups * (1 if is_depthwise else draw.randint(2, 3))
    layer = getattr(nn, f"Conv{'Transpose' * is_transposed}{rank}d")(
        channels,
        groups * draw.randint(1, 3),
        [draw.randint(1, 3) for _ in range(rank)],
        stride=[draw.randint(1, 2) for _ in range(rank)],
        padding=draw.randint(0, 1),
        dilation=draw.randint(1, 2),
        groups=groups,
        bias=draw.random() < 0.5,
    )
    return layer, [(draw.randint(1, 2), channels, *(draw.randint(5, 8) for _ in range(rank)))]


def _products(draw):
    b, h, m, k, n = (draw.randint(2, 7) for _ in range(5))
    yield nn.Linear(k, n), [(m, k)]
    yield nn.Linear(k, n, bias=False), [(b, h, m, k)]
    yield Call(torch.mm), [(m, k), (k, n)]
    yield Call(torch.addmm), [(n,), (m, k), (k, n)]
    yield Call(torch.bmm), [(b, m, k), (b, k, n)]
    yield Call(torch.baddbmm), [(b, m, n), (b, m, k), (b, k, n)]
    yield Call(torch.matmul), [(b, 1, m, k), (h, k, n)]
    yield Call(torch.matmul), [(b, m, k), (k, n)]
    attend = functional.scaled_dot_product_attention
    yield Call(attend), [(b, h, m, k), (b, h, n, k), (b, h, n, k + 1)]
    yield Call(attend, is_causal=True), [(b, h, m, k)] * 3
    yield Call(attend, enable_gqa=True), [(b, 2 * h, m, k), (b, h, n, k), (b, h, n, k)]


class EveryProduct(nn.Module):
    """Each sort of convolution, matrix product and attention, at sizes drawn from torch's seed."""

    def __init__(self):
        super().__init__()
        draw = random.Random(torch.initial_seed())
        sorts = [(rank, flag) for rank in (1, 2, 2, 3) for flag in (False, True)]
        cases = [*(_convolution(draw, *sort) for sort in sorts), *_products(draw)]
        self.shapes = [shapes for _, shapes in cases]
        for number, (layer, _) in enumerate(cases):
            self.add_module(f"case{number}", layer)

    def forward(self, *operands):
        left = iter(operands)
        pairs = zip(self.children(), self.shapes, strict=True)
        return [layer(*[next(left) for _ in shapes]) for layer, shapes in pairs]

    def example_inputs(self):
        return tuple(torch.randn(shape) for shapes in self.shapes for shape in shapes)


class Kernels(nn.Module):
    """Layers that XNNPACK takes, and `adaptive`, which it does not, as its weight is an input."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(32, 32, 3, padding=1)
        self.second = nn.Conv2d(32, 32, 3, padding=1)
        self.depthwise = nn.Conv2d(32, 32, 3, padding=1, groups=32)
        self.grouped = nn.Conv2d(32, 32, 3, padding=1, groups=16)
        self.third = nn.Conv2d(32, 32, 3, padding=1)
        self.narrow = nn.Conv2d(32, 1, 3, padding=1)
        self.adaptive = Call(functional.conv2d, padding=1)
        self.head = nn.Linear(256, 1024)

    def forward(self, x, filters):
        x = self.third(self.grouped(self.depthwise(self.second(torch.relu(self.first(x))))))
        x = self.narrow(x)
        return self.head(x.flatten(1)), self.adaptive(x, filters)

    def example_inputs(self):
        return torch.randn(1, 32, 16, 16), torch.randn(24, 1, 3, 3)


#: Times of `Kernels` in ms at which nothing is slow: 100 GFLOP/s, and 10 GB/s for `head`.
SOUND_MS = {
    **dict.fromkeys(["first", "second", "third"], 0.04718592),
    "depthwise": 0.02,
    "grouped": 0.02,
    "narrow": 0.02,
    "adaptive": 0.01,
    "head": 0.1057792,
}
