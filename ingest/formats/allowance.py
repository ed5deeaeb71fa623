"""How much the tensors of one file may come to, since any number can share one storage."""

from __future__ import annotations

from etdb.ingest.formats.records.values import Tensor
from etdb.ingest.formats.span import FormatError, Span

# Each limit is so many times the size of the file, or so many bytes if that is more.
COPIED_RATIO, COPIED_ALWAYS = 4, 256 << 20  # Strided views are copied, which costs memory.
NAMED_RATIO, NAMED_ALWAYS = 1000, 1 << 30  # Each use of a tensor is hashed, which costs time.


class Allowance:
    def __init__(self, file_size: int) -> None:
        self._copied = max(COPIED_ALWAYS, COPIED_RATIO * file_size)
        self._named = max(NAMED_ALWAYS, NAMED_RATIO * file_size)

    def copy(self, tensor: Tensor) -> None:
        self._copied -= tensor.data.size
        _require(self._copied)

    def name(self, tensor: Tensor) -> Tensor:
        self.use(tensor.data)
        return tensor

    def use(self, data: Span) -> Span:
        self._named -= data.size
        _require(self._named)
        return data


def _require(bytes_left: int) -> None:
    if bytes_left < 0:
        raise FormatError("it names far more tensor data than it holds")
