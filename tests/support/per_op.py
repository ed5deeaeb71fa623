"""Exports in which XNNPACK has a delegate for each operator."""

import torch
from torch import nn

from tests.support.cache import on_disk
from tests.support.models import ConvBlock, instantiate


class Residual(nn.Module):
    """Quantized, its first block's output is dequantized twice, in two delegates."""

    def __init__(self):
        super().__init__()
        self.stem, self.body, self.head = ConvBlock(3, 4), ConvBlock(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.body(x)).mean((2, 3), keepdim=True).flatten(1))

    def example_inputs(self):
        return (torch.randn(1, 3, 8, 8),)


@on_disk
def per_op_int8(model):
    """Return the ETRecord and the program."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    from tests.support.live_exports import _export, _record

    modules, inputs = instantiate({"forward": model}, 0)
    manager = to_edge_transform_and_lower(
        _export(modules["forward"], inputs["forward"], quantize=True),
        partitioner=[XnnpackPartitioner(per_op_mode=True)],
        generate_etrecord=True,
    ).to_executorch()
    return _record(manager), bytes(manager.buffer)
