"""Read flatbuffer tables one at a time, checking the bounds of every access.

A `slot` is a field's zero-based index in its table's vtable. A union takes two: its tag, then its
value. A `kind` is one of the type codes below, which `struct` and numpy both understand.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

from flatbuffers import packer

from etdb.ingest.decoding.span import FormatError, Span

I8, U8, U16, I32, U32, I64, U64, F32, F64 = "b", "B", "H", "i", "I", "q", "Q", "f", "d"
_PACKERS: dict[str, struct.Struct] = {
    I8: packer.int8,
    U8: packer.uint8,
    U16: packer.uint16,
    I32: packer.int32,
    U32: packer.uint32,
    I64: packer.int64,
    U64: packer.uint64,
    F32: packer.float32,
    F64: packer.float64,
}
_UNPACK = {kind: each.unpack_from for kind, each in _PACKERS.items()}
_UNPACK_I32, _UNPACK_U32 = _UNPACK[I32], _UNPACK[U32]

#: How many times its own size may be decoded from a buffer. Real files share only a few strings.
MAX_REREADS = 16
_SPARE_BYTES = 1 << 16
_TABLE_BYTES = 32  # What a table is charged, as it costs far more to decode than its own bytes.

T = TypeVar("T")


class Budget:
    """Limits the bytes decoded, so that shared offsets cannot make a small file expand hugely."""

    def __init__(self, size: int) -> None:
        self._left = MAX_REREADS * size + _SPARE_BYTES

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise FormatError("damaged: it refers to far more data than it holds")


def out_of_bounds() -> FormatError:
    return FormatError("cut short or damaged: it refers to bytes that it does not hold")


def bad_table() -> FormatError:
    return FormatError("cut short or damaged: a table has no valid list of fields")


def decode_string(data: bytes) -> str:
    """Decode to text that is safe to store: valid Unicode, and without NUL."""
    return data.decode("utf-8", "replace").replace("\0", "")


def pick(items: Sequence[T], index: int, what: str) -> T:
    """Return `items[index]`, checking an index read from a file. `what` names it in the error."""
    if not 0 <= index < len(items):
        raise FormatError(f"damaged: it refers to {what} {index:,}, but has {len(items):,}")
    return items[index]


def root_table(span: Span) -> Table:
    """Return the root table of the flatbuffer in `span`. The caller checks the identifier."""
    buffer = _Buffer(span)
    return Table(buffer, buffer.number(U32, 0))


@lru_cache(maxsize=256)
def _vector_format(kind: str, count: int) -> struct.Struct:
    return struct.Struct(f"<{count}{kind}")


class _Buffer:
    """The bytes, budget and cached vtables that the tables of one flatbuffer share."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.view = span.view
        self.size = span.size
        self.budget = Budget(span.size)
        self.vtables: dict[int, tuple[int, tuple[int, ...]]] = {}

    def check(self, start: int, size: int) -> None:
        if start < 0 or start + size > self.size:
            raise out_of_bounds()

    def number(self, kind: str, start: int) -> Any:
        try:
            return _PACKERS[kind].unpack_from(self.view, start)[0]
        except struct.error:
            raise out_of_bounds() from None

    def numbers(self, kind: str, start: int, count: int) -> tuple[Any, ...]:
        return _vector_format(kind, count).unpack_from(self.view, start)

    def read_vtable(self, start: int) -> tuple[int, tuple[int, ...]]:
        """Return the size of the tables that use this vtable, and the offset of each slot."""
        self.check(start, 4)
        length, table_size = self.numbers(U16, start, 2)
        if length < 4 or length % 2:
            raise bad_table()
        self.check(start, length)
        self.budget.spend(length)
        self.vtables[start] = found = table_size, self.numbers(U16, start + 4, length // 2 - 2)
        return found


class Table:
    """One table. An absent field reads as its default, as empty, or as None.

    A large program has a million fields, so the common reads unpack their bytes themselves.
    """

    __slots__ = ("_buffer", "_offsets", "_start")

    def __init__(self, buffer: _Buffer, start: int) -> None:
        buffer.budget.spend(_TABLE_BYTES)
        try:
            vtable = start - _UNPACK_I32(buffer.view, start)[0]
        except struct.error:
            raise out_of_bounds() from None
        size, self._offsets = buffer.vtables.get(vtable) or buffer.read_vtable(vtable)
        if start + size > buffer.size:
            raise out_of_bounds()
        self._buffer = buffer
        self._start = start

    @property
    def budget(self) -> Budget:
        """The whole buffer's budget, for a reader that uses a decoded item many times."""
        return self._buffer.budget

    def has(self, slot: int) -> bool:
        return self._field(slot) != 0

    def integer(self, slot: int, kind: str, default: int = 0) -> int:
        if slot >= len(self._offsets) or not (offset := self._offsets[slot]):
            return default
        try:
            number: int = _UNPACK[kind](self._buffer.view, self._start + offset)[0]
        except struct.error:
            raise out_of_bounds() from None
        return number

    def real(self, slot: int, kind: str) -> float:
        field = self._field(slot)
        return float(self._buffer.number(kind, field)) if field else 0.0

    def integers(self, slot: int, kind: str) -> tuple[int, ...]:
        if not (target := self._target(slot)):
            return ()
        start, count = self._vector_at(target, _PACKERS[kind].size)
        return _vector_format(kind, count).unpack_from(self._buffer.view, start)

    def blob(self, slot: int) -> Span:
        """Return a vector of bytes as a span, without reading it."""
        return self._buffer.span.part(*self._vector(slot, 1))

    def string(self, slot: int) -> str:
        start, length = self._vector(slot, 1)
        if start:
            self._buffer.check(start, length // 4 * 4 + 4)  # With its terminator and padding.
        return decode_string(bytes(self._buffer.view[start : start + length]))

    def strings(self, slot: int) -> list[str]:
        start, count = self._vector(slot, 4)
        offsets = self._buffer.numbers(U32, start, count)
        vectors = (self._vector_at(start + 4 * i + offset, 1) for i, offset in enumerate(offsets))
        return [decode_string(bytes(self._buffer.view[at : at + length])) for at, length in vectors]

    def table(self, slot: int) -> Table | None:
        target = self._target(slot)
        return Table(self._buffer, target) if target else None

    def required(self, slot: int, what: str) -> Table:
        """Return a table that must be present. `what` names it in the error."""
        if not (target := self._target(slot)):
            raise FormatError(f"damaged: {what} is missing")
        return Table(self._buffer, target)

    def union(self, slot: int, what: str) -> tuple[int, Table]:
        """Return the tag at `slot` and the table after it, which must be present."""
        return self.integer(slot, U8), self.required(slot + 1, what)

    def tables(self, slot: int) -> list[Table]:
        start, count = self._vector(slot, 4)
        offsets = self._buffer.numbers(U32, start, count)
        return [Table(self._buffer, start + 4 * i + offset) for i, offset in enumerate(offsets)]

    def _field(self, slot: int) -> int:
        """Return a field's offset in the buffer, or 0 if it is absent."""
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return offset and self._start + offset

    def _target(self, slot: int) -> int:
        """Return the offset that a field points to, or 0 if it is absent."""
        if slot >= len(self._offsets) or not (offset := self._offsets[slot]):
            return 0
        field = self._start + offset
        try:
            distance: int = _UNPACK_U32(self._buffer.view, field)[0]
        except struct.error:
            raise out_of_bounds() from None
        return field + distance

    def _vector(self, slot: int, width: int) -> tuple[int, int]:
        """Return the offset and count of a vector's items, or zeros if it is absent."""
        target = self._target(slot)
        return self._vector_at(target, width) if target else (0, 0)

    def _vector_at(self, target: int, width: int) -> tuple[int, int]:
        buffer, start = self._buffer, target + 4
        if start > buffer.size:
            raise out_of_bounds()
        (count,) = _UNPACK_U32(buffer.view, target)
        if start + count * width > buffer.size:
            raise out_of_bounds()
        buffer.budget.spend(count * width)
        return start, count
