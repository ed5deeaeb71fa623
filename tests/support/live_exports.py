"""Export and lower models in this process, for tests that need ExecuTorch's live objects.

A test that needs only the files should use `exports.build`, which is cached on disk.
"""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.devtools.backend_debug import get_delegation_info
from executorch.exir import ExecutorchProgramManager, to_edge_transform_and_lower
from executorch.exir.backend.test.op_partitioner_demo import AddMulPartitionerDemo
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from tests.support.models import instantiate

PARTITIONERS = {
    "portable": [],
    "xnnpack": [XnnpackPartitioner],
    "int8": [XnnpackPartitioner],
    "addmul": [AddMulPartitionerDemo],
}


@dataclass(frozen=True)
class LiveBuild:
    """One export. Its dictionaries are keyed by method name. Treat it as read-only."""

    modules: dict
    inputs: dict
    #: What `get_delegation_info` said of the lowered graph.
    delegation: dict
    manager: ExecutorchProgramManager
    record: bytes
    program: bytes


@cache
def live_build(forward=None, lowering="xnnpack", seed=0, **others):
    """Takes the arguments of `exports.build`, and exports once in each process."""
    modules, inputs = instantiate({"forward": forward, **others} if forward else others, seed)
    exported = {
        name: _export(module, inputs[name], quantize=lowering == "int8")
        for name, module in modules.items()
    }
    partitioners = [partitioner() for partitioner in PARTITIONERS[lowering]]
    edge = to_edge_transform_and_lower(exported, partitioner=partitioners, generate_etrecord=True)
    # Counted now, because to_executorch changes the graphs in place.
    delegation = {
        name: get_delegation_info(edge.exported_program(name).graph_module) for name in modules
    }
    manager = edge.to_executorch()
    return LiveBuild(modules, inputs, delegation, manager, _record(manager), bytes(manager.buffer))


def _export(module, inputs, quantize):
    shapes = getattr(module, "dynamic_shapes", None)
    exported = torch.export.export(module, inputs, dynamic_shapes=shapes)
    if not quantize:
        return exported
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    observed = prepare_pt2e(exported.module(), quantizer)
    observed(*inputs)
    return torch.export.export(convert_pt2e(observed), inputs, dynamic_shapes=shapes)


def _record(manager):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes()
