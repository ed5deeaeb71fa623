"""Read the calls and the constants in a Vulkan delegate's blob."""

import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from etdb.ingest.backends.vulkan import kinds as k
from etdb.ingest.decoding.flatbuffer import I8, I32, U8, U32, U64, Table, pick, root_table
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.program import BackendOp, BlobConstant
from etdb.values.dtypes import item_size

_HEADER = struct.Struct("<10xIIIQ")  # The offset and size of the graph, and of the weights.
_DTYPES = ("bool", "uint8", "int8", "int32", "float16", "float32", "float64", "int64")
_TENSOR, _VALUE_LIST = 5, 9  # Tags of the union of values.
_MOST_DIMENSIONS = 16
_USE_BYTES = 32  # What each use of a tensor is charged, as calls may share a long list.


class _Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    constant: int  # Its index among the constants; negative if it has none.
    allocation: int  # Tensors of one number take turns in one allocation; negative for its own.


class _OperatorCall(NamedTuple):
    name: str
    arguments: list[list[int]]  # The indices of the tensors in each argument.
    results: list[int]


class _Graph(NamedTuple):
    table: Table
    tensors: dict[int, _Tensor]  # By index among the values.
    calls: list[_OperatorCall]


def read_calls(blob: Span) -> list[BackendOp]:
    """Return the calls, in the order in which they run."""
    graph = _read_graph(blob)
    writers: dict[int, int] = {}
    ops = []
    for position, call in enumerate(graph.calls):
        read = (writers[index] for each in call.arguments for index in each if index in writers)
        dtype, shape = graph.tensors[call.results[0]][:2] if call.results else (None, None)
        ops.append(
            BackendOp(
                call.name,
                dtype=dtype,
                shape=shape,
                is_bounded=k.call_family(call.name) == "conv_with_clamp",
                inputs=tuple(dict.fromkeys(read)),
            )
        )
        writers.update(dict.fromkeys(call.results, position))
    return ops


def read_sections(blob: Span) -> list[tuple[str, Span]]:
    """Return two sections: the header with the graph, and the weights."""
    graph, weights = _parts(blob)
    end = weights.offset if weights.size else blob.offset + blob.size
    if end < graph.offset + graph.size:
        raise FormatError("damaged: its weights overlap its graph")
    return [("graph", blob.part(0, end - blob.offset)), ("weights", weights)]


def read_constants(blob: Span) -> list[BlobConstant]:
    """Return each constant once for each call that computes with it."""
    graph = _read_graph(blob)
    _, weights = _parts(blob)
    stored = [
        entry.string(2) or weights.part(entry.integer(0, U64), entry.integer(1, U64), "a constant")
        for entry in graph.table.tables(5)
    ]
    unread = {index for index, tensor in graph.tensors.items() if tensor.constant >= 0}
    found = []
    for index, role, position, shape, dtype in _uses(graph):
        unread.discard(index)
        data = pick(stored, graph.tensors[index].constant, "constant")
        found.append(BlobConstant(data, role, position, shape, dtype))
    for dtype, shape, constant, _ in (graph.tensors[index] for index in sorted(unread)):
        found.append(
            BlobConstant(pick(stored, constant, "constant"), "operand", None, shape, dtype)
        )
    return found


class TensorBytes(NamedTuple):
    """The sizes of a blob's tensors, before a texture's padding."""

    weights: int
    activations: int
    inputs_and_outputs: int


def read_tensor_bytes(blob: Span) -> TensorBytes:
    graph = _read_graph(blob)
    prepacking = (call for call in graph.calls if k.call_kind(call.name) == k.PREPACK)
    copies = {index for call in prepacking for index in call.results}  # Of constants.
    weights = 0
    allocations: dict[int, int] = {}
    for index, tensor in graph.tensors.items():
        if tensor.constant >= 0:
            weights += _bytes(tensor)
        elif index not in copies:
            number = tensor.allocation if tensor.allocation >= 0 else -1 - index
            allocations[number] = max(allocations.get(number, 0), _bytes(tensor))
    passed = (graph.tensors.get(i) for slot in (3, 4) for i in graph.table.integers(slot, U32))
    staged = sum(_bytes(tensor) for tensor in passed if tensor)
    return TensorBytes(weights, sum(allocations.values()), staged)


def _bytes(tensor: _Tensor) -> int:
    width = item_size(tensor.dtype)
    if width is None or len(tensor.shape) > _MOST_DIMENSIONS:
        raise FormatError("it has a tensor of a type or a shape that etdb does not know")
    return width * math.prod(tensor.shape)


def _uses(graph: _Graph) -> Iterator[tuple[int, str, int, tuple[int, ...], str]]:
    """Yield each use of a constant tensor: its index, role, reader, shape and stored type."""
    # For each constant, and each copy of one on the GPU, the index of the constant's tensor.
    origins = {index: index for index, tensor in graph.tensors.items() if tensor.constant >= 0}
    for position, call in enumerate(graph.calls):
        read = [
            (number, origins[index])
            for number, argument in enumerate(call.arguments)
            for index in argument
            if index in origins
        ]
        if k.call_kind(call.name) in (k.PREPACK, k.CLONE):
            origins.update((result, index) for result in call.results for _, index in read[:1])
            continue
        weights = k.weights_of(call.name)
        roles = {number: role for role, number in weights._asdict().items()} if weights else {}
        filter_shape = None
        for number, index in read:  # A filter comes before its scales and sums.
            role = roles.get(number, "operand")
            dtype, shape, *_ = graph.tensors[index]
            if role == "filter":
                if k.packs_four_bits(call.name) and shape:
                    dtype, shape = "int4", (*shape[:-1], 2 * shape[-1])
                filter_shape = shape
            elif role in ("scales", "sums"):
                shape = filter_shape or shape
            yield index, role, position, shape, dtype


def _parts(blob: Span) -> tuple[Span, Span]:
    """Return the flatbuffer, and the weights that follow it. Later releases name their weights."""
    if blob.read(4, 4) != b"VH00":
        raise FormatError("it is not a Vulkan graph of a version that etdb reads")
    *graph, weights_offset, size = _HEADER.unpack(blob.part(0, _HEADER.size, "its header").read())
    return blob.part(*graph), blob.part(weights_offset if size else 0, size, "its weights")


def _read_graph(blob: Span) -> _Graph:
    flatbuffer, _ = _parts(blob)
    if flatbuffer.read(4, 4) != b"VK00":
        raise FormatError("it is not a Vulkan graph of a version that etdb reads")
    table = root_table(flatbuffer)
    tensors, members = {}, []
    for index, value in enumerate(table.tables(2)):
        tag = value.integer(0, U8)
        if tag == _TENSOR:
            tensors[index] = _read_tensor(value.required(1, "a tensor"))
        is_list = tag == _VALUE_LIST
        members.append(value.required(1, "a list").integers(0, I32) if is_list else (index,))
    calls = []
    for call in table.tables(1):
        arguments = []
        for index in call.integers(2, I32):
            held = pick(members, index, "value")
            table.budget.spend(_USE_BYTES * len(held))
            arguments.append([member for member in held if member in tensors])
        results = arguments.pop() if arguments else []
        calls.append(_OperatorCall(call.string(1), arguments, results))
    return _Graph(table, tensors, calls)


def _read_tensor(tensor: Table) -> _Tensor:
    number = tensor.integer(0, I8)
    dtype = _DTYPES[number] if 0 <= number < len(_DTYPES) else f"unknown({number})"
    return _Tensor(dtype, tensor.integers(1, U32), tensor.integer(2, I32), tensor.integer(3, I32))
