"""Models that a partitioner refuses in part, each with the change that its fix asks for."""

import io
import logging
import tempfile
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from tests.support.cache import on_disk

#: Words that show that a log has reasons: XNNPACK's, Arm's, Vulkan's and Core ML's.
_REASONS = ("WhyNoPartition", "were rejected", "Due to [", "Skipping op")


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
    def __init__(self):
        super().__init__(
            cube=lambda x: x**3,
            attention=lambda x: functional.scaled_dot_product_attention(x, x, x),
            layer_norm=lambda x: functional.layer_norm(x, (8,)),
        )


class Repeated(Chain):
    """Three blocks, each with an attention."""

    def __init__(self):
        super().__init__()
        block = {"attention": lambda x: functional.scaled_dot_product_attention(x, x, x)}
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
    edge, log = lower(
        constant_prop_pass(exported) if folded else exported,
        [XnnpackPartitioner(**options)] * lowered,
        transform_passes=get_transform_passes() if passes else None,
    )
    return files_of(edge.to_executorch(), log)


@on_disk
def ethos_u55(model, *, integer_io=False):
    from executorch.backends.arm import ethosu
    from executorch.exir import ExecutorchBackendConfig
    from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs

    module, inputs = made(model)
    spec = ethosu.EthosUCompileSpec("ethos-u55-128")
    exported = torch.export.export(quantized_for_ethos_u(module, inputs, spec), inputs)
    edge, log = lower(exported, [ethosu.EthosUPartitioner(spec)])
    passes = [QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])] if integer_io else []
    return files_of(edge.to_executorch(ExecutorchBackendConfig(passes=passes)), log)


@on_disk
def profile(program, model, iterations=7):
    from tests.support import runtime

    return runtime.profile(program, [("forward", made(model)[1])] * iterations)


def quantized_for_ethos_u(module, inputs, spec, configure=None):
    from executorch.backends.arm import quantizer
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    chosen = quantizer.EthosUQuantizer(spec)
    config = quantizer.get_symmetric_quantization_config()
    if configure:
        configure(chosen, config)
    else:
        chosen.set_global(config)
    observed = prepare_pt2e(torch.export.export(module, inputs).module(check_guards=False), chosen)
    observed(*inputs)
    return convert_pt2e(observed)


@contextmanager
def heard():
    """Collect the partitioners' messages. Vulkan's go to the root logger."""
    names = [name for name in logging.root.manager.loggerDict if "partition" in name]
    levels = dict.fromkeys(map(logging.getLogger, names), logging.DEBUG)
    levels[logging.root] = logging.INFO
    before = {logger: logger.level for logger in levels}
    handler = logging.StreamHandler(log := io.StringIO())
    handler.addFilter(lambda record: "partition" in record.name + record.filename)
    logging.root.addHandler(handler)
    try:
        for logger, level in levels.items():
            logger.setLevel(level)
        yield log
    finally:
        logging.root.removeHandler(handler)
        for logger, level in before.items():
            logger.setLevel(level)


def lower(exported, partitioners, **options):
    from executorch.exir import to_edge_transform_and_lower

    with heard() as log:
        edge = to_edge_transform_and_lower(
            exported, partitioner=partitioners, generate_etrecord=True, **options
        )
    return edge, log.getvalue()


def files_of(manager, log):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        has_reasons = any(words in log for words in _REASONS)
        return [path.read_bytes(), bytes(manager.buffer), *[log.encode()] * has_reasons]
