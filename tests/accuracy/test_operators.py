"""The operators that etdb writes itself, against ExecuTorch's kernels and torchao's."""

import itertools
import sys

import pytest
import torch

from etdb.accuracy.device.operators import find_kernel, llm, quantized
from tests.support.custom_kernels import real_kernels

COMPILED = [op for op in (*quantized.OPERATORS, *llm.OPERATORS) if not op.startswith("torchao")]


@pytest.mark.parametrize("op", COMPILED)
def test_an_operator_computes_and_writes_what_the_compiled_kernel_does(op):
    calls = [call for call in real_kernels()["calls"] if call.op.startswith(f"{op}.")]
    assert calls
    for call in calls:
        kernel = find_kernel(call.op)
        tensors = {name: each for name, each in call.arguments.items() if torch.is_tensor(each)}
        copies = {name: each.clone() for name, each in tensors.items()}
        result = kernel.function(**call.arguments | copies)
        if "update_cache" not in op:  # Whose result is uninitialised.
            torch.testing.assert_close(result, call.result)
        assert all(copies[name].equal(call.arguments_after[name]) for name in tensors)
        assert set(kernel.written) == {n for n in tensors if not copies[n].equal(tensors[n])}


@pytest.mark.slow
@pytest.mark.parametrize("mapping", ["ASYMMETRIC", "SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR"])
def test_affine_quantization_equals_torchaos_to_the_bit(mapping):
    import torchao  # noqa: F401

    def both(name, **arguments):
        expected = getattr(torch.ops.torchao, name).default(**arguments)
        actual = find_kernel(f"torchao.{name}.default").function(**arguments)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        return expected

    torch.manual_seed(0)
    blocks = ([1, 1, 64], [1, 1, 16], [2, 6, 64], [1, 3, 8], [2, 1, 64])
    ranges = [(torch.int8, None, None), (torch.int8, -8, 7), (torch.int16, None, None)]
    if mapping != "SYMMETRIC_NO_CLIPPING_ERR":  # Which divides by the lower bound.
        ranges += [(torch.uint8, None, None), (torch.uint4, None, None)]
    floats = (torch.float32, torch.bfloat16)
    for block, (stored, low, high), dtype, keepdim in itertools.product(
        blocks, ranges, floats, (False, True)
    ):
        x = torch.randn(2, 6, 64).to(dtype)
        x[0, 0], x[1, 1] = 0, x[1, 1].abs()
        common = {"block_size": block, "quant_min": low, "quant_max": high}
        chosen = {"mapping_type": mapping, "target_dtype": stored, "keepdim": keepdim}
        common["scale"], common["zero_point"] = both(
            "choose_qparams_affine", input=x, **chosen, **common
        )
        integers = both("quantize_affine", input=2 * x, output_dtype=stored, **common)
        both("dequantize_affine", input=integers, input_dtype=stored, output_dtype=dtype, **common)


def test_a_position_outside_the_cache_is_refused():
    update = find_kernel("llama.update_cache.default").function
    with pytest.raises(ValueError, match="positions 6 to 6 are not all in its cache of 6"):
        update(value=torch.ones(1, 1, 2, 8), cache=torch.ones(1, 6, 2, 8), start_pos=6)


def test_an_operator_of_a_missing_package_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchao", None)
    with pytest.raises(LookupError, match=r"it needs torchao, .* run: pip install torchao"):
        find_kernel("torchao.another.default")
