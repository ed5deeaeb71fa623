"""Numbers that a file carries."""

from __future__ import annotations

from msgspec import Struct

from etdb.ingest.decoding.span import Span


class Tensor(Struct, frozen=True):
    """A tensor whose `data` holds exactly its elements, little-endian and in row-major order."""

    dtype: str
    shape: tuple[int, ...]
    data: Span
