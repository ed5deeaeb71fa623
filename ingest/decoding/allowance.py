"""Limit the work that one file can cause through shared tensors or compressed pickles."""

from etdb.ingest.decoding.span import FormatError, Span, Tensor

# Each limit is a multiple of the file's size, or a floor in bytes if that is more.
COPIED_RATIO, COPIED_FLOOR = 4, 256 << 20  # Strided views are copied, which costs memory.
USED_RATIO, USED_FLOOR = 1000, 1 << 30  # Each use of a tensor is hashed, which costs time.
#: Pickle opcodes allowed beyond one for each byte of the file. A tensor takes about 30.
SPARE_STEPS = 1_000_000


class Allowance:
    def __init__(self, file_size: int, packed_size: int | None = None) -> None:
        """For a zip, `file_size` is its members' inflated size and `packed_size` is its own."""
        self._steps = SPARE_STEPS + (file_size if packed_size is None else packed_size)
        self._copied = max(COPIED_FLOOR, COPIED_RATIO * file_size)
        self._used = max(USED_FLOOR, USED_RATIO * file_size)

    def view(self, tensor: Tensor, storage: Span) -> Tensor:
        """Return `tensor`, and charge for its bytes if it had to be copied out of `storage`."""
        if tensor.data.buffer is not storage.buffer:
            self._copied -= tensor.data.size
            _require(self._copied)
        return tensor

    def name(self, tensor: Tensor) -> Tensor:
        self.use(tensor.data)
        return tensor

    def use(self, data: Span) -> Span:
        self._used -= data.size
        _require(self._used)
        return data

    def step(self, count: int = 1) -> None:
        """Charge for pickle opcodes. Only a compressed file can run out, as each takes a byte."""
        self._steps -= count
        if self._steps < 0:
            raise FormatError(
                "its pickles inflate beyond the limit; if you trust it, zip it again with `zip -0`"
            )


def _require(bytes_left: int) -> None:
    if bytes_left < 0:
        raise FormatError("it names far more tensor data than it holds")
