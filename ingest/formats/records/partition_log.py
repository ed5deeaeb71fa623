"""What partitioners said about the nodes that they turned down."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Rejection(NamedTuple):
    node: str
    reason: str
    table: int | None = None  # The log's table that lists it. One table is about one method.


@dataclass(frozen=True)
class PartitionLog:
    rejections: list[Rejection]
