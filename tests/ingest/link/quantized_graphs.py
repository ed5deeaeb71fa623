"""Quantized graphs that the usual schemes do not give, exported once and cached."""

import io

import torch
from torch import nn

from tests.support.cache import on_disk

INT8 = (-128, 127, torch.int8)


def ops():
    import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401

    return torch.ops.quantized_decomposed


def rounded(x, scale, zero_point=0, bounds=INT8):
    integers = ops().quantize_per_tensor(x, scale, zero_point, *bounds)
    return ops().dequantize_per_tensor(integers, scale, zero_point, *bounds)


class Grouped(nn.Module):
    """8da4w as it was written before torchao had its own operators."""

    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.randint(-8, 8, (8, 8), dtype=torch.int8))
        self.register_buffer("scales", torch.linspace(0.25, 4, 16).view(8, 2))
        self.register_buffer("zeros", torch.arange(16.0).view(8, 2) % 2)

    def forward(self, x):
        chosen = ops().choose_qparams_per_token_asymmetric(x, torch.int8)
        x = ops().quantize_per_token(x, *chosen, *INT8)
        x = ops().dequantize_per_token(x, *chosen, *INT8, torch.float32)
        weight = ops().dequantize_per_channel_group(
            self.weight, self.scales, self.zeros, -8, 7, torch.int8, 4, torch.float32
        )
        return nn.functional.linear(x, weight)


class TwoBitEmbedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.zeros(5, 2, dtype=torch.uint8))
        self.register_buffer("scales", torch.full((5, 2), 0.5))

    def forward(self, tokens):
        return ops().embedding_2bit.dtype(
            self.weight, self.scales, None, -2, 1, tokens, dtype=torch.float32
        )


class Choice(nn.Module):
    """Quantizes its weight inside each branch."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(8, 8))

    def forward(self, x):
        return torch.cond(
            x.sum() > 0,
            lambda x: x @ rounded(self.gain, 0.125),
            lambda x: rounded(x.sin(), 0.0625),
            (x,),
        )


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.grouped, self.choice = TwoBitEmbedding(), Grouped(), Choice()
        self.act, self.left, self.right = nn.ReLU(), nn.Tanh(), nn.Sigmoid()

    def forward(self, tokens):
        x = self.act(self.grouped(self.table(tokens)))
        x = rounded(rounded(x, 0.5, 3), 0.25, 7, (0, 65535, torch.int32))  # Requantized.
        return self.choice(self.left(x) + self.right(x))


class Functional(nn.Module):
    """Has weights of one shape, under names of its own, and uses them out of order."""

    def __init__(self):
        super().__init__()
        self.last, self.first = (nn.Parameter(torch.randn(8, 8)) for _ in range(2))

    def forward(self, x):
        return nn.functional.linear(nn.functional.linear(x, self.first), self.last)


class Cached(nn.Module):
    def __init__(self, is_custom):
        from executorch.examples.models.llama.source_transformation import custom_kv_cache as kv
        from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

        super().__init__()
        self.project = nn.Linear(4, 4)
        kind = kv.QuantizedCacheType.AffineAsymmetric
        self.cache = kv.QuantizedKVCache(1, 6, 2, 4, kind, is_custom)

    def forward(self, position, x):
        keys, values = self.cache.update(position, self.project(x), x)
        return keys @ values.transpose(2, 3)


def _saved(exported):
    torch.export.save(exported, file := io.BytesIO())
    return file.getvalue()


@on_disk
def odd():
    ops()
    return _saved(torch.export.export(Odd(), (torch.tensor([1, 2, 3]),)))


@on_disk
def cached(is_custom, is_functional):
    ops()
    exported = torch.export.export(Cached(is_custom), (torch.tensor([0]), torch.randn(1, 2, 1, 4)))
    return _saved(exported.run_decompositions({}) if is_functional else exported)


def _converted(is_folded=True):
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    from tests.support.quantizing import pt2e_quantizer

    torch.manual_seed(0)
    model, inputs = nn.Sequential(Functional(), nn.Linear(8, 4)), (torch.randn(2, 8),)
    observed = prepare_pt2e(torch.export.export(model, inputs).module(), pt2e_quantizer("int8"))
    observed(*inputs)
    return torch.export.export(convert_pt2e(observed, fold_quantize=is_folded), inputs)


@on_disk
def functional(is_folded):
    return _saved(_converted(is_folded))


@on_disk
def on_cpu_with_external_weights():
    """Return the record, the program and its .ptd."""
    import tempfile
    from pathlib import Path

    import executorch.kernels.quantized  # noqa: F401
    from executorch import exir

    edge = exir.to_edge_transform_and_lower(_converted(), generate_etrecord=True)
    final = edge.to_executorch(exir.ExecutorchBackendConfig(external_constants=True))
    with tempfile.TemporaryDirectory() as folder:
        final.get_etrecord().save(record := str(Path(folder, "model.etrecord")))
        [data] = final._tensor_data.values()
        return Path(record).read_bytes(), bytes(final.buffer), bytes(data)
