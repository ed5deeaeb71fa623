"""A toy decoder on Core ML, whose methods each take a fixed number of tokens."""

import tempfile
from pathlib import Path

import torch

from tests.support.cache import on_disk
from tests.support.kv_caches import CHANNELS, HEADS, Decoder


class OnEmbeddings(Decoder):
    def forward(self, x, positions):
        return super().forward(x.view(1, -1, HEADS, CHANNELS).transpose(1, 2), positions)


@on_disk
def for_core_ml(**token_counts):
    """Return the record and the program. The methods share their cache, outside the delegate."""
    from executorch import exir
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner

    model = OnEmbeddings()
    methods = {
        name: torch.export.export(model, (torch.ones(1, n, HEADS * CHANNELS), torch.arange(n)))
        for name, n in token_counts.items()
    }
    partitioner = CoreMLPartitioner(
        take_over_mutable_buffer=False, skip_ops_for_coreml_delegation=["aten.index_put.default"]
    )
    edge = exir.to_edge_transform_and_lower(
        methods, partitioner=[partitioner], generate_etrecord=True
    )
    planning = exir.passes.MemoryPlanningPass(share_mutable_buffers=True)
    manager = edge.to_executorch(exir.ExecutorchBackendConfig(memory_planning_pass=planning))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes(), bytes(manager.buffer)
