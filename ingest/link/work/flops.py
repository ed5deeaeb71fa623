"""Count the FLOPs of convolutions, matrix products and attention, as torch's counter does.

A multiply-add is two. A bias, a scale, a softmax and a causal mask change nothing.
"""

import math
from collections.abc import Callable
from functools import cache

from etdb.ingest.link.quantizers.flow import StageNode, StageValue
from etdb.ingest.link.work.sizes import Sizes
from etdb.values.operator_kinds import base_name, is_conversion

Formula = Callable[[StageNode, Sizes], int]


def _convolution(node: StageNode, sizes: Sizes) -> int:
    """Each element of the result takes one filter. Transposed, each of the input is given one."""
    is_transposed = "transpose" in node.op or node.arguments().get("transposed") is True
    each = node.inputs[0][1] if is_transposed else node.results[0]
    return 2 * sizes.elements(each) * math.prod(sizes.shape(node.inputs[1][1])[1:])


def _convolution_with_channels_last(node: StageNode, sizes: Sizes) -> int:
    """For Cortex-M's filters: depthwise [1, h, w, out], and transposed [out, h, w, in]."""
    each = node.inputs[0][1] if "transpose" in node.op else node.results[0]
    return 2 * sizes.elements(each) * math.prod(sizes.shape(node.inputs[1][1])[:3])


def _matrix_product(node: StageNode, sizes: Sizes) -> int:
    """Go by the left matrix, since the right may be transposed or packed."""
    left = node.input("mat1", "batch1", "mat") or node.inputs[0][1]
    return 2 * sizes.elements(node.results[0]) * sizes.shape(left)[-1]


def _attention(node: StageNode, sizes: Sizes, keys: int | None = None) -> int:
    *rows, value_width = sizes.shape(node.results[0])
    keys = sizes.shape(node.input("key"))[-2] if keys is None else keys
    return 2 * math.prod(rows) * keys * (sizes.shape(node.input("query"))[-1] + value_width)


def _cached_attention(node: StageNode, sizes: Sizes) -> int:
    return _attention(node, sizes, attended_keys(node, sizes)[0])


def key_cache(node: StageNode) -> StageValue | None:
    return node.input("key_cache", "_all_bases") or node.input("key")


def attended_keys(node: StageNode, sizes: Sizes) -> tuple[int, int]:
    """Return how many keys the LLM exporter's attention reads, and how many its cache holds.

    Under a mask it reads them all, and otherwise those up to its last token.
    """
    arguments = node.arguments()
    axis = 2 if arguments.get("is_seq_at_dim_2") else 1
    capacity = sizes.shape(key_cache(node))[axis]
    if node.input("attn_mask"):
        return capacity, capacity
    start = arguments.get("start_pos")
    start = start if isinstance(start, int) else sizes.position(bound=capacity)
    return min(start + sizes.shape(node.input("query"))[axis], capacity), capacity


CACHED_ATTENTION = (
    "llama.custom_sdpa.",
    "llama.custom_quantized_sdpa.",
    "llama.sdpa_with_kv_cache.",
)
#: How the names of each formula's operators begin. Every load would pay to compile patterns.
_FORMULAS: dict[Formula, str] = {
    _convolution: (
        "aten.convolution. aten._convolution. aten.conv1d. aten.conv2d. aten.conv3d. "
        "aten.conv_transpose cortex_m.quantized_conv2d"
    ),
    _convolution_with_channels_last: (
        "cortex_m.quantized_depthwise_conv2d cortex_m.quantized_transpose_conv2d"
    ),
    _matrix_product: (
        "aten.linear. aten.matmul. aten.mm. aten.bmm. aten.addmm. aten.baddbmm. aten.mv. aten.dot. "
        "aten.addmv. aten._int_mm. aten._scaled_mm. aten._weight_int4pack_mm "
        "aten._weight_int8pack_mm quantized_decomposed.mixed_ torchao._linear_8bit_act_ "
        "aten.linalg_matmul. cortex_m.quantized_linear. cortex_m.quantized_batch_matmul."
    ),
    _attention: (
        "aten.scaled_dot_product_attention. aten._scaled_dot_product_attention_math. "
        "aten._scaled_dot_product_flash_attention. aten._scaled_dot_product_efficient_attention. "
        "aten._scaled_dot_product_flash_attention_for_cpu."
    ),
    _cached_attention: " ".join(CACHED_ATTENTION),
}
#: The other operators whose names begin so do about as much arithmetic as they have elements,
_PLAIN = (
    "aten. prims. dim_order_ops. executorch_prim. quantized_decomposed. cortex_m. "
    "llama.update_cache torchao._embedding_ torchao._shared_embedding_"
)
#: unless one of these words is in their name.
_HEAVY = (
    "conv conv2d conv3d convolution mm addmm addbmm matmul linear attention transformer lstm gru "
    "rnn einsum tensordot inner linalg matrix inverse cholesky svd fft stft istft cdist pdist "
    "bilinear trilinear vdot det logdet slogdet pinverse qr lu solve"
)


def _begins_with(op: str, starts: str) -> bool:
    return op.startswith(tuple(starts.split()))


@cache
def formula_of(op: str) -> Formula | None:
    return next((each for each, starts in _FORMULAS.items() if _begins_with(op, starts)), None)


@cache
def has_no_products(op: str) -> bool:
    """Return whether an operator without a formula is known to need none."""
    name = base_name(op)
    is_heavy = name != "linalg_vector_norm" and set(name.split("_")) & set(_HEAVY.split())
    return is_conversion(op) or (_begins_with(op, _PLAIN) and not is_heavy)
