"""Estimate what XNNPACK allocates for a delegate, by following its runtime over the blob's graph.

Sizes are for a 64-bit processor. docs/memory.md gives the method, and
docs/evidence.md its measured error.
"""

import math
from collections.abc import Mapping

from etdb.ingest.backends.base import MemoryUse
from etdb.ingest.backends.xnnpack.blob import BlobNode, BlobValue, read_dataflow
from etdb.ingest.backends.xnnpack.workspace import (
    WorkspaceBlock,
    planned_size,
    round_up,
    tensor_blocks,
)
from etdb.ingest.decoding.flatbuffer import U32
from etdb.ingest.decoding.span import FormatError, Span
from etdb.store import ram

_BITS = {
    **dict.fromkeys(("fp32", "pfp32", "qint32", "qcint32", "int32"), 32),
    **dict.fromkeys(("fp16", "bf16"), 16),
    **dict.fromkeys(("qint8", "quint8", "qcint8", "qdint8", "qpint8"), 8),
    **dict.fromkeys(("qcint4", "qbint4"), 4),
}
_POINTER_BYTES = 8
#: The output channels that a kernel computes at once: 8 to 16 on NEON and AVX2, more on AVX-512.
_CHANNEL_TILE = 16
#: The inputs that an integer kernel reads at once.
_INTEGER_DEPTH = 8
#: The window sizes of depthwise kernels. A larger window runs as a grouped convolution.
_DEPTHWISE_TILES = (3, 4, 9, 25)
#: From XNNPACK's structures: an operator with its parameters and contexts, and a value.
_NODE_BYTES, _VALUE_BYTES = 1536, 160

_CONVOLUTIONS = ("Conv2d", "DepthwiseConv2d", "ConvTranspose2d")
_WITH_FILTER = ("FullyConnected", *_CONVOLUTIONS)
_POOLS = ("MaxPooling2d", "AvgPooling2d", "ArgMaxPooling2d")

_REASONS = {
    ram.PACKED: "filters and biases in its kernels' layout; no weights cache is assumed",
    "constants": "operands that it reads in place",
    ram.WORKSPACE: "the tensors inside delegates, which share one block",
    "indirection buffers": "a pointer for each element of a convolution's or a pool's windows",
    "tables": "its operators and values",
    ram.LOADING: "a delegate's stored weights stay in RAM until they are packed",
}

Values = Mapping[int, BlobValue]


def estimate_memory(blob: Span) -> list[MemoryUse]:
    values, nodes = read_dataflow(blob)
    _require_sound(values, nodes)
    packed, blocks = 0, tensor_blocks(values, nodes, _bytes)
    for position, node in enumerate(nodes):
        if size := _packed_bytes(node, values):
            if values[node.inputs[1]].is_constant:
                packed += size
            else:  # It is packed again in each call.
                blocks.append(WorkspaceBlock(size, position, position))
    freed = {id_ for node in nodes if node.op in _WITH_FILTER for id_ in node.inputs[1:]}
    kept = sum(value.named_bytes for id_, value in values.items() if id_ not in freed)
    stored = sum(value.named_bytes for value in values.values())
    largest = max(blocks, key=lambda block: block.size).first if blocks else None
    sizes = (
        (ram.PACKED, packed, ram.KEPT, None),
        ("constants", kept, ram.KEPT, None),
        (ram.WORKSPACE, planned_size(blocks), ram.GROWING, largest),
        ("indirection buffers", sum(_indirection(n, values) for n in nodes), ram.RUNNING, None),
        ("tables", _NODE_BYTES * len(nodes) + _VALUE_BYTES * len(values), ram.KEPT, None),
        (ram.LOADING, blob.size + stored - kept, ram.WHILE_LOADING, None),
    )
    return [
        MemoryUse(kind, size, ram.ESTIMATED, lifetime, _REASONS[kind], position)
        for kind, size, lifetime, position in sizes
        if size
    ]


def _require_sound(values: Values, nodes: list[BlobNode]) -> None:
    """Reject what the estimate cannot follow, as XNNPACK itself would."""
    for value in values.values():
        if value.dtype not in _BITS:
            raise FormatError(f"it has a type, {value.dtype}, that etdb does not know")
        if len(value.shape) > 8:
            raise FormatError(f"damaged: it has a tensor of {len(value.shape):,} dimensions")
    for node in nodes:
        needed = node.inputs[:2] if node.op in _WITH_FILTER else node.inputs
        if not all(id_ in values for id_ in (*needed, node.result)):
            raise FormatError(f"damaged: its {node.op} refers to a value that it does not have")


def _bytes(value: BlobValue) -> int:
    return math.prod(value.shape) * _BITS[value.dtype or ""] // 8


def _packed_bytes(node: BlobNode, values: Values) -> int:
    """Return the size of a node's second operand in its kernel's layout, or 0 if it has none."""
    if node.op not in _WITH_FILTER and node.op != "BatchMatrixMultiply":
        return 0
    weight = values[node.inputs[1]]
    *outer, rows, columns = (1, 1, *weight.shape)
    if node.op == "BatchMatrixMultiply":
        return math.prod(outer) * _matrix_bytes(weight, columns, rows)
    if node.op == "FullyConnected":
        return _matrix_bytes(weight, rows, columns)
    height, width, inputs, outputs, groups = _integers(node, 4, 5, 10, 11, 12)
    if tile := _depthwise_tile(node):
        return _matrix_bytes(weight, groups, 1, tile, depth_tile=1)
    return groups * _matrix_bytes(weight, outputs, inputs, height * width)


def _matrix_bytes(
    weight: BlobValue, channels: int, depth: int, window: int = 1, depth_tile: int = _INTEGER_DEPTH
) -> int:
    """Return a packed matrix's size. Each channel has its weights, a bias, and any scales."""
    bits = _BITS[weight.dtype or ""]
    if bits > 8:
        each = (window * depth + 1) * bits // 8
    else:
        block_scales = 2 * (depth // weight.group_size) if weight.group_size else 0
        each = window * round_up(depth, depth_tile) * bits // 8 + block_scales + 4 + 4
    return round_up(channels, _CHANNEL_TILE) * each


def _depthwise_tile(node: BlobNode) -> int | None:
    """Return the window size of the depthwise kernel that runs a convolution, if one does."""
    height, width, inputs, outputs = _integers(node, 4, 5, 10, 11)
    if node.op == "ConvTranspose2d" or (inputs, outputs) != (1, 1):
        return None
    return next((tile for tile in _DEPTHWISE_TILES if tile >= height * width), None)


def _indirection(node: BlobNode, values: Values) -> int:
    """Return the size of the table through which a node finds its windows' pixels."""
    _, rows, columns, _ = (0, 0, 0, 0, *values[node.result].shape)[-4:]
    if node.op == "StaticResizeBilinear2D":  # Four corners, and two float weights.
        return rows * columns * (4 * _POINTER_BYTES + 2 * 4)
    if node.op not in _CONVOLUTIONS and node.op not in _POOLS:
        return 0
    height, width, down, across = _integers(node, 4, 5, 6, 7)
    if node.op == "ArgMaxPooling2d":  # Its stride is its window.
        across = width
    if node.op in _POOLS or _depthwise_tile(node):  # Windows in a row share their columns.
        pointers = rows * height * (width + max(columns - 1, 0) * min(across, width))
    elif node.op == "ConvTranspose2d":  # Each output pixel uses one phase of the filter.
        pointers = rows * columns * height * width // max(down * across, 1)
    elif (height, width, down, across) == (1, 1, 1, 1) and not any(_integers(node, 0, 1, 2, 3)):
        pointers = 0  # It runs as a matrix product.
    else:
        pointers = rows * columns * height * width
    return pointers * _POINTER_BYTES


def _integers(node: BlobNode, *slots: int) -> list[int]:
    return [node.parameters.integer(slot, U32) for slot in slots]
