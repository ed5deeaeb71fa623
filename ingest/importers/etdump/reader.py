"""Read ETDumps, the events that the ExecuTorch runtime records."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdb.ingest.decoding.flatbuffer import I32, U64
from etdb.ingest.decoding.flatbuffer_columns import Buffer, Tables, Texts, Vectors
from etdb.ingest.decoding.numbering import Numbering, RowNumbering
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.dump import STEP_EVENT, Allocation, Block, Dump, EventKey

_IDENTIFIER = b"ED00"
_UNSET = -1
_MAX_SIZE = 2**63 - 1
_BATCH_BLOCKS = 512  # Each block lies on pages of its own, which stay mapped until its batch ends.
#: Chain, instruction, name, delegate id, delegate id as text, and padding to whole words.
_RAW_KEY = struct.Struct("=5i4x")


class _BlockFields(NamedTuple):
    """The flatbuffer field numbers of a block, which differ between releases."""

    bundled_input: int | None
    allocators: int
    events: int


_CURRENT = _BlockFields(bundled_input=1, allocators=2, events=3)
_RELEASE_0_1 = _BlockFields(bundled_input=None, allocators=1, events=2)


def read_dump(span: Span) -> Dump:
    head = span.read(0, 12)
    if head[8:] == _IDENTIFIER:
        dump = _read_from_runtime(span.part(4, int.from_bytes(head[:4], "little"), "the dump"))
    elif head[4:8] == _IDENTIFIER:
        dump = _read_flatbuffer(span)
    else:
        raise FormatError("cut short or not an ETDump: it lacks the identifier ED00")
    if not dump.blocks:
        raise FormatError(
            "it holds no events, which happens when the runtime was built without the event "
            "tracer (EXECUTORCH_ENABLE_EVENT_TRACER) or the method was loaded without one"
        )
    return dump


def _read_from_runtime(span: Span) -> Dump:
    """Read a dump that is as long as its size prefix says, so any error means damage."""
    try:
        return _read_flatbuffer(span)
    except FormatError as error:
        raise FormatError(
            "damaged: it has its full length, but its events cannot be read. ExecuTorch 1.5.1's "
            "runtime writes such a dump when it logs float16 or bfloat16 values; if the model "
            "has those, record it again without logging values"
        ) from error


def _read_flatbuffer(span: Span) -> Dump:
    runs = Buffer(span).root().table_vectors(1)
    layout = _layout_of(runs)
    names, bundled_inputs, allocators, events = _read_blocks(runs, layout)

    samples = _Samples(int(events.counts.sum()))
    sample_counts = np.zeros(len(names), np.int64)
    allocator_names = _read_allocators(allocators)
    allocations: list[Allocation] = []
    allocated_at: list[int] = []  # For each allocation, the index of the next sample.
    logs_values = False
    for owners, batch in events.batches():
        is_timed, is_allocation, is_logged = map(batch.has, range(3))
        if is_allocation.any():
            allocated_at += (samples.count + np.cumsum(is_timed)[is_allocation]).tolist()
        samples.add(batch.tables(0))
        counts = np.diff(np.searchsorted(owners[is_timed], np.arange(owners[0], owners[-1] + 2)))
        sample_counts[owners[0] : owners[0] + len(counts)] += counts
        if is_allocation.any():
            allocations += _read_allocations(batch, owners, allocator_names)
        if is_logged.any():
            _check_debug_events(batch.tables(2), layout)
            logs_values = layout is _CURRENT
        span.release(0, span.size)

    ends = np.cumsum(sample_counts).tolist()
    dump = samples.dump(list(map(Block, names, bundled_inputs, [0, *ends], ends)), allocations)
    dump.flatbuffer = span if logs_values else None
    if any(key.name == STEP_EVENT for key in dump.keys):
        from etdb.ingest.importers.etdump.steps import split_inferences

        split_inferences(dump, allocated_at)
    return dump


def _layout_of(runs: Vectors) -> _BlockFields:
    """Detect the layout. Release 0.1 has its events in the field that later holds allocators."""
    for _, blocks in runs.batches(_BATCH_BLOCKS):
        if blocks.has(_CURRENT.events).any():
            return _CURRENT
        for _, items in blocks.table_vectors(_RELEASE_0_1.events).batches(1):
            return _CURRENT if _is_allocator(items) else _RELEASE_0_1
    return _CURRENT


def _is_allocator(item: Tables) -> bool:
    """Return whether a table holds only a name. An event's first field is a table instead."""
    if item.has(1).any() or item.has(2).any():
        return False
    try:
        name = item.strings(0)
    except FormatError:
        return False
    start, length = int(name.starts[0]), int(name.counts[0])
    return not length or item.buffer.span.read(start, length + 1).find(b"\0") == length


def _read_blocks(
    runs: Vectors, layout: _BlockFields
) -> tuple[list[str], list[int | None], Vectors, Vectors]:
    """Return the blocks' names, bundled inputs, and vectors of allocators and of events."""
    span = runs.buffer.span
    texts = Texts()
    names: list[int] = []
    inputs: list[int] = []
    allocators, events = [], []
    for _, blocks in runs.batches(_BATCH_BLOCKS):
        names += texts.numbers(blocks.strings(0)).tolist()
        if layout.bundled_input is None:
            inputs += [_UNSET] * len(blocks)
        else:
            inputs += blocks.scalars(layout.bundled_input, I32, _UNSET).tolist()
        allocators.append(blocks.table_vectors(layout.allocators))
        events.append(blocks.table_vectors(layout.events))
        span.release(0, span.size)
    decoded = texts.decoded()
    return (
        [decoded[name] for name in names],
        [None if index < 0 else index for index in inputs],
        Vectors.joined(runs.buffer, allocators),
        Vectors.joined(runs.buffer, events),
    )


class _Samples:
    """Gathers batches of profile events into the columns of a `Dump`."""

    def __init__(self, capacity: int) -> None:
        self.count = 0
        self._texts = Texts()
        self._metadata: dict[int, bytes] = {}
        self._raw_keys: Numbering[bytes] = Numbering()
        self._key_rows = RowNumbering(self._raw_keys, _RAW_KEY.size // 8)
        self._key_index: NDArray[np.int32] = np.empty(capacity, np.int32)
        self._start: NDArray[np.uint64] = np.empty(capacity, np.uint64)
        self._end: NDArray[np.uint64] = np.empty(capacity, np.uint64)

    def add(self, events: Tables) -> None:
        key_columns = [
            events.scalars(1, I32),
            events.scalars(2, I32, _UNSET),
            self._texts.numbers(events.strings(0)),
            events.scalars(3, I32, _UNSET),
            self._texts.numbers(events.strings(4)),
            np.zeros(len(events), np.int32),
        ]
        raw_keys = np.column_stack(key_columns).view(np.uint64)
        for row, content in events.vectors(5, 1).filled():
            self._metadata[self.count + row] = content
        rows = slice(self.count, self.count + len(events))
        self._key_index[rows] = self._key_rows.numbers(raw_keys)
        self._start[rows] = events.scalars(6, U64)
        self._end[rows] = events.scalars(7, U64)
        self.count = rows.stop

    def dump(self, blocks: list[Block], allocations: list[Allocation]) -> Dump:
        texts = self._texts.decoded()
        keys: Numbering[EventKey] = Numbering()
        renumbered = keys.numbers([_event_key(raw, texts) for raw in self._raw_keys])
        key_index = self._key_index[: self.count]
        if len(keys) < len(renumbered):  # Different bytes can mean the same key.
            key_index = renumbered[key_index]
        start, end = self._start[: self.count], self._end[: self.count]
        return Dump(blocks, list(keys), key_index, start, end, self._metadata, allocations)


def _event_key(raw: bytes, texts: list[str]) -> EventKey:
    chain, instruction, name, id_number, id_text = _RAW_KEY.unpack(raw)
    delegate_id = texts[id_text] or (None if id_number == _UNSET else id_number)
    return EventKey(chain, instruction, texts[name] or None, delegate_id)


def _read_allocators(allocators: Vectors) -> dict[tuple[int, int], str]:
    """Return the allocators' names by block and number. The runtime numbers them from 1."""
    texts = Texts()
    numbers: list[int] = []
    for _, batch in allocators.batches():
        numbers += texts.numbers(batch.strings(0)).tolist()
    decoded = texts.decoded()
    counts = enumerate(allocators.counts.tolist())
    keys = [(block, index + 1) for block, count in counts for index in range(count)]
    return {key: decoded[number] for key, number in zip(keys, numbers, strict=True)}


def _read_allocations(
    events: Tables, blocks: NDArray[np.intp], names: dict[tuple[int, int], str]
) -> list[Allocation]:
    allocations = events.tables(1)
    sizes = allocations.scalars(1, U64).tolist()
    if max(sizes) > _MAX_SIZE:
        raise FormatError(f"damaged: it records an allocation of {max(sizes):,} bytes")
    keys = zip(blocks[events.has(1)].tolist(), allocations.scalars(0, I32).tolist(), strict=True)
    return [Allocation(*key, names.get(key), size) for key, size in zip(keys, sizes, strict=True)]


def _check_debug_events(events: Tables, layout: _BlockFields) -> None:
    if layout is _RELEASE_0_1:  # Its values are structs, which lead nowhere else.
        events.vectors(2, 1)
        return
    events.strings(4)
    events.strings(5)
    _check_values(events.tables(2))


def _check_values(values: Tables) -> None:
    _check_tensors(values.tables(1))
    for _, tensors in values.tables(2).table_vectors(0).batches():
        _check_tensors(tensors)
    for field in range(3, 8):  # The scalars and the output flag, each in a table of its own.
        values.tables(field)


def _check_tensors(tensors: Tables) -> None:
    tensors.vectors(1, 8)  # Sizes.
    tensors.vectors(2, 8)  # Strides.
