"""Numbers that a file carries."""

from __future__ import annotations

from dataclasses import dataclass

from etdb.dtypes import Scalar as Scalar
from etdb.ingest.formats.span import Span


@dataclass(frozen=True)
class Tensor:
    """A tensor whose `data` holds exactly its elements, little-endian and in row-major order."""

    dtype: str
    shape: tuple[int, ...]
    data: Span
