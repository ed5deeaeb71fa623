"""Real exports that store a weight twice, and the same models with each fix applied."""

import json
import tempfile
from pathlib import Path

import torch
from torch import nn

from tests.support import llm
from tests.support.cache import on_disk

TOKENS, WIDTH = 1024, 32
TABLE_BYTES = TOKENS * WIDTH * 4


class TiedHead(nn.Module):
    def __init__(self, is_tied=True):
        super().__init__()
        self.embed, self.mix = nn.Embedding(TOKENS, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, TOKENS, bias=False)
        self.head.weight = (
            self.embed.weight if is_tied else nn.Parameter(torch.randn(TOKENS, WIDTH))
        )
        self.inputs = (torch.tensor([[1, 2]]),)

    def forward(self, tokens):
        return self.head(self.mix(self.embed(tokens)).relu())


class Filter(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(32, 32, 3)
        self.inputs = (torch.ones(1, 32, 4, 4),)

    def forward(self, x):
        return self.conv(x)


def load(db, files, model="m", without=()):
    """Load an export's files, by way of a folder so that they keep their names."""
    with tempfile.TemporaryDirectory() as folder:
        for name in files.keys() - set(without):
            Path(folder, name).write_bytes(files[name])
        db.load(folder, model=model)


def size_of(files):
    return sum(len(content) for name, content in files.items() if name.endswith((".pte", ".ptd")))


@on_disk
def tied_head(xnnpack=True, is_tied=True, bits=None, kernels_in=None, delegate_in=None, **options):
    """Return the files of `TiedHead` by name.

    `bits` are the embedding's and the head's. `kernels_in` and `delegate_in` name the .ptd that
    gets the weights of each. `options` are the partitioner's.
    """
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes.external_constants_pass import (
        delegate_external_constants_pass_unlifted,
    )

    torch.manual_seed(0)
    model = TiedHead(is_tied).eval()
    if bits:
        _quantize(model, *bits)
    exported = torch.export.export(model, model.inputs)
    if delegate_in:
        module = exported.module()
        delegate_external_constants_pass_unlifted(module, lambda _: delegate_in)
        exported = torch.export.export(module, model.inputs)
    partitioners = [XnnpackPartitioner(**options)] * xnnpack
    edge = to_edge_transform_and_lower(exported, partitioner=partitioners, generate_etrecord=True)
    config = ExecutorchBackendConfig(
        external_constants=bool(kernels_in) and (lambda _: kernels_in),
        do_quant_fusion_and_const_prop=bool(bits),
    )
    return _files(edge.to_executorch(config))


def _quantize(model, embedding_bits, head_bits):
    from torchao import quantization as q
    from torchao.utils import unwrap_tensor_subclass

    def settings(bits):
        return getattr(torch, f"int{bits}"), q.PerAxis(0) if bits == 8 else q.PerGroup(32)

    dtype, groups = settings(embedding_bits)
    config = q.IntxWeightOnlyConfig(weight_dtype=dtype, granularity=groups)
    q.quantize_(model, config, lambda module, name: name == "embed")
    dtype, groups = settings(head_bits)
    config = q.Int8DynamicActivationIntxWeightConfig(weight_dtype=dtype, weight_granularity=groups)
    q.quantize_(model, config, lambda module, name: name == "head")
    unwrap_tensor_subclass(model)


@on_disk
def two_methods(first, second):
    """Export one `Filter` as two methods, each for "portable", "xnnpack" or a Core ML strategy."""
    from executorch.exir import to_edge_transform_and_lower

    torch.manual_seed(0)
    model, lowerings = Filter().eval(), {"first": first, "second": second}
    exported = {name: torch.export.export(model, model.inputs) for name in lowerings}
    partitioners = {name: _partitioners(lowering) for name, lowering in lowerings.items()}
    edge = to_edge_transform_and_lower(exported, partitioner=partitioners, generate_etrecord=True)
    return _files(edge.to_executorch())


def _partitioners(lowering):
    if lowering in ("portable", "xnnpack"):
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()] * (lowering == "xnnpack")
    import coremltools
    from executorch.backends.apple.coreml.compiler import coreml_preprocess as coreml
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner

    backend, strategy = coreml.CoreMLBackend, coreml.MULTIMETHOD_WEIGHT_SHARING_STRATEGY[lowering]
    specs = backend.generate_compile_specs(minimum_deployment_target=coremltools.target.iOS18)
    specs.append(backend.generate_multimethod_weight_sharing_strategy_compile_spec(strategy))
    return [CoreMLPartitioner(compile_specs=specs)]


def _files(manager):
    with tempfile.TemporaryDirectory() as folder:
        manager.save(f"{folder}/model.pte")
        manager.write_tensor_data_to_file(folder)
        manager.get_etrecord().save(f"{folder}/model.etrecord")
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@on_disk
def tied_llama(*flags, weights_file=None):
    """Export a tiny Llama whose embedding is its output matrix, with the stock exporter."""
    return llm.in_child(_run_exporter, flags, weights_file)


def _run_exporter(flags, weights_file):
    from executorch.examples.models.llama import export_llama_lib as exporter
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs
    from executorch.extension.llm.export.config.llm_config import LlmConfig

    sizes = {"dim": 64, "hidden_dim": 64, "n_heads": 2, "n_layers": 1, "vocab_size": TOKENS}
    torch.manual_seed(0)
    weights = dict(construct_transformer(ModelArgs(**sizes)).named_parameters())
    weights["output.weight"] = weights["tok_embeddings.weight"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.save({key: w.detach().clone() for key, w in weights.items()}, folder / "weights.pth")
        (folder / "params.json").write_text(json.dumps(sizes))
        arguments = [
            *("-c", folder / "weights.pth", "-p", folder / "params.json", "-d", "fp32", "-kv"),
            *("--use_sdpa_with_kv_cache", "-o", folder, "--output_name", folder / "model.pte"),
        ]
        parsed = exporter.build_args_parser().parse_args(map(str, [*arguments, *flags]))
        config = LlmConfig.from_args(parsed)
        config.export.foundation_weights_file = weights_file
        exporter.export_llama(config)
        return {path.name: path.read_bytes() for path in folder.glob("*.pt[ed]")}
