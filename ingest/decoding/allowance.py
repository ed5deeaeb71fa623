"""How much the tensors and pickles of one file may come to, however shared or compressed."""

from __future__ import annotations

from etdb.ingest.decoding.span import FormatError, Span, Tensor

# Each limit is so many times the size of the file, or so many bytes if that is more.
COPIED_RATIO, COPIED_ALWAYS = 4, 256 << 20  # Strided views are copied, which costs memory.
NAMED_RATIO, NAMED_ALWAYS = 1000, 1 << 30  # Each use of a tensor is hashed, which costs time.
#: Of pickles' instructions, beyond one for each byte of the file. A tensor takes about 30.
SPARE_STEPS = 1_000_000


class Allowance:
    def __init__(self, file_size: int, packed_size: int | None = None) -> None:
        """A zip has both sizes: that of its members once inflated, and its own."""
        self._steps = SPARE_STEPS + (file_size if packed_size is None else packed_size)
        self._copied = max(COPIED_ALWAYS, COPIED_RATIO * file_size)
        self._named = max(NAMED_ALWAYS, NAMED_RATIO * file_size)

    def view(self, tensor: Tensor, storage: Span) -> Tensor:
        """`tensor`, which is charged if it had to be copied out of `storage`."""
        if tensor.data.buffer is not storage.buffer:
            self._copied -= tensor.data.size
            _require(self._copied)
        return tensor

    def name(self, tensor: Tensor) -> Tensor:
        self.use(tensor.data)
        return tensor

    def use(self, data: Span) -> Span:
        self._named -= data.size
        _require(self._named)
        return data

    def step(self, count: int = 1) -> None:
        """Only a compressed file can run out, as a step takes at least a byte."""
        self._steps -= count
        if self._steps < 0:
            raise FormatError(
                "its pickles inflate beyond the limit; if it is sound, zip it again with `zip -0`"
            )


def _require(bytes_left: int) -> None:
    if bytes_left < 0:
        raise FormatError("it names far more tensor data than it holds")
