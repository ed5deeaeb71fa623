"""Follow etdb's advice with the real quantizers, and measure what comes of it."""

import torch
from torch import nn
from torchao import quantization as ao

from tests.support.cache import on_disk
from tests.support.quantized import INPUTS, calibration
from tests.support.quantized_models import examples, make


class Branches(nn.Module):
    """Shares observers through ReLU6, max pooling, a concatenation and average pooling."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU6(), nn.MaxPool2d(2))
        self.left = nn.Conv2d(8, 8, 1)
        self.right = nn.Conv2d(8, 8, 3, padding=1)
        self.mix = nn.Conv2d(16, 16, 1)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        x = self.stem(x)
        x = torch.cat([self.left(x), self.right(x)], 1)
        return self.head(self.pool(self.mix(x).relu()).flatten(1))

    @staticmethod
    def example():
        return (torch.randn(1, 3, 8, 8),)


@on_disk
def requantized(code, scheme, model, activation_outlier=None, weight_outlier=None):
    """Run the lines, quantize, and return the outputs' relative error."""
    from tests.support.quantizing import GROUP_SIZE, convert, pt2e_quantizer

    module = make(model, activation_outlier, weight_outlier)
    inputs, seen = examples(model, INPUTS, seed=1), calibration(model)
    if scheme == "cortex_m":
        module = module.to(memory_format=torch.channels_last)
        inputs, seen = (
            [(x.to(memory_format=torch.channels_last),) for (x,) in each] for each in (inputs, seen)
        )
    module.requires_grad_(False)
    exact = torch.cat([module(*each) for each in inputs])
    if quantizer := pt2e_quantizer(scheme):
        exec(code, {"quantizer": quantizer})
        module = convert(module, scheme, seen, quantizer)
    else:
        groups = ao.PerGroup(GROUP_SIZE)
        config = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, weight_granularity=groups)
        exec(code, {"torch": torch, "quantize_": ao.quantize_, "model": module, "config": config})
    actual = torch.cat([module(*each) for each in inputs])
    return float((actual.detach() - exact).norm() / exact.norm())
