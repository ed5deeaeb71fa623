"""Real exports of tiny models under each quantization scheme, cached on disk.

build = quantized("int8", activation_outlier="block.conv1")
files = build.write(tmp_path)
db.load(files.quantized, name="int8")
db.load(files.float, name="fp32")
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from tests.support.cache import on_disk
from tests.support.quantized_models import ConvNet, Transformer, examples, make

#: Each scheme, and the model that it is applied to unless another is named. Groups are of 32.
SCHEMES = {
    "int8": ConvNet,  # PT2E with XNNPACK's quantizer: static, with weights per channel.
    "int8_per_tensor": ConvNet,
    "dynamic_int8": Transformer,
    "8da4w": Transformer,  # This and the next four are torchao's `quantize_`.
    "weight_only_int8": Transformer,
    "weight_only_int4": Transformer,
    "embedding_int8": Transformer,  # Per row.
    "embedding_int4": Transformer,
    "llm_embedding_int8": Transformer,  # The LLM exporter's `-E 8,0`.
    "llm_embedding_int4": Transformer,  # `-E 4,32`, which packs two values in a byte.
    "ethos_u": ConvNet,
    "a16w8": ConvNet,  # The Ethos-U quantizer, with 16-bit activations.
    "cortex_m": ConvNet,  # With its passes, and channels last.
}
INPUTS = 4
CALIBRATION_INPUTS = 32


class Files(NamedTuple):
    """Folders. The first two hold model.etrecord and model.pte, and the last a .npy per input."""

    quantized: Path
    float: Path
    inputs: Path


@dataclass(frozen=True)
class QuantizedBuild:
    """A model's float and quantized exports. Tests share it, so treat it as read-only."""

    record: bytes
    program: bytes
    float_record: bytes
    float_program: bytes
    #: Tuples of one tensor each, which calibration did not see.
    inputs: list
    #: For each input, what the real converted module gives, and what the float one does.
    outputs: list
    float_outputs: list
    #: Each dequantizing call of the real converted module on the first input, in the order of
    #: running: the operator's name, and its arguments by name.
    calls: list

    def write(self, folder):
        files = Files(*(Path(folder, name) for name in Files._fields))
        for each in files:
            each.mkdir(parents=True, exist_ok=True)
        (files.quantized / "model.etrecord").write_bytes(self.record)
        (files.quantized / "model.pte").write_bytes(self.program)
        (files.float / "model.etrecord").write_bytes(self.float_record)
        (files.float / "model.pte").write_bytes(self.float_program)
        for index, (tensor,) in enumerate(self.inputs):
            np.save(files.inputs / f"{index}.npy", tensor.contiguous().numpy())
        return files


@cache
def quantized(
    scheme="int8", model=None, activation_outlier=None, weight_outlier=None, narrow=False
):
    """Export a model in float and under a scheme.

    `activation_outlier` names the first layer of one of the model's `CHAINS`, and `weight_outlier`
    the last. `narrow` calibrates on images with a fifth of the range of the real ones.
    """
    model = model or SCHEMES[scheme]
    faults = (activation_outlier, weight_outlier)
    return QuantizedBuild(
        **_float_export(model, faults), **_quantized_export(scheme, model, faults, narrow)
    )


def calibration(model):
    return examples(model, CALIBRATION_INPUTS, seed=2)


@on_disk
def _float_export(model, faults):
    from tests.support.quantizing import lower

    module, inputs = make(model, *faults), examples(model, INPUTS, seed=1)
    outputs = _outputs(module, inputs)
    record, program = lower(module, inputs[0])
    return {
        "float_record": record,
        "float_program": program,
        "inputs": inputs,
        "float_outputs": outputs,
    }


@on_disk
def _quantized_export(scheme, model, faults, narrow):
    from tests.support.quantizing import convert, lower

    module, inputs, seen = make(model, *faults), examples(model, INPUTS, seed=1), calibration(model)
    if narrow:
        seen = [(x / 5,) for (x,) in seen]
    if scheme == "cortex_m" and model is ConvNet:
        module = module.to(memory_format=torch.channels_last)
        inputs, seen = (
            [(x.to(memory_format=torch.channels_last),) for (x,) in each] for each in (inputs, seen)
        )
    converted = convert(module, scheme, seen)
    outputs, calls = _outputs(converted, inputs), _dequantized(converted, inputs[0])
    record, program = lower(converted, inputs[0], scheme)
    return {"record": record, "program": program, "outputs": outputs, "calls": calls}


@torch.no_grad()
def _outputs(module, inputs):
    return [module(*each) for each in inputs]


def _dequantized(module, inputs):
    """Run the module, and return the call that turns each quantized tensor back into floats."""
    calls = []

    class Watcher(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if "dequantize" in str(target) or "quantized_decomposed.embedding" in str(target):
                names = [argument.name for argument in target._schema.arguments]
                given = dict(zip(names, args, strict=False)) | kwargs
                calls.append((str(target), {name: _plain(each) for name, each in given.items()}))
            return super().call_function(target, args, kwargs)

    with torch.no_grad():
        Watcher(torch.export.export(module, inputs).module(check_guards=False)).run(*inputs)
    return calls


def _plain(argument):
    """Return it in a form that can be unpickled without torchao."""
    if isinstance(argument, torch.Tensor):
        return argument.detach().clone()
    return list(argument) if isinstance(argument, list) else argument
