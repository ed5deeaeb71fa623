"""The fixes for a process that aborts, crashes, or runs out of time or memory."""

import pytest
import torch

import etdb
from etdb.values.failures import FailureKind as Kind
from tests.findings.fixes.failures.cases import ON_DEVICE, UP_TO_8, VALUES, applies
from tests.findings.fixes.failures.device.application import TAGS
from tests.findings.fixes.failures.device.linking import shared
from tests.findings.fixes.failures.device.programs import export

pytestmark = ON_DEVICE


QUANTIZED = shared("portable_ops_lib", "quantized_ops_lib")
CODES, SCALE = torch.tensor([1, 5], dtype=torch.int8), torch.tensor(0.5)


def dequantize(scale="y"):
    """The kernel aborts unless the scale is a double."""
    call = "torch.ops.quantized_decomposed.dequantize_per_tensor.tensor"
    line = f"{call}(x, {scale}, torch.tensor(0), -128, 127, torch.int8)"
    return export(line, "torch.ones(2, dtype=torch.int8)", "torch.tensor(0.5)")


@applies(Kind.ABORT)
def test_finding_the_call_that_aborts_and_correcting_it(device):
    build = dequantize()
    found = device.fails(build, CODES, SCALE, link=QUANTIZED)
    assert "`etdb run --input`" in found.fix
    assert "Expected scale to be Double" in found.finding
    with pytest.raises(etdb.RunError, match=r"dequantize_per_tensor\S* failed .*at instruction \d"):
        device.db.run(device.model(build), inputs=[CODES, SCALE])
    device.works(dequantize("y.double()"), CODES, SCALE, link=QUANTIZED, expected=CODES * SCALE)


@applies(Kind.CRASH)
def test_running_with_logging_to_explain_a_crash(device):
    build = dequantize()
    quiet = device.command(
        CODES, SCALE, link=QUANTIZED, program="{program}", etdump="{etdump}", logging=0
    )
    with pytest.raises(etdb.RunError, match="SIGABRT"):
        device.db.run(device.model(build), runner=quiet, tags=TAGS)
    assert "`-DEXECUTORCH_ENABLE_LOGGING=ON`" in device.failure(build).fix
    assert (
        "Expected scale to be Double" in device.fails(build, CODES, SCALE, link=QUANTIZED).finding
    )


@applies(Kind.TIMEOUT)
def test_making_fewer_calls(device):
    build = export("(x.expand(1 << 18, 4).sin()).sum()", "torch.ones(4)")
    runner = device.command(
        VALUES, program="{program}", etdump="{etdump}", iterations="{iterations}"
    )
    with pytest.raises(etdb.RunError):
        device.db.run(
            device.model(build), runner=runner, tags=TAGS, iterations=100_000, timeout=0.5
        )
    assert "fewer calls with `--iterations`" in device.failure(build).fix
    device.db.run(device.model(build), runner=runner, tags=TAGS, iterations=1)
    device.is_cleared(build)


@applies(Kind.OUT_OF_MEMORY)
@pytest.mark.usefixtures("run_in_process")
def test_exporting_a_program_that_needs_less_memory(device):
    line = "x[:, None] * x"
    build = export(line, "torch.ones(4)", dims=("Dim('n', max=1 << 24)",))
    with pytest.raises(etdb.RunError):
        device.db.run(device.model(build), inputs=[VALUES])
    assert "`etdb memory --by part` shows what takes it" in device.failure(build).fix
    assert device.db.memory(device.model(build), by="part").part[0] == "arenas"
    smaller = export(line, "torch.ones(4)", dims=(UP_TO_8,))
    device.db.run(device.model(smaller), inputs=[VALUES])
    device.is_cleared(smaller)
