"""A model whose linear layers are fused after its record is taken, as the LLM exporter does."""

import io

import torch
from torch import nn

from tests.support.cache import on_disk


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
        self.output = nn.Linear(8, 4)

    def forward(self, x):
        return self.output(self.query(x).relu() * self.key(x).tanh())


@on_disk
def exported():
    from executorch.backends.xnnpack._passes.convert_to_linear import ConvertToLinearPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    program = torch.export.export(Layers().eval(), (torch.randn(1, 3, 8),))
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge(program, compile_config=config, generate_etrecord=True)
    edge.transform([ConvertToLinearPass()])  # It works in place, as in the exporter.
    lowered, record = edge.to_executorch(), io.BytesIO()
    lowered.get_etrecord().save(record)
    return record.getvalue(), bytes(lowered.buffer)
