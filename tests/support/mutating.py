"""A model that calls a user's own mutating operators, which export wraps in auto_functionalized."""

import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import nn

from tests.support.cache import on_disk

#: The rows of each block's buffers, by which a kernel's tensors tell which block it runs.
ROWS = {"blocks.0": 3, "blocks.1": 5, "blocks.2": 7}


@cache
def _define_operators():
    library = torch.library.Library("mine", "DEF")
    for name, arguments in {
        "push": "Tensor(a!) history, Tensor row",
        "track": "Tensor row, Tensor(a!) low, Tensor(b!) high",
        "sharpen": "Tensor(a!) row",
    }.items():
        library.define(f"{name}({arguments}) -> Tensor")
        library.define(f"{name}.out({arguments}, *, Tensor(z!) out) -> Tensor(z!)")
        library.impl(name, lambda *tensors: tensors[0].new_zeros(4), "CompositeExplicitAutograd")
    return library


class Block(nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        for name in ("history", "low", "high", "total"):
            self.register_buffer(name, torch.zeros(rows, 4))

    def forward(self, x):
        row = self.linear(x)
        torch.ops.mine.push(self.history, row)
        spread = torch.ops.mine.track(row, self.low, self.high)
        scaled = row * spread + self.history.sum(0)
        torch.ops.mine.sharpen(scaled)
        self.total.add_(scaled)
        return scaled


class Mutating(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(*map(Block, ROWS.values()))

    def forward(self, x):
        return self.blocks(x)


def lower(version=2, partitioned=True):
    """Return the edge manager. `version` is that of auto_functionalized."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from torch._export import config

    _define_operators()
    with config.patch(enable_auto_functionalized_v2_for_export=version == 2):
        exported = torch.export.export(Mutating().requires_grad_(False), (torch.ones(1, 4),))
        partitioners = [XnnpackPartitioner()] * partitioned
        return to_edge_transform_and_lower(
            exported, partitioner=partitioners, generate_etrecord=True
        )


@on_disk
def saved(version=2):
    """Return the ETRecord and the program. No runtime has these kernels, so there is no dump."""
    manager = lower(version).to_executorch()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes(), bytes(manager.buffer)
