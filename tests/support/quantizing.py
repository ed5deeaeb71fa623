"""Quantize and lower a module in each of the ways that people do, with the real tools.

This imports ExecuTorch's exporter. A test that needs only the files should use `quantized.py`.
"""

import tempfile
from pathlib import Path

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import nn
from torchao import quantization as ao
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

GROUP_SIZE = 32
UNCHECKED = exir.EdgeCompileConfig(_check_ir_validity=False)


def pt2e_quantizer(scheme):
    """Return the scheme's quantizer, or None if the scheme changes the eager module instead."""
    options = {
        "int8": {"is_per_channel": True},
        "int8_per_tensor": {"is_per_channel": False},
        "dynamic_int8": {"is_per_channel": True, "is_dynamic": True},
    }
    if scheme in options:
        config = xnnpack.get_symmetric_quantization_config(**options[scheme])
        return xnnpack.XNNPACKQuantizer().set_global(config)
    if scheme in ("ethos_u", "a16w8"):
        from executorch.backends.arm.quantizer import arm_quantizer as arm

        wide = scheme == "a16w8"
        config = (
            arm.get_symmetric_a16w8_quantization_config()
            if wide
            else arm.get_symmetric_quantization_config()
        )
        return arm.EthosUQuantizer(_ethos_u()).set_global(config)
    if scheme == "cortex_m":
        from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer

        return CortexMQuantizer()
    return None


@torch.no_grad()
def convert(module, scheme, calibration, quantizer=None):
    """Return the quantized module. `quantizer` replaces a PT2E scheme's own."""
    if quantizer := quantizer or pt2e_quantizer(scheme):
        graph = torch.export.export(module, calibration[0]).module(check_guards=False)
        observed = prepare_pt2e(graph, quantizer)
        for inputs in calibration:
            observed(*inputs)
        return convert_pt2e(observed)
    dtype, groups = torch.int4 if "4" in scheme else torch.int8, ao.PerGroup(GROUP_SIZE)
    if scheme == "8da4w":
        config = ao.Int8DynamicActivationIntxWeightConfig(dtype, weight_granularity=groups)
        ao.quantize_(module, config)
    elif scheme.startswith("weight_only"):
        ao.quantize_(module, ao.IntxWeightOnlyConfig(dtype, groups))
    elif scheme.startswith("embedding"):
        config = ao.IntxWeightOnlyConfig(dtype, groups if "4" in scheme else ao.PerAxis(0))
        ao.quantize_(module, config, lambda layer, _: isinstance(layer, nn.Embedding))
    else:
        from executorch.examples.models.llama.source_transformation import quantize as llm

        option = {"llm_embedding_int8": "8,0", "llm_embedding_int4": f"4,{GROUP_SIZE}"}[scheme]
        llm.get_quant_embedding_transform(option)(module)
    return module


def lower(module, inputs, scheme=None):
    """Return the record and the program, for the scheme's own backend or else XNNPACK."""
    exported = torch.export.export(module, inputs)
    if scheme == "cortex_m":
        edge = _for_cortex_m(exported)
    else:
        edge = exir.to_edge_transform_and_lower(
            exported,
            partitioner=[_partitioner(scheme)],
            compile_config=UNCHECKED,
            generate_etrecord=True,
        )
    is_fused = "embedding" in (scheme or "")  # As the LLM exporter does.
    final = edge.to_executorch(
        exir.ExecutorchBackendConfig(do_quant_fusion_and_const_prop=is_fused)
    )
    with tempfile.TemporaryDirectory() as folder:
        final.get_etrecord().save(path := str(Path(folder, "model.etrecord")))
        return Path(path).read_bytes(), bytes(final.buffer)


def _partitioner(scheme):
    if scheme in ("ethos_u", "a16w8"):
        from executorch.backends.arm.ethosu import EthosUPartitioner

        return EthosUPartitioner(_ethos_u())
    return XnnpackPartitioner()


def _ethos_u():
    from executorch.backends.arm.ethosu import EthosUCompileSpec

    return EthosUCompileSpec("ethos-u85-128")


def _for_cortex_m(exported):
    from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager

    config = cortex_m_edge_compile_config()
    edge = exir.to_edge(exported, compile_config=config, generate_etrecord=True)
    edge._edge_programs["forward"] = CortexMPassManager(edge.exported_program()).transform()
    return edge
