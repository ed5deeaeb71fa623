"""ExecuTorch's quantized embeddings, and torchao's affine quantization in blocks.

Parameters are named as in the operators' schemas, since a graph passes its arguments by name.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor


def _embedding(
    bits: int,
    weight: Tensor,
    weight_scales: Tensor,
    weight_zero_points: Tensor | None,
    weight_quant_min: int,
    weight_quant_max: int,
    indices: Tensor,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Dequantize only the rows that are looked up. A row has one scale, or one for each group."""

    def rows_of(table: Tensor) -> Tensor:
        return table.reshape(len(weight), -1).index_select(0, indices.flatten())

    integers = _unpacked(rows_of(weight), bits)
    scales = rows_of(weight_scales).float().unsqueeze(-1)
    groups = torch.unflatten(integers.float(), 1, (scales.shape[1], -1))
    if weight_zero_points is not None:
        groups = groups - rows_of(weight_zero_points).unsqueeze(-1)
    rows = (groups * scales).reshape(*indices.shape, integers.shape[1])
    return rows.to(dtype or weight_scales.dtype)


def _unpacked(rows: Tensor, bits: int) -> Tensor:
    """Split each byte into signed values. Of 4 bits the high one is first, and of 2 the lowest."""
    if bits == 8:
        return rows
    shifts = torch.tensor([4, 0] if bits == 4 else [0, 2, 4, 6], dtype=torch.int16)
    unsigned: Tensor = (rows.unsqueeze(-1) >> shifts) & (2**bits - 1)
    return unsigned.flatten(1).sub(2 ** (bits - 1))


def _choose_qparams_affine(
    input: Tensor,
    mapping_type: str,
    block_size: Sequence[int],
    target_dtype: torch.dtype,
    quant_min: float | None = None,
    quant_max: float | None = None,
    eps: float | None = None,
    scale_dtype: torch.dtype | None = None,
    zero_point_dtype: torch.dtype | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the scale and the zero point that fit each block's range, widened to hold zero."""
    first, last = _bounds(target_dtype, quant_min, quant_max)
    blocks = _in_blocks(input, block_size)
    within = tuple(range(1, blocks.dim(), 2))
    low, high = blocks.amin(within).clamp(max=0), blocks.amax(within).clamp(min=0)
    if mapping_type == "ASYMMETRIC":
        scale = (high - low) / (last - first)
    elif mapping_type == "SYMMETRIC":
        scale = torch.maximum(-low, high) / ((last - first) / 2)
    elif mapping_type == "SYMMETRIC_NO_CLIPPING_ERR":
        scale = torch.maximum(low / first, high / last)
    else:
        raise ValueError(f"etdb does not know the mapping {mapping_type}")
    scale = scale.clamp(min=torch.finfo(input.dtype).smallest_normal if eps is None else eps)
    if mapping_type == "ASYMMETRIC":
        zero = (
            (first - (low / scale).round()).clamp(first, last).to(zero_point_dtype or torch.int32)
        )
    else:
        middle = int((first + last + 1) / 2)
        zero = torch.full_like(scale, middle, dtype=zero_point_dtype)
    if not keepdim:  # Leave out each dimension that one block spans.
        spanned = [axis for axis, size in enumerate(block_size) if 1 < size == input.shape[axis]]
        scale, zero = scale.squeeze(spanned), zero.squeeze(spanned)
    return scale.to(scale_dtype or input.dtype), zero


def _quantize_affine(
    input: Tensor,
    block_size: Sequence[int],
    scale: Tensor,
    zero_point: Tensor | None,
    output_dtype: torch.dtype,
    quant_min: float | None = None,
    quant_max: float | None = None,
) -> Tensor:
    blocks = _in_blocks(input, block_size)
    # By the reciprocal, as torchao does: a division would round a few values the other way.
    steps = (blocks * (1.0 / _for_each(blocks, scale))).round()
    if zero_point is not None:
        steps = steps + _for_each(blocks, zero_point)
    steps = steps.clamp(*_bounds(output_dtype, quant_min, quant_max))
    is_narrow = re.fullmatch(r"torch\.uint[1-7]", str(output_dtype))
    return steps.reshape(input.shape).to(torch.uint8 if is_narrow else output_dtype)


def _dequantize_affine(
    input: Tensor,
    block_size: Sequence[int],
    scale: Tensor,
    zero_point: Tensor | None,
    input_dtype: torch.dtype,
    quant_min: float | None = None,
    quant_max: float | None = None,
    output_dtype: torch.dtype = torch.float32,
) -> Tensor:
    blocks = _in_blocks(input, block_size).to(output_dtype)
    if zero_point is not None:
        blocks = blocks - _for_each(blocks, zero_point).to(output_dtype)
    return (blocks * _for_each(blocks, scale)).reshape(input.shape).to(output_dtype)


def _in_blocks(tensor: Tensor, block_size: Sequence[int]) -> Tensor:
    """Split each dimension in two: which block, and where in the block."""
    pairs = zip(tensor.shape, block_size, strict=True)
    return tensor.reshape([part for whole, size in pairs for part in (whole // size, size)])


def _for_each(blocks: Tensor, parameter: Tensor) -> Tensor:
    """Shape a scale or a zero point so that it broadcasts over `blocks`."""
    return parameter.reshape([1 if axis % 2 else size for axis, size in enumerate(blocks.shape)])


def _bounds(dtype: torch.dtype, low: float | None, high: float | None) -> tuple[float, float]:
    """Return the range of the quantized values, which by default is that of their dtype."""
    first: float
    if integer := re.fullmatch(r"torch\.(u?)int(\d+)", str(dtype)):
        count = 2 ** int(integer[2])
        first = 0 if integer[1] else -count // 2
        last = first + count - 1
    else:
        first, last = torch.finfo(dtype).min, torch.finfo(dtype).max
    return first if low is None else low, last if high is None else high


OPERATORS: dict[str, Callable[..., Any]] = {
    "quantized_decomposed.embedding_byte": partial(_embedding, 8),
    "quantized_decomposed.embedding_4bit": partial(_embedding, 4),
    "quantized_decomposed.embedding_2bit": partial(_embedding, 2),
    "torchao.choose_qparams_affine": _choose_qparams_affine,
    "torchao.quantize_affine": _quantize_affine,
    "torchao.dequantize_affine": _dequantize_affine,
}
