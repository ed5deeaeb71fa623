"""Find a dump's debug buffer (given, printed with it, or beside it), and read its logged values."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.flatbuffer import F32, F64, I8, I32, I64, U8, U64, Table, root_table
from etdb.ingest.decoding.layout import checked_shape, flatbuffer_dtype, strided_tensor
from etdb.ingest.decoding.span import FormatError, Span, Tensor, named
from etdb.ingest.importers.base import Input
from etdb.ingest.records.dump import Dump, Logged
from etdb.notes import note, warn
from etdb.text.arguments import option
from etdb.text.paths import expand_home
from etdb.values.dtypes import Scalar

BUFFER_SUFFIX = ".debug.bin"
#: The names under which the Arm runner's two lines save their files.
_RUNNER_NAMES = {"etdump.bin": "debug_buffer.bin"}
_NO_CHAIN = 2**64 - 1
_INT, _BOOL, _FLOAT, _DOUBLE, _TENSOR, _LIST = range(1, 7)


def buffer_beside(dump: Path) -> Path | None:
    """Return the `X.debug.bin` beside `X.etdp`, unless it is a symlink out of the folder."""
    path = dump.with_name(_RUNNER_NAMES.get(dump.name, dump.stem + BUFFER_SUFFIX))
    folders = (dump.parent.resolve(), dump.resolve().parent)
    return path if path.is_file() and path.resolve().parent in folders else None


def is_buffer(path: Path) -> bool:
    """Return whether this is the debug buffer of a file beside it, and so is read with that."""
    dumps = [path.with_name(dump) for dump, own in _RUNNER_NAMES.items() if own == path.name]
    if path.name.endswith(BUFFER_SUFFIX):
        stem = path.name.removesuffix(BUFFER_SUFFIX)
        # Listing the folder for each buffer is slow, so try the usual name first.
        if (usual := path.with_name(f"{stem}.etdp")).exists() and buffer_beside(usual) == path:
            return True
        dumps = [other for other in path.parent.iterdir() if other.name.startswith(stem)]
    return any(dump != path and dump.exists() and buffer_beside(dump) == path for dump in dumps)


def with_buffer(dump: Dump, buffer: Span) -> Dump:
    """Return the dump with its logged values. Raise `FormatError` if the buffer does not match."""
    if dump.flatbuffer is None:
        return dump
    return replace(dump, logged=_read_logged(dump.flatbuffer, buffer))


def join_buffer(item: Input[Dump], given: str | os.PathLike[str] | bytes | None) -> Input[Dump]:
    """Return the input with its logged values, read from the `given` buffer or from its own."""
    dump = item.content
    if dump.flatbuffer is None:
        if given is not None:
            warn(f"{option('debug_buffer')} has no effect: {item.name} logs no values")
        return item
    if given is None and dump.debug_buffer is None:
        given = buffer_beside(expand_home(item.name)) if item.span.path else None
        if given is None:
            note(f"{item.name} logs values; to store them, load it with {option('debug_buffer')}")
            return item
    is_file = isinstance(given, str | os.PathLike)
    name = os.fsdecode(given) if given and is_file else f"the debug buffer of {item.name}"
    with named(name):
        if isinstance(given, str | os.PathLike):
            buffer = Span.of_file(expand_home(given))
        elif given is None and dump.debug_buffer:
            buffer = dump.debug_buffer
        else:
            buffer = Span.of_bytes(bytes(given or b""))
        return replace(item, content=with_buffer(dump, buffer))


def _read_logged(flatbuffer: Span, buffer: Span) -> list[Logged]:
    """Return the logged values. `flatbuffer` is the dump without its size prefix."""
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
    """Return an entry's values, with None for each that has no data."""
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
