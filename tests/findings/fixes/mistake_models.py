"""Models with a mistake at export, each followed by what a fix makes of it."""

import torch
from torch.export import Dim

from tests.support.mistaken_models import Example, unbounded_photo


class Swish(Example):
    shape = (2048, 16)

    def forward(self, x):
        return (x * x.sigmoid()).float()


class DoubleInput(Swish):
    def example_inputs(self):
        return (torch.randn(self.shape).double(),)


class Widened(Swish):
    dtype = torch.float64

    def forward(self, x):
        return super().forward(x + torch.ones(16, dtype=self.dtype))


class NotWidened(Widened):
    dtype = torch.float32


def bounded_photo():
    model = unbounded_photo()
    model.dynamic_shapes = {"photo": {2: Dim.DYNAMIC(max=128), 3: Dim.DYNAMIC(max=128)}}
    return model
