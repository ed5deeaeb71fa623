"""The attention and cache operators of ExecuTorch's LLM exporter.

Tensors are [batch, position, head, feature]. Parameters are named as in the operators' schemas,
`drpout_p` included, since a graph passes its arguments by name.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _custom_sdpa(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    start_pos: int,
    attn_mask: Tensor | None = None,
    drpout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """Attend to the whole cache under a mask, or without one to the part that has been filled."""
    if drpout_p:
        raise ValueError("its result is random")
    if attn_mask is None:
        end = _end(key, start_pos, query.shape[1])
        key, value = key[:, :end], value[:, :end]
        if is_causal:
            attn_mask = torch.ones(query.shape[1], end, dtype=torch.bool).tril(start_pos)
    elif is_causal:
        raise ValueError("it has both a mask and is_causal, which the kernel refuses")
    query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    attended = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, attn_mask, scale=scale, enable_gqa=True
    )
    return attended.transpose(1, 2).contiguous()


def _custom_quantized_sdpa(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    start_pos: int,
    attn_mask: Tensor | None = None,
    drpout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    *,
    is_seq_at_dim_2: bool = False,
    **parameters: Tensor,
) -> Tensor:
    """Attend with int8 tensors, which have a scale and a zero point for each token and head."""
    floats = []
    for letter, integers in zip("qkv", (query, key, value), strict=True):
        steps = integers.float() - parameters[f"{letter}_zero_points"]
        tensor = steps * parameters[f"{letter}_scales"].float()
        floats.append(tensor.transpose(1, 2) if is_seq_at_dim_2 else tensor)
    query, key, value = floats
    attended = _custom_sdpa(query, key, value, start_pos, attn_mask, drpout_p, is_causal, scale)
    return attended.transpose(1, 2).contiguous() if is_seq_at_dim_2 else attended


def _update_cache(value: Tensor, cache: Tensor, start_pos: int) -> Tensor:
    cache[:, start_pos : _end(cache, start_pos, value.shape[1])] = value
    return value.new_zeros(1)  # The schema has a result, which means nothing.


def _update_cache_with_indices(
    value: Tensor, cache: Tensor, start_pos: int, indices: Tensor
) -> Tensor:
    cache.scatter_(1, indices[:, :, None, None].expand_as(value), value)
    return value.new_zeros(1)


def _sdpa_with_kv_cache(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    start_pos: int,
    seq_len: int,
    attn_mask: Tensor | None = None,
    drpout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    _update_cache(key, key_cache, start_pos)
    _update_cache(value, value_cache, start_pos)
    return _custom_sdpa(
        query, key_cache, value_cache, start_pos, attn_mask, drpout_p, is_causal, scale
    )


def _end(cache: Tensor, start: int, count: int) -> int:
    if not 0 <= start <= cache.shape[1] - count:
        raise ValueError(
            f"positions {start} to {start + count - 1} are not all in its cache of {cache.shape[1]}"
        )
    return start + count


OPERATORS: dict[str, Callable[..., Any]] = {
    "llama.custom_sdpa": _custom_sdpa,
    "llama.custom_quantized_sdpa": _custom_quantized_sdpa,
    "llama.sdpa_with_kv_cache": _sdpa_with_kv_cache,
    "llama.update_cache": _update_cache,
    "llama.update_cache_with_indices": _update_cache_with_indices,
}
#: The arguments that each changes in place. The evaluator hands it copies of them.
WRITTEN_ARGUMENTS = {
    "llama.sdpa_with_kv_cache": ("key_cache", "value_cache"),
    "llama.update_cache": ("cache",),
    "llama.update_cache_with_indices": ("cache",),
}
