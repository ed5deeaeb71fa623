"""Check the ranking and the advice of `etdb quantization` on pretrained models.

Each case plants a fault, or none, and quantizes to int8 with XNNPACKQuantizer. The planted tensor
must be ranked first. The lines advised for a lower error are then run on a real quantizer, and the
error of what it makes is compared with the prediction. Without a fault, both builds are lowered
too, to compare the program's growth with `extra_bytes`.

It downloads the models and takes a minute or so a case, so it is run by hand, from the top of the
checkout, after `pip install transformers scikit-image`:

    python -m benchmarks.evidence.quantization_advice [CASE...]
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.exir import to_edge_transform_and_lower
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import etdb
from benchmarks.inputs import pretrained

INPUTS, CALIBRATION_INPUTS = 4, 8
#: Large enough for one layer to outweigh the error of 15% that MiniLM has without a fault.
FACTOR = 500
#: By how much the real error may differ from the predicted one, as docs/evidence.md states.
MARGIN = 0.1


class Case(NamedTuple):
    model: str
    is_dynamic: bool
    #: The block that holds the fault, and whether that is in an activation or a weight.
    block: str | None = None
    kind: str | None = None
    #: The target, as a share of the error.
    target: float = 0.5


def _attention(layer):
    return f"bert.encoder.layer.{layer}.attention"


CASES = {
    "resnet-1": Case("resnet18", False, "layer1.0", "activation"),
    "resnet-2": Case("resnet18", False, "layer1.1", "weight"),
    "resnet-3": Case("resnet18", False, "layer2.1", "activation"),
    "resnet-4": Case("resnet18", False, "layer3.0", "weight"),
    "resnet-5": Case("resnet18", False, "layer4.0", "activation"),
    "resnet-sound": Case("resnet18", False),
    "resnet-strict": Case("resnet18", False, target=0.33),
    "minilm-1": Case("minilm", True, _attention(0), "activation"),
    "minilm-2": Case("minilm", True, _attention(1), "weight"),
    "minilm-3": Case("minilm", True, _attention(2), "activation"),
    "minilm-4": Case("minilm", True, _attention(3), "weight"),
    "minilm-5": Case("minilm", True, _attention(4), "activation"),
    "minilm-sound": Case("minilm", True),
    "minilm-static": Case("minilm", False),
}


def plant(model, inputs, case):
    """Plant the fault, and return the modules that the faulty tensor may be listed under."""
    is_resnet = case.model == "resnet18"
    producer, reader = ("bn1", "conv2") if is_resnet else ("self.value", "output.dense")
    layers = (model.get_submodule(f"{case.block}.{name}") for name in (producer, reader))
    pretrained.rescale(model, inputs, *layers, FACTOR if case.kind == "activation" else 1 / FACTOR)
    # A dynamic quantizer belongs to its reader; a static one to the convolution or to its ReLU.
    is_readers = case.kind == "weight" or case.is_dynamic
    return [f"{case.block}.{name}" for name in ([reader] if is_readers else ["conv1", "act1"])]


def quantize(model, calibration, is_dynamic, code=""):
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=is_dynamic)
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    exec(code, {"quantizer": quantizer})
    observed = prepare_pt2e(torch.export.export(model, calibration[0]).module(), quantizer)
    for inputs in calibration[:1] if is_dynamic else calibration:
        observed(*inputs)
    return convert_pt2e(observed)


def error(module, inputs, exact):
    return float((torch.cat([module(*each) for each in inputs]) - exact).norm() / exact.norm())


def program_bytes(module, inputs):
    exported = torch.export.export(module, inputs)
    edge = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    return len(edge.to_executorch().buffer)


@torch.no_grad()
def check(name, case):
    """Print one case's results, and return whether they are good."""
    make_inputs = pretrained.images if case.model == "resnet18" else pretrained.sentences
    calibration, inputs = make_inputs(CALIBRATION_INPUTS, 0), make_inputs(INPUTS, 2)
    model = getattr(pretrained, case.model)()
    exact = torch.cat([model(*each) for each in inputs])
    faulty = plant(model, calibration[0], case) if case.block else []
    assert error(model, inputs, exact) < 1e-4, "the fault changes the float model"
    before = quantize(model, calibration, case.is_dynamic)
    ruined = error(before, inputs, exact)
    with tempfile.TemporaryDirectory() as folder, etdb.connect(Path(folder, "a.etdb")) as db:
        for build, module in {"int8": before, "float": model}.items():
            torch.export.save(torch.export.export(module, inputs[0]), f"{folder}/{build}.pt2")
            db.load(f"{folder}/{build}.pt2", model=build)
        steps = db.quantization(
            "int8", "float", inputs=inputs, target=case.target * ruined, save=True
        )
        first = db.sql("select * from quantization_harm order by position").iloc[0]
    after = quantize(model, calibration, case.is_dynamic, steps.attrs["code"] or "")
    predicted, real = steps["relative_error"].iloc[-1], error(after, inputs, exact)
    print(
        f"{name}: first is the {first['kind']} of {first['module']} ({first['harm_pct']:.0f}%); "
        f"error predicted {steps['relative_error'][0]:.4f}, real {ruined:.4f}; "
        f"with {', '.join(steps.attrs['layers'])} in float, "
        f"predicted {predicted:.4f}, real {real:.4f} ({real / predicted - 1:+.1%})",
        flush=True,
    )
    if not faulty:
        growth = program_bytes(after, inputs[0]) - program_bytes(before, inputs[0])
        print(f"  extra_bytes {steps['extra_bytes'].iloc[-1]:,}, real {growth:,}", flush=True)
    is_first = not faulty or (first["module"] in faulty and first["kind"] == case.kind)
    return is_first and len(steps) > 1 and abs(real / predicted - 1) <= MARGIN


def main():
    names = sys.argv[1:] or list(CASES)
    if unknown := set(names) - CASES.keys():
        sys.exit(f"no case is called {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")
    if failed := [name for name in names if not check(name, CASES[name])]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
