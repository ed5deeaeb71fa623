"""How Vulkan's calls relate to a graph's operators. A call and its source have the same *kind*."""

import re
from functools import cache
from typing import NamedTuple

from etdb.ingest.records.kernels import op_family

CONVOLUTION, PRODUCT, ATTENTION, VIEW, CAST = "convolution", "product", "attention", "view", "_to"
CLONE, PREPACK, RMS_NORM, SCALAR = "clone", "prepack", "rms_norm", "scalar"

#: The kinds that cover several families. Any other family is a kind of its own.
_KINDS = {
    CONVOLUTION: r"convolution|conv_with_clamp|(q8ta_)?conv[12]d.*",
    PRODUCT: r"(add|b)?mm|matmul|_weight_int8pack_mm|(q8ta_)?linear.*",
    ATTENTION: r"sdpa_with_kv_cache|custom_sdpa",
    VIEW: r"view|_unsafe_view|reshape|squeeze|unsqueeze",
    "embedding": r"embedding.*",
    "batch_norm": r".*batch_norm.*",
    SCALAR: r"scalar .*|sym_size|select_as_symint",
}
WEIGHTED = (CONVOLUTION, PRODUCT)
#: The backend can drop these operators, or fuse them into a neighbour.
REMOVABLE = {
    *(VIEW, CAST, CLONE, "alias", "detach", "lift_fresh", "copy", "expand", "permute", "t"),
    *("batch_norm", "relu", "hardtanh", "update_cache"),
    *(
        f"{step}_{scheme}"
        for step in ("quantize", "dequantize")
        for scheme in ("per_tensor", "per_channel", "per_token", "per_channel_group", "affine")
    ),
}
#: Merging views can reshape an elementwise operator's result, but never that of one of these.
KEEP_SHAPE = {*WEIGHTED, "add", "sub", "mul", "div", "permute", "slice", "cat"}
#: These take no bias, so the backend adds a call to `add` after them.
WITHOUT_BIAS = {"_weight_int8pack_mm", "linear_qcs4w"}


class Weights(NamedTuple):
    """The positions of a call's weights among its arguments."""

    filter: int
    bias: int | None = None
    scales: int | None = None
    sums: int | None = None


_WEIGHTS = {
    r"convolution|conv_with_clamp|linear|.*batch_norm.*|native_group_norm": Weights(1, bias=2),
    r"native_layer_norm": Weights(2, bias=3),
    r"mm": Weights(1),
    r"addmm": Weights(2, bias=0),
    r"embedding": Weights(0),
    r"embedding_q4gsw": Weights(0, scales=1),
    r"_weight_int8pack_mm|linear_qcs4w": Weights(1, scales=2),
    r"linear_weight_int4": Weights(1, scales=3),
    r"linear_q4gsw": Weights(1, scales=2, bias=4),
    r"linear_dq8ca_q4gsw": Weights(3, sums=4, scales=5, bias=7),
    r"(linear|conv2d)_q8ta_q8csw": Weights(3, sums=4, scales=5, bias=6),
    r"q8ta_(linear|conv2d).*|conv2d_q8ta_q8csw_q8to.*": Weights(3, sums=4, scales=5, bias=8),
}


@cache
def call_family(name: str) -> str:
    """Return a call's family. Its name may lack a namespace, as `update_cache.default` does."""
    *qualifiers, _ = name.split(".")
    return op_family(f"aten.{qualifiers[-1]}") if qualifiers else f"scalar {name}"


def call_kind(name: str) -> str:
    return _kind(call_family(name))


def operator_kind(op: str) -> str:
    return _kind(op_family(op))


@cache
def _kind(family: str) -> str:
    found = (kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, family))
    return next(found, family.removeprefix("q8ta_"))


@cache
def weights_of(name: str) -> Weights | None:
    family = call_family(name)
    return next((at for pattern, at in _WEIGHTS.items() if re.fullmatch(pattern, family)), None)


def has_scales(name: str) -> bool:
    """Return whether a call reads a quantized filter."""
    weights = weights_of(name)
    return weights is not None and weights.scales is not None


def packs_four_bits(name: str) -> bool:
    """Return whether a call's filter holds two 4-bit values in each byte."""
    return any(mark in name for mark in ("q4gsw", "qcs4w", "weight_int4"))
