"""Models whose RAM is mostly of one kind."""

import torch
from torch import nn


class WideImage(nn.Module):
    """Between its convolutions are two tensors of 64 channels, which only XNNPACK sees."""

    side = 256

    def __init__(self):
        super().__init__()
        self.widen = nn.Conv2d(1, 64, 3, padding=1)
        self.mix = nn.Conv2d(64, 64, 1)
        self.narrow = nn.Conv2d(64, 1, 1)

    def forward(self, x):
        return self.narrow(self.mix(self.widen(x)))

    def example_inputs(self):
        return (torch.randn(1, 1, self.side, self.side),)


class WideTile(WideImage):
    side = 64


class WideDynamicImage(WideImage):
    side = 16
    dynamic_shapes = ({2: torch.export.Dim("rows", max=256), 3: torch.export.Dim("cols", max=256)},)


class BigLinear(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2048, 1024)

    def forward(self, x):
        return self.linear(x)

    def example_inputs(self):
        return (torch.randn(1, 2048),)


class TopK(nn.Module):
    def forward(self, x):
        return x.topk(2)[0]

    def example_inputs(self):
        return (torch.randn(3, 1000),)
