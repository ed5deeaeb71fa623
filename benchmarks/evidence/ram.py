"""Compare the RAM that `etdb memory --by part` estimates with the peak that `etdb run` measures.

    python -m benchmarks.evidence.ram FOLDER [MODEL...]

It exports each model to FOLDER/MODEL/model.pte, unless that exists. Any other program at such a
path is measured too. Exporting downloads weights from Hugging Face, and needs
`pip install transformers scikit-image`. Measuring needs Linux.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

import etdb
from benchmarks.inputs import pretrained

PER_CHANNEL = {"is_per_channel": True}


def export(folder, make, inputs, quantization=None, shapes=None, portable=False, **partitioner):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from executorch.exir import to_edge_transform_and_lower

    from benchmarks.inputs.partitioned import quantized

    model, (x,) = make(), inputs()
    if quantization:
        config = xnnpack.get_symmetric_quantization_config(**quantization)
        model = quantized(model, x, xnnpack.XNNPACKQuantizer().set_global(config))
    edge = to_edge_transform_and_lower(
        torch.export.export(model, (x,), dynamic_shapes=shapes),
        partitioner=[] if portable else [XnnpackPartitioner(**partitioner)],
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.pte").write_bytes(edge.to_executorch().buffer)


def whisper_encoder():
    from transformers import WhisperModel

    return pretrained.Encoder(WhisperModel.from_pretrained("openai/whisper-tiny").encoder).eval()


def mobilenet_v2():
    """Its weights are random, which changes nothing about its memory."""
    from transformers import MobileNetV2Config, MobileNetV2Model

    return pretrained.Encoder(MobileNetV2Model(MobileNetV2Config())).eval()


def image():
    return pretrained.images(1, 0)[0]


def smollm2(folder, layers=None):
    from benchmarks.inputs import llm

    llm.export(folder, layers)


resnet = partial(export, make=pretrained.resnet18, inputs=image)
minilm = partial(export, make=pretrained.minilm, inputs=lambda: pretrained.sentences(1, 0)[0])
EXPORTS = {
    "resnet18": resnet,
    "resnet18-int8": partial(resnet, quantization=PER_CHANNEL),
    "resnet18-int8-per-op": partial(resnet, quantization=PER_CHANNEL, per_op_mode=True),
    "resnet18-portable": partial(resnet, portable=True),
    "mobilenet-v2": partial(export, make=mobilenet_v2, inputs=image),
    "minilm": minilm,
    "minilm-fp16": partial(minilm, make=lambda: pretrained.minilm().half()),
    "minilm-int8": partial(minilm, quantization=PER_CHANNEL),
    "minilm-dynamic-int8": partial(minilm, quantization=PER_CHANNEL | {"is_dynamic": True}),
    "minilm-dynamic-shape": partial(minilm, shapes=[{1: torch.export.Dim("tokens", max=512)}]),
    "whisper-encoder": partial(
        export, make=whisper_encoder, inputs=lambda: (torch.randn(1, 80, 3000),)
    ),
    "smollm2-4-8da4w": partial(smollm2, layers=4),
    "smollm2-8da4w": smollm2,
}


def compare(program):
    """Return the estimate, and the peak that is measured with the inputs at their bounds."""
    with tempfile.TemporaryDirectory() as scratch, etdb.connect(Path(scratch, "ram.etdb")) as db:
        db.load(program)
        estimate = db.memory(by="part")["bytes"].sum()
        is_llm = not db.sql("select 1 from constant_method where method = 'use_kv_cache'").empty
        options = {"prompt_tokens": 127, "decode_tokens": 1} if is_llm else {"iterations": 1}
        return estimate, db.run(**options).attrs["peak_ram_bytes"]


def main(root, *names):
    present = sorted(path.parent.name for path in Path(root).glob("*/model.pte"))
    print("| Model | Estimate, MB | Measured, MB | Error |\n|---|--:|--:|--:|")
    for name in names or dict.fromkeys([*EXPORTS, *present]):
        if name not in present:
            EXPORTS[name](Path(root, name))
        estimate, peak = compare(Path(root, name, "model.pte"))
        error = estimate / peak - 1
        print(f"| {name} | {estimate / 1e6:.1f} | {peak / 1e6:.1f} | {error:+.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
