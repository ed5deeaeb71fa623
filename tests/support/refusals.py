"""Models that a partitioner refuses in part, each with the change that its fix asks for."""

import io
import logging
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from tests.support.cache import on_disk


def last_mean(x):
    return x.view(1, -1, 1, x.shape[-1]).mean((2, 3), keepdim=True).view(*x.shape[:-1], 1)


def normalised(x, mean):
    centred = x - mean(x)
    return centred * torch.rsqrt(mean(centred * centred) + 1e-5)


def group_norm(x):
    groups = x.view(1, 2, 1, -1)
    return normalised(groups, lambda y: y.mean((2, 3), keepdim=True)).view(x.shape)


#: By the name of its layer: what XNNPACK refuses, and the same function as the fix writes it.
REWRITES = {
    "attention": (
        lambda x: functional.scaled_dot_product_attention(x, x, x),
        lambda x: torch.softmax(x @ x.transpose(-2, -1) * 8**-0.5, -1) @ x,
    ),
    "layer_norm": (lambda x: functional.layer_norm(x, (8,)), lambda x: normalised(x, last_mean)),
    "group_norm": (lambda x: functional.group_norm(x, 2), group_norm),
    "mean": (lambda x: x * x.mean(-1, keepdim=True), lambda x: x * last_mean(x)),
    "softmax": (
        lambda x: x.softmax(1),
        lambda x: x.transpose(1, -1).softmax(-1).transpose(1, -1),
    ),
    "cube": (lambda x: x**3, lambda x: x * x * x),
    "alpha": (lambda x: torch.add(x, x, alpha=2), lambda x: x + x * 2.0),
    "select": (lambda x: x * x[:, 1], lambda x: x * x[:, 1:2].view(1, 4, 8)),
    "squeeze": (lambda x: x * x.squeeze(0), lambda x: x * x.view(2, 4, 8)),
    "expand": (lambda x: x * x[:, :1].expand(1, 2, 4, 8), lambda x: x * x[:, :1]),
}


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Chain(nn.Sequential):
    """Calls, each in a layer of its name and between two that any backend takes."""

    def __init__(self, **functions):
        super().__init__(nn.Sigmoid())
        for name, function in functions.items():
            self.add_module(name, Call(function))
            self.add_module(f"after_{name}", nn.Sigmoid())

    def example_inputs(self):
        return (torch.randn(1, 2, 4, 8),)


class Refused(Chain):
    def __init__(self, choice=0):
        super().__init__(**{name: pair[choice] for name, pair in REWRITES.items()})


class Rewritten(Refused):
    def __init__(self):
        super().__init__(1)


class Repeated(Chain):
    """Three blocks, each with an attention."""

    def __init__(self):
        super().__init__()
        block = {"attention": REWRITES["attention"][0]}
        self.blocks = nn.Sequential(*(Chain(**block) for _ in range(3)))


class Helped(nn.Module):
    """Copies and casts beside fallbacks, of which only some are there for them."""

    def __init__(self):
        super().__init__()
        self.index = Call(lambda x: x.argmax(-1).unsqueeze(-1).float())
        self.wide = Call(lambda x: x.double())
        self.first, self.second = Call(lambda x: x.cumsum(-1)), Call(torch.erf)
        self.narrow = Call(lambda x: x.float())
        self.spread = Call(lambda x: x[:, :1].expand(1, 2, 4, 8))
        self.last = Call(torch.tan)

    def forward(self, x):
        x = torch.sigmoid(x)
        x = torch.sigmoid(x * self.index(x))
        wide = self.wide(x)
        x = torch.sigmoid(self.narrow(self.first(wide))) * torch.sigmoid(self.second(wide).float())
        return torch.sigmoid(self.last(self.spread(x)))

    def example_inputs(self):
        return (torch.randn(1, 2, 4, 8),)


class Heads(Chain):
    """A view of a dynamic size, which is read from the input."""

    dynamic_shapes = ({1: torch.export.Dim("tokens", min=2, max=16)},)

    def __init__(self, function=lambda x: x.view(1, x.shape[1], 32)):
        super().__init__(heads=function)


class InferredHeads(Heads):
    def __init__(self):
        super().__init__(lambda x: x.view(1, -1, 32))


class Convolutions(nn.Sequential):
    def __init__(self, *middle):
        super().__init__(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1), *middle)
        self.extend([nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)])

    def example_inputs(self):
        return (torch.randn(1, 4, 8, 8),)


class Normed(Convolutions):
    def __init__(self):
        super().__init__(nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 1)))


class WidePool(Convolutions):
    def __init__(self):
        super().__init__(nn.MaxPool2d(5, 4, padding=2))


class TwoPools(Convolutions):
    def __init__(self):
        super().__init__(nn.MaxPool2d(5, 2, padding=2), nn.MaxPool2d(1, 2))


def made(model):
    torch.manual_seed(0)
    module = model().eval()
    return module, module.example_inputs()


@on_disk
def xnnpack(model, *, dtype="float32", passes=False, folded=False, lowered=True, **options):
    """Return the ETRecord, the program and the log. `options` are the partitioner's."""
    from executorch.backends.xnnpack.partition.config.xnnpack_config import ConfigPrecisionType
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.utils.configs import get_transform_passes
    from executorch.exir.passes.constant_prop_pass import constant_prop_pass

    module, inputs = made(model)
    dtype = getattr(torch, dtype)
    inputs = tuple(each.to(dtype) for each in inputs)
    shapes = getattr(module, "dynamic_shapes", None)
    exported = torch.export.export(module.to(dtype), inputs, dynamic_shapes=shapes)
    if "config_precisions" in options:
        options["config_precisions"] = ConfigPrecisionType[options["config_precisions"]]
    edge, log = _lower(
        constant_prop_pass(exported) if folded else exported,
        [XnnpackPartitioner(**options)] * lowered,
        transform_passes=get_transform_passes() if passes else None,
    )
    return _files(edge.to_executorch(), log)


@on_disk
def ethos_u55(model, *, integer_io=False):
    from executorch.backends.arm import ethosu, quantizer
    from executorch.exir import ExecutorchBackendConfig
    from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    module, inputs = made(model)
    spec = ethosu.EthosUCompileSpec("ethos-u55-128")
    chosen = quantizer.EthosUQuantizer(spec)
    chosen.set_global(quantizer.get_symmetric_quantization_config())
    observed = prepare_pt2e(torch.export.export(module, inputs).module(), chosen)
    observed(*inputs)
    exported = torch.export.export(convert_pt2e(observed), inputs)
    edge, log = _lower(exported, [ethosu.EthosUPartitioner(spec)])
    passes = [QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])] if integer_io else []
    return _files(edge.to_executorch(ExecutorchBackendConfig(passes=passes)), log)


@on_disk
def profile(program, model, iterations=7):
    from tests.support import runtime

    return runtime.profile(program, [("forward", made(model)[1])] * iterations)


def _lower(exported, partitioners, **options):
    from executorch.exir import to_edge_transform_and_lower

    names = [name for name in logging.root.manager.loggerDict if "partition" in name]
    loggers = {logging.getLogger(name): logging.getLogger(name).level for name in names}
    handler = logging.StreamHandler(log := io.StringIO())
    logging.getLogger("executorch.backends").addHandler(handler)
    try:
        for logger in loggers:
            logger.setLevel(logging.DEBUG)
        edge = to_edge_transform_and_lower(
            exported, partitioner=partitioners, generate_etrecord=True, **options
        )
    finally:
        logging.getLogger("executorch.backends").removeHandler(handler)
        for logger, level in loggers.items():
            logger.setLevel(level)
    return edge, log.getvalue()


def _files(manager, log):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        has_reasons = "WhyNoPartition" in log or "were rejected" in log
        return [path.read_bytes(), bytes(manager.buffer), *[log.encode()] * has_reasons]
