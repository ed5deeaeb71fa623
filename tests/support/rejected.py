"""Fresh lowerings in which a partitioner turns nodes down."""

from functools import cache
from types import SimpleNamespace

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn

import etdb


class Scaled(nn.Module):
    """XNNPACK takes the first and last add, and refuses the second and the power."""

    def forward(self, x):
        y = torch.add(torch.sigmoid(x + x), x, alpha=2)
        return y.pow(3) + x


class Aside(nn.Module):
    """One cumsum lies between two delegates. The erf only feeds one, and the tan only reads one."""

    def forward(self, x):
        y = torch.sigmoid(x)
        aside = torch.tan(y)
        return torch.relu(torch.cumsum(y, 0)) * torch.erf(x), aside


class Sorted(nn.Module):
    def forward(self, x):
        return torch.sigmoid(torch.sort(torch.relu(x))[0])


def xnnpack():
    return XnnpackPartitioner()


def tosa():
    return TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))


def lower(*partitioners, record=True, **models):
    exported = {
        name: torch.export.export(model(), (torch.ones(2, 4),)) for name, model in models.items()
    }
    chosen = [make() for make in partitioners]
    with etdb.collect_reasons() as reasons:
        edge = to_edge_transform_and_lower(exported, partitioner=chosen, generate_etrecord=record)
    return edge, reasons


@cache
def lowered(*partitioners, **models):
    """The ETRecord, the program and the reasons."""
    edge, reasons = lower(*partitioners, **models)
    manager = edge.to_executorch()
    return SimpleNamespace(files=[manager.get_etrecord(), bytes(manager.buffer)], reasons=reasons)
