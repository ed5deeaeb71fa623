"""Read many flatbuffer tables of one type a field at a time, with numpy, checking every access.

`slot` and `kind` mean the same as in `flatbuffer.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from etdb.ingest.decoding.flatbuffer import (
    I32,
    U16,
    U32,
    Budget,
    bad_table,
    decode_string,
    out_of_bounds,
)
from etdb.ingest.decoding.numbering import Numbering, number_items
from etdb.ingest.decoding.span import Span

Integers = NDArray[np.int64]

_BATCH_TABLES = 1 << 14  # Few enough that a batch's temporaries stay in the processor's cache.
_BATCH_TEXT_BYTES = 4 << 20
_TABLE_BYTES = 128  # Charged for each table in a vector, which takes at least 8 bytes of the file.


class Texts:
    """Numbers the distinct strings of a buffer. 0 is the empty string."""

    def __init__(self) -> None:
        self._raw: Numbering[bytes] = Numbering({b"": 0})

    def numbers(self, strings: Vectors) -> NDArray[np.int32]:
        numbers = np.zeros(len(strings.counts), np.int32)
        for rows, length in _rows_by_length(strings.counts):
            raw = strings.buffer.unaligned_view(f"V{length}")[strings.starts[rows]]
            numbers[rows] = number_items(self._raw, raw)
        return numbers

    def decoded(self) -> list[str]:
        """Return the strings by number. Two that were not valid UTF-8 may decode to the same."""
        return [decode_string(raw) for raw in self._raw]


def _rows_by_length(lengths: Integers) -> Iterator[tuple[NDArray[np.intp], int]]:
    """Yield batches of rows whose strings have one length, and so can be copied as one array."""
    for length in filter(None, _distinct(lengths)[0].tolist()):
        rows = np.flatnonzero(lengths == length)
        step = max(1, _BATCH_TEXT_BYTES // length)
        for first in range(0, len(rows), step):
            yield rows[first : first + step], length


class Buffer:
    """The flatbuffer that fills `span`."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.budget = Budget(span.size)

    def root(self) -> Tables:
        return Tables(self, self.follow(np.zeros(1, np.int64)))

    def unaligned_view(self, kind: str) -> NDArray[Any]:
        """Return a view whose item `n` is the value that starts at byte `n`, aligned or not."""
        dtype = np.dtype("<" + kind)
        count = max(0, self.span.size - dtype.itemsize + 1)
        return np.ndarray((count,), dtype, self.span.view, strides=(1,))

    def gather(self, kind: str, positions: Integers) -> NDArray[Any]:
        """Return the values at `positions`, which must not be negative."""
        try:
            return self.unaligned_view(kind)[positions]
        except IndexError:
            raise out_of_bounds() from None

    def follow(self, positions: Integers) -> Integers:
        """Return the targets of the relative offsets stored at `positions`."""
        targets: Integers = positions + self.gather(U32, positions)
        return targets

    def check_ends(self, ends: Integers) -> None:
        if ends.max(initial=0) > self.span.size:
            raise out_of_bounds()


def _distinct(values: Integers) -> tuple[Integers, NDArray[np.intp]]:
    """Return `np.unique` with its inverse, avoiding the sort if the values are close together."""
    least = values.min(initial=np.iinfo(np.int64).max)
    if not len(values) or values.max() - least > len(values):
        return np.unique(values, return_inverse=True)
    above = values - least
    is_present = np.bincount(above) > 0
    return np.flatnonzero(is_present) + least, (np.cumsum(is_present) - 1).take(above)


class Tables:
    """The tables at `positions`. Each field comes as an array with a row for each table."""

    def __init__(self, buffer: Buffer, positions: Integers) -> None:
        self.buffer = buffer
        self._positions = positions
        vtables = positions - buffer.gather(I32, positions)
        if vtables.min(initial=0) < 0:
            raise out_of_bounds()
        # Tables share a handful of vtables, each of which is checked and read once.
        self._vtables, self._which = _distinct(vtables)
        self._lengths = buffer.gather(U16, self._vtables)
        if self._lengths.min(initial=4) < 4 or (self._lengths & 1).any():
            raise bad_table()
        buffer.check_ends(self._vtables + self._lengths)
        buffer.check_ends(positions + buffer.gather(U16, self._vtables + 2).take(self._which))

    def __len__(self) -> int:
        return len(self._positions)

    def has(self, slot: int) -> NDArray[np.bool_]:
        return self._offsets(slot).astype(np.bool_).take(self._which)

    def scalars(self, slot: int, kind: str, default: int = 0) -> NDArray[Any]:
        rows, fields = self._fields(slot)
        if len(fields) == len(self):
            return self.buffer.gather(kind, fields)
        values = np.full(len(self), default, kind)
        values[rows] = self.buffer.gather(kind, fields)
        return values

    def tables(self, slot: int) -> Tables:
        """Return the tables in a field, with a row only for those present: see `has`."""
        return Tables(self.buffer, self.buffer.follow(self._fields(slot)[1]))

    def vectors(self, slot: int, width: int) -> Vectors:
        """Return the vectors of `width`-byte items in a field. An absent one is empty."""
        rows, fields = self._fields(slot)
        targets = self.buffer.follow(fields)
        starts, counts = np.zeros((2, len(self)), np.int64)
        starts[rows] = targets + 4
        counts[rows] = self.buffer.gather(U32, targets)
        self.buffer.check_ends(starts + counts * width)
        self.buffer.budget.spend(int(counts.sum()) * width)
        return Vectors(self.buffer, starts, counts)

    def table_vectors(self, slot: int) -> Vectors:
        """Return the vectors of tables in a field, charging the budget before any allocation."""
        vectors = self.vectors(slot, 4)
        self.buffer.budget.spend(int(vectors.counts.sum()) * _TABLE_BYTES)
        return vectors

    def strings(self, slot: int) -> Vectors:
        strings = self.vectors(slot, 1)
        self.buffer.check_ends(strings.starts + (strings.counts | 3) + 1)  # Terminator and padding.
        return strings

    def _offsets(self, slot: int) -> NDArray[np.uint16]:
        """Return a field's offset in each vtable, or 0 where it is absent."""
        entry = 4 + 2 * slot
        listed = self._lengths > entry
        offsets: NDArray[np.uint16] = self.buffer.gather(U16, (self._vtables + entry) * listed)
        return offsets * listed

    def _fields(self, slot: int) -> tuple[NDArray[np.intp] | slice, Integers]:
        """Return the rows that have a field, and its offset in the buffer for each."""
        by_vtable = self._offsets(slot)
        if not by_vtable.any():
            return slice(0), self._positions[:0]
        offsets = by_vtable.take(self._which)
        rows = slice(None) if by_vtable.all() else np.flatnonzero(offsets)
        return rows, self._positions[rows] + offsets[rows]


class Vectors(Struct):
    """Where each vector's items start, and how many there are."""

    buffer: Buffer
    starts: Integers
    counts: Integers

    @classmethod
    def joined(cls, buffer: Buffer, parts: Sequence[Vectors]) -> Vectors:
        none = np.zeros(0, np.int64)
        starts = np.concatenate([none, *(part.starts for part in parts)])
        return cls(buffer, starts, np.concatenate([none, *(part.counts for part in parts)]))

    def filled(self) -> Iterator[tuple[int, bytes]]:
        """Return the row and the content of each non-empty vector of bytes."""
        rows = np.flatnonzero(self.counts)
        extents = zip(self.starts[rows].tolist(), self.counts[rows].tolist(), strict=True)
        return zip(
            rows.tolist(), (self.buffer.span.read(*extent) for extent in extents), strict=True
        )

    def batches(self, size: int = _BATCH_TABLES) -> Iterator[tuple[NDArray[np.intp], Tables]]:
        """Yield the tables of all the vectors in batches, with the row of each table's vector."""
        ends = np.cumsum(self.counts)
        origins = self.starts - 4 * (ends - self.counts)
        total = int(self.counts.sum())
        for first in range(0, total, size):
            items = np.arange(first, min(first + size, total), dtype=np.int64)
            owners = np.searchsorted(ends, items, side="right")
            yield owners, Tables(self.buffer, self.buffer.follow(origins[owners] + 4 * items))
