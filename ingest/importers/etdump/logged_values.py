"""The values that a dump logs, whose numbers lie in a separate debug buffer."""

from __future__ import annotations

from collections.abc import Iterator

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.flatbuffer import F32, F64, I8, I32, I64, U8, U64, Table, root_table
from etdb.ingest.decoding.layout import checked_shape, flatbuffer_dtype, strided_tensor
from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.records.dump import Logged
from etdb.values.dtypes import Scalar

_NO_CHAIN = 2**64 - 1
_INT, _BOOL, _FLOAT, _DOUBLE, _TENSOR, _LIST = range(1, 7)


def read_logged(flatbuffer: Span, buffer: Span) -> list[Logged]:
    """`flatbuffer` is the dump without its size prefix."""
    allowance = Allowance(flatbuffer.size + buffer.size)
    return [
        logged
        for number, block in enumerate(root_table(flatbuffer).tables(1))
        for logged in _read_block(number, block, buffer, allowance)
    ]


def _read_block(number: int, block: Table, buffer: Span, allowance: Allowance) -> Iterator[Logged]:
    passes: dict[int | None, int] = {}
    positions: dict[str | None, int] = {}
    current: int | None = -1
    for event in block.tables(3):
        timing, debug = event.table(0), event.table(2)
        if timing is not None and current is not None and timing.integer(2, I32, -1) != current:
            current = -1  # Another instruction ran, so the same one next is a new pass of a loop.
        if debug is None:
            continue
        instruction = None if debug.integer(0, U64) == _NO_CHAIN else debug.integer(1, I32, -1)
        entry = debug.table(2)
        if entry is None or instruction == -1:
            continue
        if _is_method_output(entry):
            instruction = None
        if instruction != current:
            current, positions = instruction, {}
            passes[instruction] = passes.get(instruction, -1) + 1
        source = _backend_event(debug)
        for value in _values(entry, buffer, allowance):
            positions[source] = position = positions.get(source, -1) + 1
            if value is not None:
                yield Logged(number, instruction, passes[instruction], position, source, value)


def _is_method_output(entry: Table) -> bool:
    flag = entry.table(7)
    return flag is not None and bool(flag.integer(0, U8))


def _backend_event(debug: Table) -> str | None:
    number = debug.integer(3, I32, -1)
    return debug.string(4) or (None if number == -1 else str(number))


def _values(entry: Table, buffer: Span, allowance: Allowance) -> list[Tensor | Scalar | None]:
    """None holds the place of a value that has no numbers."""
    kind = entry.integer(0, I8)
    if kind == _TENSOR:
        return [_tensor(entry.required(1, "a logged tensor"), buffer, allowance)]
    if kind == _LIST:
        items = entry.required(2, "a logged list").tables(0)
        return [_tensor(item, buffer, allowance) for item in items]
    if kind == _INT:
        return [entry.required(3, "a logged integer").integer(0, I64)]
    if kind == _FLOAT:
        return [entry.required(4, "a logged number").real(0, F32)]
    if kind == _DOUBLE:
        return [entry.required(5, "a logged number").real(0, F64)]
    if kind == _BOOL:
        return [bool(entry.required(6, "a logged boolean").integer(0, U8))]
    return [None]


def _tensor(tensor: Table, buffer: Span, allowance: Allowance) -> Tensor | None:
    dtype = flatbuffer_dtype(tensor.integer(0, I8))
    shape = checked_shape(tensor.integers(1, I64))
    offset = tensor.integer(3, I64)
    if 0 in shape:
        return Tensor(dtype, shape, Span.of_bytes(b""))
    if offset < 0 or dtype.startswith("unknown"):
        return None
    try:
        storage = buffer.part(offset, max(buffer.size - offset, 0))
        found = strided_tensor(storage, dtype, shape, tensor.integers(2, I64) or None)
    except FormatError as error:
        raise FormatError(
            f"too short for its dump, or not its own: it has {buffer.size:,} bytes, and the dump "
            f"logs a {dtype} tensor of shape {list(shape)} at byte {offset:,}"
        ) from error
    return allowance.name(allowance.view(found, buffer))
