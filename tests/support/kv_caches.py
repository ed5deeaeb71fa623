"""Exports that keep state in different ways, cached on disk. Each is a record and a program."""

import tempfile
from pathlib import Path

import torch
from torch import nn

from tests.support import llm
from tests.support.cache import on_disk

HEADS, CONTEXT, CHANNELS = 2, 24, 8
#: The bytes of `Decoder`'s keys and values.
CACHE_BYTES = 2 * HEADS * CONTEXT * CHANNELS * 4
CONSTANTS = {"get_ids": [3, 5], "get_name": "it's", "get_rate": 0.5, "is_chat": False}


class Decoder(nn.Module):
    """Attention over buffers whose names say nothing, beside a recurrent state of equal rank."""

    def __init__(self):
        super().__init__()
        for name in ("first", "second"):
            self.register_buffer(name, torch.zeros(1, HEADS, CONTEXT, CHANNELS))
        self.register_buffer("average", torch.zeros(1, HEADS, 1, CHANNELS))

    def forward(self, x, positions):
        self.first[:, :, positions] = x.sin()
        self.second[:, :, positions] = x.cos()
        self.average.copy_(self.average / 2 + x.mean(2, keepdim=True))
        return (x @ self.first.transpose(2, 3)).softmax(-1) @ self.second + self.average


class Recurrent(nn.Module):
    """A stacked LSTM's two states, and two histories that are written by position."""

    def __init__(self):
        super().__init__()
        for name in ("hidden", "cell", "inputs", "outputs"):
            self.register_buffer(name, torch.zeros(1, HEADS, CONTEXT, CHANNELS))

    def forward(self, x, positions):
        self.inputs[:, :, positions] = x
        self.cell.copy_(self.cell.sigmoid() + self.inputs)
        self.hidden.copy_(self.cell.tanh() * self.hidden)
        self.outputs[:, :, positions] = self.hidden[:, :, : len(positions)]
        return self.outputs.mean(2).softmax(-1)


@on_disk
def stateful(model=Decoder, methods=("forward",), in_place=False, **planning):
    """Export a model as each of `methods`, which take 1, 2, ... tokens."""
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes import MemoryPlanningPass

    module = model()
    programs = {
        name: torch.export.export(module, (torch.ones(1, HEADS, n, CHANNELS), torch.arange(n)))
        for n, name in enumerate(methods, 1)
    }
    edge = to_edge_transform_and_lower(programs, constant_methods=CONSTANTS, generate_etrecord=True)
    config = ExecutorchBackendConfig(
        memory_planning_pass=MemoryPlanningPass(**planning),
        run_reinplace_pass=in_place,
        emit_mutable_buffer_names=not planning.get("alloc_mutable_buffers", True),
    )
    manager = edge.to_executorch(config)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes(), bytes(manager.buffer)


@on_disk
def stock(*flags):
    """Export the tiny Llama with the custom attention, and more of the exporter's flags."""
    return llm.in_child(llm._run_exporter, [*llm.VARIANTS["custom_attention"], *flags], 0)
