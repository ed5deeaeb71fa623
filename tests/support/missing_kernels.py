"""Exports of models that call operators with no kernel, and of what replaces those calls."""

import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

from tests.support.cache import on_disk

#: By operator: a call of it, in the names that `evaluate` gives.
CALLS = {
    "sort": "torch.sort(x, dim, descending).values, torch.sort(x, dim, descending).indices",
    "kthvalue": "torch.kthvalue(x, k, dim).values",
    "median": "torch.median(x, dim).values",
    "searchsorted": "torch.searchsorted(sequence, x)",
    "cumprod": "torch.cumprod(x, dim)",
    "logcumsumexp": "torch.logcumsumexp(x, dim)",
    "scatter_reduce": "x.scatter_reduce(dim, index, src, 'sum')",
    "adaptive_max_pool2d": "F.adaptive_max_pool2d(x, (height, width))",
    "erfc": "torch.erfc(x)",
    "exp2": "torch.exp2(x)",
    "hypot": "torch.hypot(x, y)",
    "fmax": "torch.fmax(x, y)",
    "fmin": "torch.fmin(x, y)",
    "randint": "torch.randint(low, high, size)",
    "randperm": "torch.randperm(n)",
}
_SETTINGS = {"dim": 2, "descending": True, "k": 2, "height": 2, "width": 3}
_SETTINGS |= {"low": 3, "high": 6, "size": (200,), "n": 9}


def operands():
    """Return x, y, sequence and index."""
    x, y = torch.rand(2, 1, 4, 6, generator=torch.Generator().manual_seed(0)) + 0.1
    return x, y, torch.tensor([0.2, 0.5, 0.9]), torch.arange(24).reshape(1, 4, 6) % 3


def evaluate(code, x, y, sequence, index):
    """Return the tensors that a line of this project's own code computes."""
    tensors = {"x": x, "y": y, "src": y, "sequence": sequence, "index": index}
    result = eval(code, {"torch": torch, "F": F, **_SETTINGS, **tensors})
    return list(result) if isinstance(result, tuple) else [result]


class Lines(nn.Module):
    def __init__(self, lines):
        super().__init__()
        self.lines = lines

    def forward(self, *inputs):
        return [tensor for line in self.lines for tensor in evaluate(line, *inputs)]


class Bins(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("edges", torch.tensor([0.2, 0.5, 0.9]))

    def forward(self, x):
        return torch.bucketize(x, self.edges)


class Histogram(nn.Module):
    def __init__(self):
        super().__init__()
        self.bins = Bins()

    def forward(self, x):
        return self.bins(x.sin())


class Layouts(nn.Module):
    """Changes one input, returns another's sine twice, and returns a constant."""

    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.ones(2))

    def forward(self, image, total):
        sine = image.sin()
        return sine, sine, total.add_(1), self.table


class Doubled(nn.Module):
    def forward(self, x):
        return torch.ops.etdb_needs.double(x).sin()


@on_disk
def histogram(fix="pass"):
    """Export `Histogram`, with the code of a fix run before lowering."""
    scope = {"torch": torch, "exported": torch.export.export(Histogram(), operands()[:1])}
    exec(fix, scope)
    return _files(scope["exported"])


@on_disk
def lines(code):
    return _files(torch.export.export(Lines(code), operands()))


@on_disk
def unplanned():
    """Export `Layouts` for a channels-last image, with no memory planned for inputs and outputs."""
    from executorch.exir.passes import MemoryPlanningPass

    image = torch.ones(1, 3, 2, 2).to(memory_format=torch.channels_last)
    plan = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    exported = torch.export.export(Layouts(), (image, torch.ones(2)))
    return _files(exported, memory_planning_pass=plan)


@on_disk
def custom():
    with torch.library._scoped_library("etdb_needs", "DEF") as library:
        library.define("double(Tensor x) -> Tensor")
        library.define("double.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
        library.impl("double", lambda x: 2 * x, "CompositeExplicitAutograd")
        return _files(torch.export.export(Doubled(), operands()[:1]))


def _files(exported, **config):
    """Return the ETRecord and the program."""
    from executorch import exir

    checks = exir.EdgeCompileConfig(_check_ir_validity=False)
    edge = exir.to_edge_transform_and_lower(exported, compile_config=checks, generate_etrecord=True)
    manager = edge.to_executorch(exir.ExecutorchBackendConfig(**config))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes(), bytes(manager.buffer)
