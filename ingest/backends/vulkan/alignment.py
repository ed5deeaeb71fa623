"""Align shaders with a blob's calls, for releases before 1.1, whose events name only the shader."""

import re
from collections.abc import Sequence

from etdb.ingest.backends.base import AlignmentBudget, EventMismatchError
from etdb.ingest.backends.vulkan import kinds as k
from etdb.ingest.records.program import BackendOp

_MOVES = r"view|clone|permute|copy_|buffer_to_buffer"
#: How the names of each kind's shaders begin. Any other kind's begin with its own name.
_SHADERS = {
    k.CONVOLUTION: r"(q8ta_)?conv|col2im",
    k.PRODUCT: r"(q8ta_)?linear|addmm|matmul|q_[48]w_linear|q4gsw_linear",
    k.ATTENTION: r"sdpa_|fused_sdpa|flash_attention|kv_cache_update|matmul|softmax",
    k.VIEW: _MOVES,
    k.CLONE: f"{_MOVES}|q8ta_clone",
    k.CAST: f"Blit_|{_MOVES}",
    "update_cache": r"(sdpa_)?kv_cache_update",
    "batch_norm": r"batchnorm",
    "native_group_norm": r"group_norm",
    "_softmax": r"softmax",
    "_log_softmax": r"log_softmax",
    "relu": r"clamp|q8ta_relu",
    "relu6": r"clamp",
    "hardtanh": r"clamp",
    "div": r"binary_(div|floor_divide)",
    "max_pool2d_with_indices": r"max_pool2d",
    "constant_pad_nd": r"pad",
    "cat": r"concat|set_zero|update_concat|copy_",
    "split_with_sizes": r"split|copy_",
    "split": r"copy_",
    "repeat": r"repeat|copy_",
    "zeros": r"full",
    "ones": r"full",
    "zeros_like": r"full",
    "ones_like": r"full",
    "full_like": r"full",
    "apply_rotary_emb": r"rotary_embedding",
    "apply_rotary_emb_hf": r"rotary_embedding",
    "choose_qparams_affine": r"choose_qparams",
    "quantize_per_tensor": r"(q8ta_)?quantize",
    "dequantize_per_tensor": r"(q8ta_)?dequantize|unpack_",
}
#: Shaders that prepare the input of a convolution or product, in the same call.
_PREPARING = re.compile(r"quantize_and_pack_(?!4w4c)|(conv2d_|q8ta_)?im2col|transpose_cast")
#: Calls that can run any number of shaders, and those that can run none.
_SEVERAL = {k.ATTENTION, "cat", "split", "split_with_sizes", "repeat", "native_group_norm"}
_NONE = {k.PREPACK, k.SCALAR, "choose_qparams_affine"}


def calls_of_shaders(kernels: Sequence[str], calls: Sequence[BackendOp]) -> list[set[int]]:
    """Return the calls that each shader has in some alignment. Copies must have been left out."""
    kinds = [k.call_kind(call.op) for call in calls]
    budget = AlignmentBudget()
    budget.spend(len(set(kernels)) * len(set(kinds)))

    def following(position: int) -> set[int]:
        """Return the calls that can run the next shader after this one; `len(calls)` is the end."""
        found = {position} if position >= 0 and kinds[position] in _SEVERAL else set()
        position += 1
        while position < len(calls) and kinds[position] in _NONE:
            found.add(position)
            position += 1
        budget.spend(len(found) + 1)
        return found | {position}

    main = [index for index, kernel in enumerate(kernels) if not _PREPARING.match(kernel)]
    runners = _kinds_by_kernel({kernels[index] for index in main}, set(kinds))
    options: dict[int, set[int]] = {}
    possible = following(-1)
    for index in main:
        kernel = kernels[index]
        options[index] = {at for at in possible - {len(calls)} if kinds[at] in runners[kernel]}
        if not options[index]:
            raise EventMismatchError(
                f"its shader {kernel} matches no call at that place in its blob"
            )
        possible = set().union(*map(following, options[index]))
    if len(calls) not in possible:
        raise EventMismatchError("it ran too few shaders for the calls in its blob")
    later = {len(calls)}
    found: list[set[int]] = []
    for index in reversed(range(len(kernels))):
        if index in options:
            later = {at for at in options[index] if following(at) & later}
        found.append(later - {len(calls)})
    return found[::-1]


def _kinds_by_kernel(kernels: set[str], kinds: set[str]) -> dict[str, set[str]]:
    """Return the kinds that can run each shader. One that fits none may be any that fits none."""
    patterns = {kind: _SHADERS.get(kind, f"(binary_|q8ta_)?{re.escape(kind)}") for kind in kinds}
    known = {name: {kind for kind in kinds if re.match(patterns[kind], name)} for name in kernels}
    others = kinds.difference(_NONE, *known.values())
    return {name: fitting or others for name, fitting in known.items()}
