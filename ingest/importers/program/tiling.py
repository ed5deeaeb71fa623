"""Cut a file into ranges that cover it exactly, from claims that nest, repeat or overlap."""

import heapq
from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise

from msgspec import Struct, field

from etdb.ingest.decoding.span import Span
from etdb.store.writer import Columns

_MAX_ALIGNMENT = 2 << 20


class Depth(IntEnum):
    """A claim's priority. Where claims overlap, the deepest gets the bytes."""

    TABLES = 0
    INLINE = 1  # In the flatbuffer, but not one of its tables.
    DATA = 2
    SECTION = 3  # Of a blob.
    WEIGHT = 4  # In a section.


class Claim(Struct, eq=False):
    kind: str
    part: str | None = None
    uses: list[Columns] = field(default_factory=list)


class Tiling:
    def __init__(self, file: Span) -> None:
        self._file = file
        self._claims: dict[tuple[int, int, Depth], Claim] = {}  # By start, end and depth.
        self._hashes: dict[tuple[int, int], str] = {}

    def claim(
        self,
        span: Span,
        depth: Depth,
        kind: str,
        part: str | None = None,
        use: Columns | None = None,
    ) -> None:
        """Claim a span. Claims on the same bytes become one, with the uses of all."""
        start = span.offset - self._file.offset
        claim = self._claims.setdefault((start, start + span.size, depth), Claim(kind, part))
        if use:
            claim.uses.append(use)

    def sha256(self, span: Span) -> str:
        """Return a span's hash, reading bytes that many tensors share only once."""
        key = span.offset, span.size
        if key not in self._hashes:
            self._hashes[key] = span.sha256
        return self._hashes[key]

    def tiles(self) -> Iterator[tuple[int, int, Claim]]:
        """Yield each range's offset, size and claim, in order."""
        waiting = sorted(self._claims, reverse=True)
        bounds = {0, self._file.size, *(bound for key in waiting for bound in key[:2])}
        active: list[tuple[int, int, int]] = []  # A heap, with the deepest and first on top.
        for start, end in pairwise(sorted(bounds)):
            while waiting and waiting[-1][0] <= start:
                first, last, depth = waiting.pop()
                heapq.heappush(active, (-depth, first, last))
            while active and active[0][2] <= start:
                heapq.heappop(active)
            if active:
                rank, first, last = active[0]
                yield start, end - start, self._claims[first, last, Depth(-rank)]
            else:
                yield start, end - start, Claim(self._kind_of_gap(start, end))

    def _kind_of_gap(self, start: int, end: int) -> str:
        """Classify a gap. Padding is zeros, and no more than it takes to align what follows."""
        alignment = min(end & -end, _MAX_ALIGNMENT)
        is_padding = end - start < alignment and not any(self._file.read(start, end - start))
        return "padding" if is_padding else "unreferenced"
