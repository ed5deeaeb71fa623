"""Export many layers side by side in one model, with any backend's real partitioner."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from tests.support.refusals import Call, files_of, lower, quantized_for_ethos_u

X = torch.randn(1, 2, 4, 8, generator=torch.Generator().manual_seed(0))


class Layer(NamedTuple):
    #: A function or a module.
    call: Callable
    example: torch.Tensor = X
    #: The dimension of its input that is dynamic.
    dynamic: int | None = None

    def result(self):
        return self.call(self.example)


class SideBySide(nn.Module):
    """Layers that each have a name, an input and an output. Any backend takes `taken`."""

    def __init__(self, layers):
        super().__init__()
        self.layers = {"taken": Layer(lambda x: torch.sigmoid(x)), **layers}
        for name, (call, *_) in self.layers.items():
            is_module = isinstance(call, nn.Module)
            self.add_module(name, copy.deepcopy(call) if is_module else Call(call))

    def forward(self, *inputs):
        return tuple(layer(x) for layer, x in zip(self.children(), inputs, strict=True))

    def example_inputs(self):
        return tuple(layer.example.clone() for layer in self.layers.values())

    def exported(self):
        shapes = [
            None if layer.dynamic is None else {layer.dynamic: torch.export.Dim(name, min=3, max=9)}
            for name, layer in self.layers.items()
        ]
        return torch.export.export(self, self.example_inputs(), dynamic_shapes=(tuple(shapes),))


def xnnpack(model, *, partitioners=({},), passes=False, folded=False):
    """`partitioners` has the options of each."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.utils.configs import get_transform_passes
    from executorch.exir.passes.constant_prop_pass import constant_prop_pass

    exported = constant_prop_pass(model.exported()) if folded else model.exported()
    chosen = [XnnpackPartitioner(**options) for options in partitioners]
    return _lowered(exported, chosen, transform_passes=get_transform_passes() if passes else None)


def vulkan(model, **options):
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return _lowered(model.exported(), [VulkanPartitioner(**options)])


def coreml(model, *, skipped=None, then_xnnpack=False):
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    first = CoreMLPartitioner(skip_ops_for_coreml_delegation=skipped)
    return _lowered(model.exported(), [first] + [XnnpackPartitioner()] * then_xnnpack)


def ethos_u(model, *, target="ethos-u55-128", configure=None, rewrite=None):
    """`configure` changes the quantizer, and `rewrite` the graph that `convert_pt2e` returns."""
    from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner

    spec, inputs = EthosUCompileSpec(target), model.example_inputs()
    converted = quantized_for_ethos_u(model, inputs, spec, configure)
    if rewrite:
        rewrite(converted)
    return _lowered(torch.export.export(converted, inputs), [EthosUPartitioner(spec)])


def demo(model, *, adds_first=False):
    """Return only the program, for a backend that takes `add` and `mm` and is unknown to etdb."""
    from executorch.exir.backend.test import op_partitioner_demo as demos

    chosen = [demos.AddAttributePartitionerDemo()] * adds_first + [demos.AddMulPartitionerDemo()]
    return _lowered(model.exported(), chosen)[1:2]


def _lowered(exported, partitioners, **options):
    edge, log = lower(exported, partitioners, **options)
    return files_of(edge.to_executorch(), log)
