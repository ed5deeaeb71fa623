"""Real Ethos-U exports, with the files that Vela and the Arm backend write on the way."""

import tempfile
from pathlib import Path

import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from tests.support.cache import on_disk


class OneSlowLayer(nn.Module):
    """Only `slow` has a kernel wider than one pixel."""

    def __init__(self, kernel):
        super().__init__()
        self.first = nn.Conv2d(8, 32, 1)
        self.slow = nn.Conv2d(32, 32, kernel, padding="same")
        self.last = nn.Conv2d(32, 32, 1)

    def forward(self, x):
        x = torch.relu(self.first(x))
        y = self.slow(x)
        return self.last(x + y)


def export_for_ethos_u(folder, kernel, target="ethos-u55-128"):
    """Fill `folder` as a user's export would: the record, the program and the intermediates."""
    for name, content in _exported_files(kernel, target).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@on_disk
def _exported_files(kernel, target):
    with tempfile.TemporaryDirectory() as name:
        _export(folder := Path(name), kernel, target)
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {path.relative_to(folder): path.read_bytes() for path in files}


def _export(folder, kernel, target):
    torch.manual_seed(0)
    inputs = (torch.randn(1, 8, 16, 16),)
    spec = EthosUCompileSpec(target, extra_flags=["--verbose-performance", "--enable-debug-db"])
    spec.dump_intermediate_artifacts_to(str(folder / "arm"))
    spec.dump_debug_info(EthosUCompileSpec.DebugMode.TOSA)
    quantizer = EthosUQuantizer(spec)
    quantizer.set_global(get_symmetric_quantization_config())
    module = torch.export.export(OneSlowLayer(kernel).eval(), inputs).module()
    prepared = prepare_pt2e(module, quantizer)
    prepared(*inputs)
    manager = to_edge_transform_and_lower(
        torch.export.export(convert_pt2e(prepared), inputs),
        partitioner=[EthosUPartitioner(spec)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
        generate_etrecord=True,
    ).to_executorch()
    (folder / "model.pte").write_bytes(manager.buffer)
    manager.get_etrecord().save(str(folder / "model.etrecord"))
