"""Models for `etdb run`: in half precision, with two data files, that abort, or that are large."""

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


class QuantizedTable(nn.Module):
    """Its kernel aborts the process at an index that is past the table."""

    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.ones(4, 2, dtype=torch.int8))
        self.register_buffer("scales", torch.ones(4))

    def forward(self, ids):
        embed = torch.ops.quantized_decomposed.embedding_byte
        return embed(self.weight, self.scales, None, -128, 127, ids)


class TwoTables(nn.Module):
    def __init__(self):
        super().__init__()
        self.word, self.place = QuantizedTable(), QuantizedTable()

    def forward(self, words, places):
        return self.word(words).cos() + self.place(places)

    def example_inputs(self):
        return torch.tensor([0, 1]), torch.tensor([2, 3])


WIDE = 2048
WIDE_BYTES = 4 * WIDE * WIDE


class Wide(nn.Module):
    """Its inputs and weights are tiny, and its output has `WIDE_BYTES`."""

    def forward(self, column, row):
        return column * row

    def example_inputs(self):
        return torch.ones(WIDE, 1), torch.ones(1, WIDE)


class WideInside(Wide):
    """Only a tensor between its two operators is large."""

    def __init__(self):
        super().__init__()
        self.narrow = nn.Linear(WIDE, 1)

    def forward(self, column, row):
        return self.narrow(column * row)


class LargeTable(nn.Module):
    """It reads one row of its weights."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(WIDE, WIDE)

    def forward(self, ids):
        return self.table(ids)

    def example_inputs(self):
        return (torch.tensor([0]),)


@on_disk
def doubling(is_planned):
    """Return a program whose input and output each have `WIDE_BYTES`."""
    from executorch import exir
    from executorch.exir.passes import MemoryPlanningPass

    class Doubling(nn.Module):
        def forward(self, x):
            return x + x

    planning = MemoryPlanningPass(alloc_graph_input=is_planned, alloc_graph_output=is_planned)
    edge = exir.to_edge(torch.export.export(Doubling(), (torch.ones(WIDE, WIDE),)))
    config = exir.ExecutorchBackendConfig(memory_planning_pass=planning)
    return bytes(edge.to_executorch(config).buffer)


@on_disk
def with_huge_arena():
    """Return a program that plans more memory than a process can address."""
    from executorch import exir
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    final = exir.to_edge(torch.export.export(nn.ReLU(), (torch.ones(2),))).to_executorch()
    file = deserialize_pte_binary(final.buffer)
    file.program.execution_plan[0].non_const_buffer_sizes[1] = 1 << 59
    return bytes(serialize_pte_binary(file))
