"""Lower models for Arm's targets with the installed ExecuTorch."""

import copy
from dataclasses import dataclass

import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import (
    EthosUQuantizer,
    TOSAQuantizer,
    get_symmetric_quantization_config,
)
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

TARGETS = {
    "tosa_fp": "TOSA-1.0+FP",
    "tosa_int": "TOSA-1.0+INT",
    "u55": "ethos-u55-128",
    "u85": "ethos-u85-128",
}


class Select(torch.nn.Module):
    def __init__(self, function, dim, index):
        super().__init__()
        self.function, self.dim, self.index = function, dim, index

    def forward(self, x):
        return self.function(x, self.dim, self.index)


@dataclass(frozen=True)
class Lowering:
    """The live object of each stage, and all that it takes to run the program."""

    module: torch.nn.Module
    inputs: tuple
    compile_spec: object
    aten: torch.export.ExportedProgram
    quantized: torch.export.ExportedProgram | None
    lowered: object  # An EdgeProgramManager.
    final: object  # An ExecutorchProgramManager.

    @property
    def program(self):
        return bytes(self.final.buffer)


def lower(module, inputs, target, debug_folder=None):
    """`target` is a value of `TARGETS`, or another like it. All but TOSA's FP are quantized."""
    is_tosa = target.startswith("TOSA")
    spec = TosaCompileSpec(target) if is_tosa else EthosUCompileSpec(target)
    if debug_folder:
        spec.dump_intermediate_artifacts_to(str(debug_folder))
        spec.dump_debug_info(spec.DebugMode.TOSA)
    aten = torch.export.export(module.eval(), inputs)
    quantized = None
    if "+FP" not in target:
        quantizer = (TOSAQuantizer if is_tosa else EthosUQuantizer)(spec)
        quantizer.set_global(get_symmetric_quantization_config())
        observed = prepare_pt2e(torch.export.export(module, inputs).module(), quantizer)
        observed(*inputs)
        quantized = torch.export.export(convert_pt2e(observed), inputs)
    lowered = to_edge_transform_and_lower(
        copy.deepcopy(quantized or aten),
        partitioner=[(TOSAPartitioner if is_tosa else EthosUPartitioner)(spec)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    # On a copy, because to_executorch changes the graphs in place.
    final = copy.deepcopy(lowered).to_executorch()
    return Lowering(module, inputs, spec, aten, quantized, lowered, final)
