"""Load the shared quantized exports, and export small models with unusual inputs and outputs."""

import io

import torch
from torch import nn

from tests.support.cache import on_disk
from tests.support.quantized import quantized


def load_build(db, scheme="int8", **faults):
    """Store the builds as `quantized` and `float`, and return the fixture."""
    build = quantized(scheme, **faults)
    db.load(build.record, model="quantized")
    db.load(build.float_record, model="float")
    return build


def relative_error(actual, exact):
    actual, exact = (torch.cat([each.flatten() for each in side]) for side in (actual, exact))
    return float((actual - exact).norm() / exact.norm())


class Chain(nn.Module):
    """Four layers of one shape. An outlier in the output of `b` adds nothing to the result."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.d = (nn.Linear(16, 16, bias=name == "b") for name in "abcd")
        with torch.no_grad():
            self.b.bias[3], self.c.weight[:, 3] = 60, 0

    def forward(self, x):
        return self.end(self.d(self.middle(self.c(self.b(self.a(x))))))

    def middle(self, x):
        return x

    def end(self, x):
        return x

    @staticmethod
    def example():
        return (torch.randn(4, 16),)


class Classifies(Chain):
    def end(self, x):
        return x.argmax(-1)


class OneNumber(Chain):
    def end(self, x):
        return x[0, :1]


class Staircase(Chain):
    """Its gradient is zero before the last layer."""

    def middle(self, x):
        return (x * 1000).round() / 1000


class Dropping(Chain):
    def middle(self, x):
        return x * torch.rand_like(x)


class ManyOutputs(Chain):
    def end(self, x):
        return x, x.softmax(-1), 1000 * x.tanh(), x.argmax(-1)


class Masked(Chain):
    def end(self, x):
        return x.masked_fill(torch.arange(16) >= 12, torch.finfo(torch.float32).min)


class Peaked(Chain):
    """The outlier in the output of `b` follows the input, so a large one takes it out of range."""

    def __init__(self):
        super().__init__()
        with torch.no_grad():
            self.b.bias[3] = 0
            self.b.weight[3] *= 100


class PartlyNaN(Chain):
    """The first of its four rows is NaN in its second output."""

    def end(self, x):
        return x, x.masked_fill(torch.arange(4)[:, None] == 0, torch.nan)


class Positioned(Chain):
    """Adds a tensor that depends only on weights, which quantizing folds into a constant."""

    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(torch.randn(9, 16))

    def middle(self, x):
        return x + self.positions[2:6].sin()


class Counting(Chain):
    """Takes a number of rows that varies and a second tensor, and updates a buffer."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.ones(()))

    def forward(self, x, gain):
        self.calls.add_(1)
        return super().forward(x).tanh() * gain * self.calls

    @staticmethod
    def example():
        return torch.randn(4, 16), torch.rand(1)


def make(model, seed=0):
    torch.manual_seed(seed)
    return model().eval()


def cases(model, count=8):
    torch.manual_seed(1)
    return [model.example() for _ in range(count)]


@on_disk
def exported(model, scheme=None, seed=0):
    """Return a .pt2 file's bytes, and what the module that it was exported from gives."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    from tests.support.quantizing import pt2e_quantizer

    module, inputs = make(model, seed), cases(model)
    shapes = ({0: torch.export.Dim("rows", max=9)}, None) if model is Counting else None
    with torch.no_grad():
        if scheme:
            module = torch.export.export(module, inputs[0], dynamic_shapes=shapes).module()
            module = prepare_pt2e(module, pt2e_quantizer(scheme))
            for each in inputs:
                module(*each)
            module = convert_pt2e(module)
        program = torch.export.export(module, inputs[0], dynamic_shapes=shapes)
        torch.export.save(program.run_decompositions({}), file := io.BytesIO())
        return file.getvalue(), [module(*each) for each in inputs]


def load_chain(db, model=Chain):
    """Store a model as `quantized`, and return its outputs and the float model's."""
    content, outputs = exported(model, "int8")
    db.load(content, model="quantized")
    with torch.no_grad():
        return outputs, [make(model)(*each) for each in cases(model)]
