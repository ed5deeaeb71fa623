"""Find a dump's debug buffer (given, printed with it, or beside it), and read its logged values."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.flatbuffer import F32, F64, I8, I32, I64, U8, U64, Table, root_table
from etdb.ingest.decoding.layout import checked_shape, flatbuffer_dtype, strided_tensor
from etdb.ingest.decoding.span import FormatError, Span, Tensor, named
from etdb.ingest.importers.base import Input
from etdb.ingest.records.dump import STEP_EVENT, Block, Dump, Logged, block_at, blocks_in_file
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
    return replace(dump, logged=_read_logged(dump.flatbuffer, buffer, dump.blocks))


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


def lacks_logged_values(dump: Dump) -> bool:
    """Return whether a dump's instructions logged values that came without their buffer.

    The runtime logs alike in every call, so only the block with the most events is read.
    """
    if dump.flatbuffer is None or dump.logged:
        return False
    in_file = zip(blocks_in_file(dump.blocks), root_table(dump.flatbuffer).tables(1), strict=True)
    first, table = max(in_file, key=lambda block: len(block[1].tables(3)))
    return any(entry.instruction is not None for entry in _entries(table, dump.blocks, first))


def _read_logged(flatbuffer: Span, buffer: Span, blocks: Sequence[Block]) -> list[Logged]:
    """Return the logged values. `flatbuffer` is the dump without its size prefix."""
    allowance = Allowance(flatbuffer.size + buffer.size)
    in_file = zip(blocks_in_file(blocks), root_table(flatbuffer).tables(1), strict=True)
    return [
        logged
        for first, table in in_file
        for number, entries in groupby(_entries(table, blocks, first), attrgetter("block"))
        for logged in _read_block(number, entries, buffer, allowance)
    ]


class _Entry(NamedTuple):
    """A debug event, which holds one value or a list of them."""

    block: int
    instruction: int | None  # None for an output of the method.
    starts_pass: bool  # It is the first that its instruction logs, this time that it runs.
    backend_event: str | None
    content: Table


def _entries(table: Table, blocks: Sequence[Block], number: int) -> Iterator[_Entry]:
    """Yield the debug events in one of the file's blocks, which begins with `blocks[number]`."""
    sample = blocks[number].first  # The index of the next one.
    is_stepped = number + 1 < len(blocks) and blocks[number + 1].continues
    current: int | None = -1
    stepped = None  # The instruction whose step is the latest sample.
    for event in table.tables(3):
        timing, debug = event.table(0), event.table(2)
        if timing is not None:
            sample += 1
            position = timing.integer(2, I32, -1)
            stepped = position if is_stepped and timing.string(0) == STEP_EVENT else None
            if stepped is not None or (current is not None and position != current):
                current = -1  # Its instruction is over, so the same one next is a new pass.
        if debug is None:
            continue
        instruction = None if debug.integer(0, U64) == _NO_CHAIN else debug.integer(1, I32, -1)
        content = debug.table(2)
        if content is None or instruction == -1:
            continue
        # A method's last step logs its outputs under its own number, and flags only the tensors.
        is_scalar = content.integer(0, I8) not in (_TENSOR, _LIST)
        if _is_method_output(content) or (is_scalar and instruction == stepped):
            instruction = None
        # A value comes before its instruction's sample, but an output after the method's last.
        number = block_at(blocks, number, sample - 1 if instruction is None else sample)
        yield _Entry(number, instruction, instruction != current, _backend_event(debug), content)
        current = instruction


def _read_block(
    number: int, entries: Iterable[_Entry], buffer: Span, allowance: Allowance
) -> Iterator[Logged]:
    passes: dict[int | None, int] = {}
    positions: dict[str | None, int] = {}
    for _, instruction, starts_pass, source, content in entries:
        if starts_pass or instruction not in passes:
            positions = {}
            passes[instruction] = passes.get(instruction, -1) + 1
        for value in _values(content, buffer, allowance):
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
