"""The graph that the XNNPACK backend keeps in its delegate blob."""

from __future__ import annotations

import struct

from etdb.ingest.formats.flatbuffer import U8, U16, U32, Table, root_table
from etdb.ingest.formats.records.program import BackendOp
from etdb.ingest.formats.span import FormatError, Span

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
_QUANTIZED_VALUE = 2

Result = tuple[str | None, tuple[int, ...] | None]


def read_xnnpack(blob: Span) -> list[BackendOp]:
    """The nodes, in the order in which they run."""
    graph = root_table(_flatbuffer(blob))
    values = dict(map(_read_value, graph.tables(2)))
    return [_read_node(node, values) for node in graph.tables(1)]


def _flatbuffer(blob: Span) -> Span:
    head = blob.read(0, 18)
    if head[4:8] == b"XH00" and len(head) == 18:
        offset, size = struct.unpack_from("<II", head, 10)
        blob = blob.part(offset, size, "its graph")
    if blob.read(4, 4) not in (b"XN00", b"XN01"):
        raise FormatError("it is not an XNNPACK graph of a version that etdb reads")
    return blob


def _read_value(value: Table) -> tuple[int, Result]:
    tag, tensor = value.union(0, "a value")
    if tag == _QUANTIZED_VALUE:
        tensor = tensor.required(0, "a quantized value's tensor")
    number = tensor.integer(0, U16)
    dtype = _DTYPES[number] if number < len(_DTYPES) else f"unknown({number})"
    return tensor.integer(6, U32), (dtype, tensor.integers(2, U32))


def _read_node(node: Table, values: dict[int, Result]) -> BackendOp:
    tag = node.integer(0, U8)
    handle = node.integer(2, U32)
    known_handle = None if handle == INSERTED else handle
    if not 0 < tag <= len(_NODES):
        return BackendOp(f"unknown({tag})", known_handle)
    op, slot = _NODES[tag - 1]
    result = node.required(1, "a node").integer(slot, U32)
    return BackendOp(op, known_handle, *values.get(result, (None, None)))
