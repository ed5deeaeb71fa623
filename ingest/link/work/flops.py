"""Count the FLOPs of convolutions, matrix products and attention, as torch's counter does.

A multiply-add is two. A bias, a scale, a softmax and a causal mask change nothing.
"""

import math
import re
from collections.abc import Callable
from functools import cache

from etdb.ingest.link.quantizers.flow import Node, Value
from etdb.ingest.link.work.sizes import Sizes
from etdb.values.operator_kinds import base_name, is_conversion

Formula = Callable[[Node, Sizes], int]


def _convolution(node: Node, sizes: Sizes) -> int:
    """Each element of the result takes one filter. Transposed, each of the input is given one."""
    is_transposed = "transpose" in node.op or node.arguments().get("transposed") is True
    each = node.inputs[0][1] if is_transposed else node.results[0]
    return 2 * sizes.elements(each) * math.prod(sizes.shape(node.inputs[1][1])[1:])


def _convolution_with_channels_last(node: Node, sizes: Sizes) -> int:
    """For Cortex-M's filters: depthwise [1, h, w, out], and transposed [out, h, w, in]."""
    each = node.inputs[0][1] if "transpose" in node.op else node.results[0]
    return 2 * sizes.elements(each) * math.prod(sizes.shape(node.inputs[1][1])[:3])


def _matrix_product(node: Node, sizes: Sizes) -> int:
    """Go by the left matrix, since the right may be transposed or packed."""
    left = node.input("mat1", "batch1", "mat") or node.inputs[0][1]
    return 2 * sizes.elements(node.results[0]) * sizes.shape(left)[-1]


def _attention(node: Node, sizes: Sizes, keys: int | None = None) -> int:
    *rows, value_width = sizes.shape(node.results[0])
    keys = sizes.shape(node.input("key"))[-2] if keys is None else keys
    return 2 * math.prod(rows) * keys * (sizes.shape(node.input("query"))[-1] + value_width)


def _cached_attention(node: Node, sizes: Sizes) -> int:
    return _attention(node, sizes, attended_keys(node, sizes)[0])


def key_cache(node: Node) -> Value | None:
    return node.input("key_cache", "_all_bases") or node.input("key")


def attended_keys(node: Node, sizes: Sizes) -> tuple[int, int]:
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


CACHED_ATTENTION = re.compile(r"llama\.(custom_sdpa|custom_quantized_sdpa|sdpa_with_kv_cache)\.")
_FORMULAS: dict[str, Formula] = {
    r"aten\.(_?convolution|conv(_transpose)?[123]d)\.": _convolution,
    r"cortex_m\.quantized_conv2d": _convolution,
    r"cortex_m\.quantized_(depthwise|transpose)_conv2d": _convolution_with_channels_last,
    r"aten\.(linear|matmul|(b|add|baddb|_int_|_scaled_)?mm|(add)?mv|dot)\.": _matrix_product,
    r"aten\._weight_int[48]pack_mm|quantized_decomposed\.mixed_(mm|linear)\.": _matrix_product,
    r"cortex_m\.quantized_(linear|batch_matmul)\.|torchao\._linear_8bit_act_": _matrix_product,
    r"aten\._?scaled_dot_product_(?!.*backward)": _attention,
    CACHED_ATTENTION.pattern: _cached_attention,
}
#: The libraries whose operators do about as much arithmetic as they have elements,
_PLAIN = re.compile(
    r"(aten|prims|dim_order_ops|executorch_prim|quantized_decomposed|cortex_m)\."
    r"|llama\.update_cache|torchao\._embedding_"
)
#: apart from those with one of these words in their names.
_HEAVY = re.compile(
    r"(^|_)(conv|convolution|[a-z]*mm|matmul|linear|[bt]r?ilinear$|attention|transformer|lstm|gru"
    r"|rnn|einsum|tensordot|inner|linalg|matrix|inverse|cholesky|svd|fft|i?stft|[cp]dist)(\dd)?(_|$)"
)


@cache
def formula_of(op: str) -> Formula | None:
    return next((each for pattern, each in _FORMULAS.items() if re.match(pattern, op)), None)


@cache
def has_no_products(op: str) -> bool:
    """Return whether an operator without a formula is known to need none."""
    return is_conversion(op) or bool(_PLAIN.match(op) and not _HEAVY.search(base_name(op)))
