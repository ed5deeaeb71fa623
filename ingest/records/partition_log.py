"""The nodes that partitioners rejected, with their reasons."""

from typing import NamedTuple

from msgspec import Struct


class Rejection(NamedTuple):
    node: str
    reason: str
    table: int | None = None  # The log's table that lists it. One table is about one method.


class PartitionLog(Struct, frozen=True):
    rejections: list[Rejection]
    doubts: list[str] = []  # Each names a line that could not be read for certain.
    says_none_rejected: bool = False
