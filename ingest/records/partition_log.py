"""The nodes that partitioners rejected, with their reasons."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct


class Rejection(NamedTuple):
    node: str
    reason: str
    table: int | None = None  # The log's table that lists it. One table is about one method.


class UnnamedRejection(NamedTuple):
    """A message that says what a rejected node calls, but not which node it is."""

    backend: str
    op: str  # Such as aten.add.Tensor. It may lack its namespace, or be in lower case.
    reason: str
    tensors: str | None = None  # From `describe_tensors`.
    covers_type: bool = False  # True if it is logged once for all the rejected nodes of a type.


class PartitionLog(Struct, frozen=True):
    rejections: list[Rejection] = []
    doubts: list[str] = []  # Each names a line that could not be read for certain.
    says_none_rejected: bool = False
    unnamed: list[UnnamedRejection] = []


class TensorType(NamedTuple):
    dtype: str | None
    sizes: Sequence[int | str]


def describe_tensors(operands: Iterable[TensorType], results: Iterable[TensorType]) -> str:
    """Return such as `float32[1,?] -> bool[1,?]`. Symbols are left out, as passes rename them."""

    def described(tensor: TensorType) -> str:
        sizes = (str(size) if str(size).isdecimal() else "?" for size in tensor.sizes)
        return f"{tensor.dtype}[{','.join(sizes)}]"

    return " ".join([*map(described, operands), "->", *map(described, results)])
