"""The kernels that run in PyTorch around TOSA delegates, against the real runtime."""

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime

from etdb.runner.child.tosa_interpreter import interpreter


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([5.0, 7.0]))
        self.register_buffer("scale", torch.tensor([2.0, 3.0]))

    def forward(self, x):
        return self.total.add_(x) * self.scale


def test_a_mutable_buffer_starts_from_its_initial_value():
    x = torch.ones(2)
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])])
    program = to_edge(torch.export.export(Accumulator(), (x,))).to_executorch(config).buffer
    loaded = Runtime.get().load_program(program)
    for execute in (loaded.load_method("forward").execute, interpreter(program, "forward")):
        assert [execute([x])[0].tolist() for _ in range(2)] == [[12, 24], [14, 27]]
