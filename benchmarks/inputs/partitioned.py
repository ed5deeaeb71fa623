"""Lower small copies of published architectures with each partitioner, and keep its log.

The partitioners are ExecuTorch's own. The compilers are replaced, since they decide nothing about
placement, and so is Qualcomm's validator, by one that accepts whatever it is shown. Weights are
random. This needs `pip install transformers`:

    python -m benchmarks.inputs.partitioned FOLDER [LOWERING...]
"""

import os
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import torch
import transformers
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.backend.backend_details import PreprocessResult
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import etdb

TEXT, IMAGE = torch.ones(1, 8, dtype=torch.long), torch.randn(1, 3, 32, 32)
LAYER = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2}
BLOCK = LAYER | {"intermediate_size": 32}
WORDS = {"vocab_size": 64, "use_cache": False}
WINDOWS = {"depths": [2], "num_heads": [2], "window_size": 4}
AUDIO = {"conv_dim": [8, 8], "conv_stride": [5, 2], "conv_kernel": [10, 3]}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
#: By transformers' name for the architecture: an input, and the configuration.
MODELS = {
    "bert": (TEXT, BLOCK | WORDS),
    "gpt2": (TEXT, LAYER | WORDS),
    "swin": (IMAGE, WINDOWS | {"image_size": 32, "embed_dim": 8}),
    "wav2vec2": (torch.randn(1, 400), BLOCK | AUDIO),
    "llama": (TEXT, BLOCK | WORDS),
    "deberta-v2": (TEXT, BLOCK | WORDS | RELATIVE),
    "vit": (IMAGE, BLOCK | {"image_size": 32}),
    "convnext": (IMAGE, {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "mpnet": (TEXT, BLOCK | WORDS),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


def quantized(model, x, quantizer):
    prepared = prepare_pt2e(torch.export.export(model, (x,)).module(), quantizer)
    prepared(x)
    return convert_pt2e(prepared)


def lower(model, x, partitioner, compiler, shapes=None):
    with mock.patch(f"executorch.backends.{compiler}.preprocess", lambda *_: PreprocessResult()):
        return to_edge_transform_and_lower(
            torch.export.export(model, (x,), dynamic_shapes=shapes),
            partitioner=[partitioner],
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
            generate_etrecord=True,
        )


def xnnpack(model, x, shapes=None):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return lower(model, x, XnnpackPartitioner(), "xnnpack.XnnpackBackend", shapes)


def xnnpack_dynamic(model, x):
    return xnnpack(model, x, [{1: torch.export.Dim("n", max=16)}]) if x is TEXT else None


def vulkan(model, x):
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return lower(model, x, VulkanPartitioner(), "vulkan.vulkan_preprocess.VulkanBackend")


def coreml(model, x):
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner

    return lower(model, x, CoreMLPartitioner(), "apple.coreml.compiler.CoreMLBackend")


def arm(model, x):
    from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
    from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config

    spec = EthosUCompileSpec("ethos-u55-128")
    quantizer = EthosUQuantizer(spec).set_global(get_symmetric_quantization_config())
    model = quantized(model, x, quantizer)
    return lower(model, x, EthosUPartitioner(spec), "arm.ethosu.EthosUBackend")


def qnn(model, x, **options):
    os.environ.setdefault("QNN_SDK_ROOT", "")  # Or the import tries to download the SDK.
    from executorch.backends.qualcomm.utils import qnn_manager_lifecycle, utils

    manager = mock.Mock(**{"IsNodeSupportedByBackend.return_value": True})
    manager.InitBackend().value = 0

    def compile_nothing(programs, _specs):
        return {name: [PreprocessResult() for _ in own] for name, own in programs.items()}

    spec = utils.generate_qnn_executorch_compiler_spec(
        utils.QcomChipset.SM8650, utils.generate_htp_compiler_spec(use_fp16=True)
    )
    compiler = "executorch.backends.qualcomm.qnn_preprocess.QnnBackend.preprocess_multimethod"
    with ExitStack() as stack:
        stack.enter_context(mock.patch(compiler, compile_nothing))
        stack.enter_context(
            mock.patch.object(qnn_manager_lifecycle.PyQnnManager, "QnnManager", lambda _: manager)
        )
        return utils.to_edge_transform_and_lower_to_qnn(
            model, (x,), spec, generate_etrecord=True, **options
        )


LOWERINGS = (xnnpack, xnnpack_dynamic, vulkan, coreml, qnn, arm)


def save(folder, lowering, *arguments, **options):
    with etdb.collect_reasons() as reasons:
        edge = lowering(*arguments, **options)
    if edge is not None:
        program = edge.to_executorch()
        folder.mkdir(parents=True)
        program.get_etrecord().save(str(folder / "model.etrecord"))
        (folder / "model.pte").write_bytes(program.buffer)
        reasons.save(folder / "partitioner.log")


def main(root, *names):
    warnings.simplefilter("ignore")
    lowerings = [each for each in LOWERINGS if each.__name__ in names] or LOWERINGS
    for name, (x, settings) in MODELS.items():
        config = transformers.AutoConfig.for_model(name, **settings)
        for lowering in lowerings:
            folder = Path(root, name, lowering.__name__)
            try:
                if not folder.exists():
                    model = FirstOutput(transformers.AutoModel.from_config(config)).eval()
                    save(folder, lowering, model, x)
            except Exception as error:  # Not every backend can lower every architecture.
                print(f"{folder}: {type(error).__name__}: {str(error)[:100]!r}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
