"""A range of bytes, in a mapped file or in memory, that can be read without loading all of it."""

from __future__ import annotations

import hashlib
import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from etdb.errors import InputError, is_out_of_memory
from etdb.ingest.decoding import ahead
from etdb.ingest.decoding.mapping import map_file

CHUNK_BYTES = 8 << 20
#: A smaller file is read whole, since a process can have only so many maps: on Linux, 65,530.
_MAPPED_BYTES = 64 << 10
#: Reading a page may map this much of what lies before it, though that was already released.
_MAPPED_TOGETHER_BYTES = 2 << 20


class FormatError(Exception):
    """The bytes are not valid for their format. The caller adds the file's name."""


@contextmanager
def named(file: object) -> Iterator[None]:
    """Turn a `FormatError` or `OSError` into an `InputError` that names the file."""
    try:
        yield
    except FormatError as error:
        raise InputError(str(file), str(error)) from error
    except OSError as error:
        raise InputError(str(file), (error.strerror or str(error)).lower()) from error


@dataclass(frozen=True, eq=False, repr=False)
class Span:
    """`size` bytes at `offset` of `buffer`. With a `path`, the buffer is that whole file."""

    buffer: bytes | mmap.mmap
    offset: int
    size: int
    path: Path | None = None

    @classmethod
    def of_bytes(cls, data: bytes) -> Span:
        return cls(data, 0, len(data))

    @classmethod
    def of_file(cls, path: Path) -> Span:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if not size or not file.seekable():  # An empty file or a pipe cannot be read again.
                return cls.of_bytes(file.read())
            if size >= _MAPPED_BYTES:
                try:
                    return cls(map_file(file.fileno(), size), 0, size, path.resolve())
                except OSError as error:  # Some file systems cannot map.
                    if is_out_of_memory(error):
                        raise
            data = file.read()
        return cls(data, 0, len(data), path.resolve())

    @property
    def view(self) -> memoryview:
        return memoryview(self.buffer)[self.offset : self.offset + self.size]

    def part(self, offset: int, size: int, what: str = "data") -> Span:
        """Return the span of `size` bytes at `offset` in this one. `what` names it in the error."""
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError(
                f"cut short or damaged: {what} ends at byte {offset + size:,} of {self.size:,}"
            )
        return Span(self.buffer, self.offset + offset, size, self.path)

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """Return a copy of up to `size` bytes from `start`; by default, of all."""
        start = min(start, self.size)
        end = self.size if size is None else min(start + size, self.size)
        data = self.buffer[self.offset + start : self.offset + end]
        self.release(start, end)
        return data

    def chunks(self) -> Iterator[bytes | memoryview]:
        """Yield the bytes in order, without copying them. A chunk's pages are released after it."""
        behind = min(self.size, _MAPPED_TOGETHER_BYTES)
        for start in range(0, self.size, CHUNK_BYTES):
            yield self.view[start : start + CHUNK_BYTES]
            self.release(max(start - behind, -self.offset), min(start + CHUNK_BYTES, self.size))

    def release(self, start: int, end: int) -> None:
        """Release mapped pages, so that a huge file does not stay resident after it is read."""
        can_release = isinstance(self.buffer, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED")
        if can_release and end - start >= mmap.PAGESIZE:
            first = (self.offset + start) // mmap.PAGESIZE * mmap.PAGESIZE
            assert isinstance(self.buffer, mmap.mmap)
            self.buffer.madvise(mmap.MADV_DONTNEED, first, self.offset + end - first)

    @cached_property
    def sha256(self) -> str:
        return ahead.result(_sha256_of, self)


def hash_ahead(spans: Iterable[Span]) -> None:
    """Begin to compute the `sha256` of the large spans, inside a block of `working_ahead`."""
    ahead.begin(_sha256_of, (span for span in spans if "sha256" not in vars(span)))


def hash_all(spans: Sequence[Span]) -> None:
    """Compute each `sha256` on two cores."""
    with ahead.working_ahead():
        hash_ahead(spans)
        for span in reversed(spans):  # The thread starts at the other end.
            _ = span.sha256


def _sha256_of(chunks: ahead.Chunks) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


class Tensor(Struct, frozen=True):
    """A tensor whose `data` holds exactly its elements, little-endian and in row-major order."""

    dtype: str
    shape: tuple[int, ...]
    data: Span
