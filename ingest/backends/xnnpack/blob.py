"""Read the graph and the constants in an XNNPACK delegate's blob."""

import struct
from typing import NamedTuple

from etdb.ingest.decoding.flatbuffer import U8, U16, U32, U64, Table, pick, root_table
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.program import BackendOp, BlobConstant

INSERTED = 65535  # The debug handle of a node that the backend's own passes made.

#: Each kind of node, in the order of its union's tags, with the slot that holds its result's id.
_NODES = (
    *[("Add", 2), ("FullyConnected", 3), ("Softmax", 1), ("Sigmoid", 1), ("StaticTranspose", 3)],
    *[("Clamp", 1), ("Conv2d", 18), ("Div", 2), ("StaticResizeBilinear2D", 3)],
    *[("StaticConstantPad", 4), ("AvgPooling2d", 11), ("Minimum", 2), ("DepthwiseConv2d", 18)],
    *[("MaxPooling2d", 11), ("Multiply", 2), ("Subtract", 2), ("Floor", 1), ("Convert", 1)],
    *[("GlobalAvgPooling2d", 1), ("StaticReshape", 3), ("ArgMaxPooling2d", 7), ("SquareRoot", 1)],
    *[("Ceiling", 1), ("Hardswish", 1), ("LeakyReLU", 2), ("Maximum", 2), ("Negate", 1)],
    *[("Square", 1), ("ELU", 2), ("Abs", 1), ("PReLU", 2), ("Concatenate2", 5)],
    *[("Concatenate3", 5), ("Concatenate4", 5), ("StaticSlice", 4)],
    *[("ScaledDotProductAttention", 5), ("BatchMatrixMultiply", 2), ("Concatenate5", 5)],
    *[("ConvTranspose2d", 18), ("ReciprocalSquareRoot", 1), ("Log", 1), ("Gelu", 1), ("Tanh", 1)],
    *[("Exp", 1), ("Sin", 1), ("Copy", 1), ("Cos", 1)],
)
_DTYPES = (
    *(None, "fp32", "fp16", "qint8", "quint8", "qint32", "qcint8", "qcint32", "qcint4"),
    *("qdint8", "qbint4", "qpint8", "int32", "pfp32", "bf16"),
)
#: How a constant of each of those types is stored, under torch's names.
_STORED_AS = {
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "quint8": "uint8",
    **dict.fromkeys(("qcint4", "qbint4"), "int4"),
    **dict.fromkeys(("qint8", "qcint8"), "int8"),
    **dict.fromkeys(("qint32", "qcint32", "int32"), "int32"),
}
_QUANTIZED_VALUE = 2
_USE_BYTES = 32  # What each use of a constant is charged, as values may repeat an id.
#: For each kind of quantization that can keep its scales among the constants, their index's slot.
_SCALE_SLOTS = {1: 2, 4: 4}
_BINARY = (
    *("Add", "Subtract", "Multiply", "Div"),
    *("Minimum", "Maximum", "PReLU", "BatchMatrixMultiply"),
)
#: The slots of a node's inputs, and their roles. Other nodes have one, just before their result.
_INPUTS = {
    "FullyConnected": {0: "operand", 1: "filter", 2: "bias"},
    **{
        op: {15: "operand", 16: "filter", 17: "bias"}
        for op in ("Conv2d", "DepthwiseConv2d", "ConvTranspose2d")
    },
    **{op: dict.fromkeys((0, 1), "operand") for op in _BINARY},
    **{f"Concatenate{n}": dict.fromkeys((1, 2, 3, 4, 7)[:n], "operand") for n in range(2, 6)},
    "ScaledDotProductAttention": dict.fromkeys(range(5), "operand"),
}
_HEADER = struct.Struct("<10xIIIQ")  # The offset and size of the graph, and of the weights.

Result = tuple[str | None, tuple[int, ...] | None]


class BlobValue(NamedTuple):
    dtype: str | None
    shape: tuple[int, ...]  # At its upper bound, if it is dynamic.
    is_external: bool  # An input or output of the delegate, which ExecuTorch allocates.
    is_constant: bool
    named_bytes: int  # Of its data and scales, if they are named data and so outside the blob.
    group_size: int  # The elements that share a scale in a quantization by blocks; otherwise 0.


class BlobNode(NamedTuple):
    op: str
    inputs: list[int]  # The ids of values. A missing bias has an id that no value has.
    result: int
    parameters: Table


def read_dataflow(blob: Span) -> tuple[dict[int, BlobValue], list[BlobNode]]:
    """Return the values by id, and the nodes in order. Every kind of node must be known."""
    graph = root_table(_flatbuffer(blob))
    named = [entry.integer(1, U64) if entry.has(2) else 0 for entry in graph.tables(8)]
    values = {}
    for value in graph.tables(2):
        tensor, quantized = _tensor_of(value)
        value_id, dtype, shape = _read_tensor(tensor)
        data = tensor.integer(3, U32)
        indices = (data, _scales_index(quantized)) if data else ()
        size = 0
        if indices and named:
            size = sum(pick(named, index, "constant") for index in indices if index)
        blocks = quantized.table(2) if quantized and dtype == "qbint4" else None
        group = blocks.integer(2, U32) if blocks else 0
        is_external = bool(tensor.integer(5, U32))
        values[value_id] = BlobValue(dtype, shape, is_external, bool(indices), size, group)
    nodes = []
    for node in graph.tables(1):
        tag, body = node.union(0, "a node")
        if not 0 < tag <= len(_NODES):
            raise FormatError(f"it has a kind of node, {tag}, that etdb does not know")
        op, slot = _NODES[tag - 1]
        inputs = [body.integer(each, U32) for each in _input_slots(op, slot)]
        nodes.append(BlobNode(op, inputs, body.integer(slot, U32), body))
    return values, nodes


def read_xnnpack(blob: Span) -> list[BackendOp]:
    """Return the nodes, in the order in which they run."""
    graph = root_table(_flatbuffer(blob))
    tensors = (_read_tensor(_tensor_of(value)[0]) for value in graph.tables(2))
    values: dict[int, Result] = {value_id: (dtype, shape) for value_id, dtype, shape in tensors}
    producers: dict[int, int] = {}  # The node that writes each value.
    ops = []
    for position, node in enumerate(graph.tables(1)):
        op, result = _read_node(node, values, producers)
        ops.append(op)
        if result is not None:
            producers[result] = position
    return ops


def read_sections(blob: Span) -> list[tuple[str, Span]]:
    """Return two sections: the header with the graph, and the weights."""
    graph, weights = _flatbuffer(blob), _weights(blob)
    end = weights.offset if weights.size else blob.offset + blob.size
    if end < graph.offset + graph.size:
        raise FormatError("damaged: its weights overlap its graph")
    return [("graph", blob.part(0, end - blob.offset)), ("weights", weights)]


def read_constants(blob: Span) -> list[BlobConstant]:
    """Return each constant once for each node that reads it."""
    graph = root_table(_flatbuffer(blob))
    stored = _constant_data(graph, _weights(blob))
    if len(stored) < 2:  # The first stands for none.
        return []
    readers: dict[int, list[tuple[str, int | None]]] = {}
    for position, node in enumerate(graph.tables(1)):
        for value_id, role in _inputs(node):
            readers.setdefault(value_id, []).append((role, position))
    constants = []
    for value in graph.tables(2):
        tensor, quantized = _tensor_of(value)
        data, scales = tensor.integer(3, U32), _scales_index(quantized)
        if not data and not scales:
            continue
        value_id, dtype, shape = _read_tensor(tensor)
        data_type = _STORED_AS.get(dtype or "")
        scale_type = "bfloat16" if dtype == "qbint4" else "float32"
        for role, reader in readers.get(value_id, [("operand", None)]):
            graph.budget.spend(_USE_BYTES)
            constants += [
                BlobConstant(pick(stored, index, "constant"), what, reader, shape, kind)
                for index, what, kind in ((data, role, data_type), (scales, "scales", scale_type))
                if index
            ]
    return constants


def _header(blob: Span) -> tuple[int, ...]:
    """Return the offset and size of the graph and of the weights. Early blobs are only a graph."""
    if blob.read(4, 4) != b"XH00":
        return 0, blob.size, 0, 0
    return _HEADER.unpack(blob.part(0, _HEADER.size, "its header").read())


def _weights(blob: Span) -> Span:
    _, _, offset, size = _header(blob)
    return blob.part(offset if size else 0, size, "its weights")


def _constant_data(graph: Table, weights: Span) -> list[Span | str]:
    """Return each constant's bytes or key. Releases keep them in the graph, after it or by name."""
    located = [
        entry.string(2) or weights.part(entry.integer(0, U64), entry.integer(1, U64), "a constant")
        for entry in graph.tables(8)
    ]
    return located or [buffer.blob(0) for buffer in graph.tables(6)]


def _tensor_of(value: Table) -> tuple[Table, Table | None]:
    """Return a value's tensor and, if it is quantized, the table around that."""
    tag, body = value.union(0, "a value")
    if tag == _QUANTIZED_VALUE:
        return body.required(0, "a quantized value's tensor"), body
    return body, None


def _scales_index(quantized: Table | None) -> int:
    """Return the index of a value's scales among the constants; 0 for none."""
    if quantized is None:
        return 0
    slot, parameters = _SCALE_SLOTS.get(quantized.integer(1, U8)), quantized.table(2)
    return parameters.integer(slot, U32) if slot and parameters else 0


def _inputs(node: Table) -> list[tuple[int, str]]:
    tag = node.integer(0, U8)
    if not 0 < tag <= len(_NODES):
        return []
    body, slots = node.required(1, "a node"), _input_slots(*_NODES[tag - 1])
    return [(body.integer(slot, U32), role) for slot, role in slots.items()]


def _input_slots(op: str, result_slot: int) -> dict[int, str]:
    return _INPUTS.get(op) or {result_slot - 1: "operand"}


def _flatbuffer(blob: Span) -> Span:
    offset, size, _, _ = _header(blob)
    graph = blob.part(offset, size, "its graph")
    if graph.read(4, 4) not in (b"XN00", b"XN01"):
        raise FormatError("it is not an XNNPACK graph of a version that etdb reads")
    return graph


def _read_tensor(tensor: Table) -> tuple[int, str | None, tuple[int, ...]]:
    """Return a tensor's id, type and shape."""
    number = tensor.integer(0, U16)
    dtype = _DTYPES[number] if number < len(_DTYPES) else f"unknown({number})"
    return tensor.integer(6, U32), dtype, tensor.integers(2, U32)


def _read_node(
    node: Table, values: dict[int, Result], producers: dict[int, int]
) -> tuple[BackendOp, int | None]:
    """Return the node, and the id of its result."""
    tag = node.integer(0, U8)
    handle = node.integer(2, U32)
    known_handle = None if handle == INSERTED else handle
    if not 0 < tag <= len(_NODES):
        return BackendOp(f"unknown({tag})", known_handle), None
    op, slot = _NODES[tag - 1]
    body = node.required(1, "a node")
    result = body.integer(slot, U32)
    dtype, shape = values.get(result, (None, None))
    is_bounded = node.table(3) is not None
    read = [body.integer(each, U32) for each in _input_slots(op, slot)]
    inputs = tuple([producers[value] for value in read if value in producers])
    return BackendOp(op, known_handle, dtype, shape, is_bounded=is_bounded, inputs=inputs), result
