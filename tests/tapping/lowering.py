"""Models to tap, and their lowering. Tapping is never cached, but lowering its result is."""

import tempfile
from pathlib import Path

import torch
from torch import nn

from tests.support.cache import on_disk


class Block(nn.Module):
    """Overwrites its values in place, as torchvision's and timm's blocks do."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(4, 6, 3, padding=1, bias=False), nn.BatchNorm2d(6)
        self.act1 = nn.ReLU6(inplace=True)
        self.conv2, self.bn2 = nn.Conv2d(6, 4, 1, bias=False), nn.BatchNorm2d(4)
        self.act2 = nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.bn2(self.conv2(self.act1(self.bn1(self.conv1(x)))))
        y += x
        return self.act2(y)


class Net(nn.Module):
    """Each layer's weight has a size of its own, by which a test finds it in the program."""

    def __init__(self):
        super().__init__()
        self.stem, self.block = nn.Conv2d(3, 4, 3), Block()
        self.drop, self.head = nn.Dropout(), nn.Linear(64, 5)

    def forward(self, x):
        return self.head(self.drop(self.block(self.stem(x)).flatten(1)))


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.register_buffer("total", torch.zeros(4))
        self.requires_grad_(False)

    def forward(self, x):
        self.total.add_(self.first(x).sum(0))
        return self.second(x + self.total)


def net_and_input():
    torch.manual_seed(0)
    return Net().eval(), torch.randn(1, 3, 6, 6) * 3


class _Keyed(bytes):
    """A program's text and weights, as a cache key that carries the program."""


def lower(program):
    """Return the record and the .pte for XNNPACK. The runner gives inputs and outputs memory."""
    weights = [tensor.tolist() for tensor in (program.state_dict | program.constants).values()]
    nodes = [(node.format_node(), node.meta.get("stack_trace")) for node in program.graph.nodes]
    key = _Keyed(repr((nodes, program.call_spec.out_spec, weights)).encode())
    key.program = program
    return _lower(key)


@on_disk
def _lower(key):
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    plan = exir.passes.MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    final = exir.to_edge_transform_and_lower(
        key.program, partitioner=[XnnpackPartitioner()], generate_etrecord=True
    ).to_executorch(exir.ExecutorchBackendConfig(memory_planning_pass=plan))
    with tempfile.TemporaryDirectory() as folder:
        final.get_etrecord().save(path := str(Path(folder, "model.etrecord")))
        return Path(path).read_bytes(), bytes(final.buffer)
