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
from etdb.ingest.decoding.numbering import Numbering, RowNumbering
from etdb.ingest.decoding.span import Span

Integers = NDArray[np.int64]

_BATCH_TABLES = 1 << 13  # Few enough that a batch's temporaries stay in the processor's cache.
#: Strings up to this long are numbered together, if there are at least so many.
_PADDED_BYTES, _LEAST_PADDED = 96, 256
_TABLE_BYTES = 128  # Charged for each table in a vector, which takes at least 8 bytes of the file.


class Texts:
    """Numbers the distinct strings of a buffer. 0 is the empty string."""

    def __init__(self) -> None:
        self._raw: Numbering[bytes] = Numbering({b"": 0})
        self._by_width: dict[int, RowNumbering] = {}

    def numbers(self, strings: Vectors) -> NDArray[np.int32]:
        starts, lengths, span = strings.starts, strings.counts, strings.buffer.span
        numbers = np.zeros(len(lengths), np.int32)
        is_left = lengths > 0
        short = np.flatnonzero(
            is_left & (lengths <= _PADDED_BYTES) & (starts <= span.size - _PADDED_BYTES)
        )
        if len(short) >= _LEAST_PADDED:
            numbers[short] = self._number_padded(strings.buffer, starts[short], lengths[short])
            is_left[short] = False
        left = np.flatnonzero(is_left)
        view, extents = span.view, zip(starts[left].tolist(), lengths[left].tolist(), strict=True)
        numbers[left] = [self._raw[view[at : at + length].tobytes()] for at, length in extents]
        return numbers

    def _number_padded(
        self, buffer: Buffer, starts: Integers, lengths: Integers
    ) -> NDArray[np.int32]:
        """Number strings as rows of one width. They are padded with NUL, which decoding drops."""
        width = (int(lengths.max()) + 7) // 8
        if width not in self._by_width:
            self._by_width[width] = RowNumbering(self._raw, width)
        rows = buffer.unaligned_view(f"V{8 * width}")[starts].view(np.uint64).reshape(-1, width)
        masks = np.tri(8 * width + 1, 8 * width, -1, np.uint8) * np.uint8(0xFF)  # By length.
        rows &= masks.view(np.uint64).take(lengths, axis=0)
        return self._by_width[width].numbers(rows)

    def decoded(self) -> list[str]:
        """Return the strings by number. Different bytes may decode to the same string."""
        return [decode_string(raw) for raw in self._raw]


class Buffer:
    """The flatbuffer that fills `span`."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.budget = Budget(span.size)
        self._views: dict[str, NDArray[Any]] = {}

    def root(self) -> Tables:
        return Tables(self, self.follow(np.zeros(1, np.int64)))

    def unaligned_view(self, kind: str) -> NDArray[Any]:
        """Return a view whose item `n` is the value that starts at byte `n`, aligned or not."""
        if kind not in self._views:
            dtype = np.dtype("<" + kind)
            count = max(0, self.span.size - dtype.itemsize + 1)
            self._views[kind] = np.ndarray((count,), dtype, self.span.view, strides=(1,))
        return self._views[kind]

    def gather(self, kind: str, positions: Integers) -> NDArray[Any]:
        """Return the values at `positions`, which must not be negative."""
        view = self.unaligned_view(kind)
        width = view.itemsize
        skew = -self.span.offset % width
        aligned = positions - skew if skew else positions
        try:
            if np.bitwise_or.reduce(aligned) % width:
                return view[positions]
            # A writer aligns its values, and numpy reads those three times as fast.
            values: NDArray[Any] = view[skew::width][aligned >> (width.bit_length() - 1)]
            return values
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
    if not len(values) or (extent := values.max() - least) > len(values):
        return np.unique(values, return_inverse=True)
    above = values - least
    is_present = np.zeros(extent + 1, np.bool_)
    is_present[above] = True
    return np.flatnonzero(is_present) + least, (np.cumsum(is_present) - 1).take(above)


class Tables:
    """The tables at `positions`. Each field comes as an array with a row for each table."""

    def __init__(self, buffer: Buffer, positions: Integers) -> None:
        self.buffer = buffer
        self._positions = positions
        self._offsets_by_slot: dict[int, NDArray[np.uint16]] = {}
        vtables = positions - buffer.gather(I32, positions)
        if vtables.min(initial=0) < 0:
            raise out_of_bounds()
        # Tables share a handful of vtables, each of which is checked and read once.
        self._vtables, self._which = _distinct(vtables)
        self._lengths = buffer.gather(U16, self._vtables)
        if self._lengths.min(initial=4) < 4 or (self._lengths & 1).any():
            raise bad_table()
        buffer.check_ends(self._vtables + self._lengths)
        sizes = buffer.gather(U16, self._vtables + 2)
        if positions.max(initial=0) + sizes.max(initial=0) > buffer.span.size:
            buffer.check_ends(positions + sizes.take(self._which))

    def __len__(self) -> int:
        return len(self._positions)

    def has(self, slot: int) -> NDArray[np.bool_]:
        by_vtable = self._offsets(slot).astype(np.bool_)
        if by_vtable.all() or not by_vtable.any():
            return np.full(len(self), by_vtable.any())
        return by_vtable.take(self._which)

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
        present = self.buffer.gather(U32, targets).astype(np.int64)
        starts[rows], counts[rows] = targets + 4, present
        self.buffer.check_ends(targets + 4 + present * width)
        self.buffer.budget.spend(int(present.sum()) * width)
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
        if slot not in self._offsets_by_slot:
            entry = 4 + 2 * slot
            listed = self._lengths > entry
            offsets = self.buffer.gather(U16, (self._vtables + entry) * listed)
            self._offsets_by_slot[slot] = offsets * listed
        return self._offsets_by_slot[slot]

    def _fields(self, slot: int) -> tuple[NDArray[np.intp] | slice, Integers]:
        """Return the rows that have a field, and its offset in the buffer for each."""
        by_vtable = self._offsets(slot)
        if not by_vtable.any():
            return slice(0), self._positions[:0]
        if (by_vtable == by_vtable[0]).all():
            return slice(None), self._positions + int(by_vtable[0])
        offsets = by_vtable.take(self._which)
        rows = slice(None) if by_vtable.all() else np.flatnonzero(offsets != 0)
        return rows, (self._positions + offsets)[rows]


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
        rows = np.flatnonzero(self.counts > 0)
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
            low, high = np.searchsorted(ends, items[[0, -1]], side="right")
            shares = np.diff(np.minimum(ends[low : high + 1], items[-1] + 1), prepend=first)
            owners = np.repeat(np.arange(low, high + 1), shares)
            yield owners, Tables(self.buffer, self.buffer.follow(origins[owners] + 4 * items))
