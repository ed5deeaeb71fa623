"""Models whose time draws a finding, and what the fix makes of them."""

import torch
from torch import nn

from tests.support.work import Kernels


class OwnFilters(Kernels):
    """`adaptive` holds its weight, so XNNPACK takes it."""

    def __init__(self):
        super().__init__()
        self.adaptive = nn.Conv2d(1, 24, 3, padding=1)

    def forward(self, x):
        x = self.third(self.grouped(self.depthwise(self.second(torch.relu(self.first(x))))))
        x = self.narrow(x)
        return self.head(x.flatten(1)), self.adaptive(x)

    def example_inputs(self):
        return super().example_inputs()[:1]
