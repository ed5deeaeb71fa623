"""Models in half precision, and an export whose weights are in two files."""

from collections import OrderedDict

import torch
from torch import nn

from tests.support.cache import on_disk


def half_net(dtype):
    class HalfNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(4, 6, dtype=getattr(torch, dtype))
            self.second = nn.Linear(6, 3, dtype=getattr(torch, dtype))

        def forward(self, x):
            return self.second(self.first(x).cumsum(1).cos())

        def example_inputs(self):
            return (torch.randn(2, 4).to(getattr(torch, dtype)),)

    return HalfNet


@on_disk
def split_weights(is_delegated):
    """Return the program, a .ptd for each of its two layers, an input and the model's output."""
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir.passes import external_constants_pass as external

    torch.manual_seed(0)
    model, x = (
        nn.Sequential(OrderedDict(first=nn.Linear(4, 6), second=nn.Linear(6, 3))).eval(),
        torch.randn(2, 4),
    )
    module = torch.export.export(model, (x,)).module()

    def file_of(node):
        return "first" if "first" in node.name else "second"

    if is_delegated:
        external.delegate_external_constants_pass_unlifted(module, file_of)
    final = exir.to_edge_transform_and_lower(
        torch.export.export(module, (x,)), partitioner=[XnnpackPartitioner()] * is_delegated
    ).to_executorch(exir.ExecutorchBackendConfig(external_constants=not is_delegated and file_of))
    files = [bytes(data) for data in final._tensor_data.values()]
    return bytes(final.buffer), files, x, model(x).detach()
