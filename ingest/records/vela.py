"""What Arm's Vela compiler expects a model's Ethos-U partitions to cost."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct, field

#: By the names of the columns that store them.
Figures = dict[str, int | float | str]


class Origin(NamedTuple):
    """What the files say of the operator that a layer was compiled from."""

    torch_fn: str | None = None
    module: str | None = None
    ancestor: str | None = None
    weights: str | None = None  # The names of the constants that it reads, spaced.


class Layer(Struct):
    name: str  # Of the tensor that it writes.
    source_op: str  # As "Conv2D".
    op: str  # What Vela made of that.
    figures: Figures
    origin: Origin = field(default_factory=Origin)
    note: str | None = None  # Which file would say more of its origin.


class Partition(Struct):
    name: str
    figures: Figures  # Empty without a summary.
    layers: list[Layer]


class Estimate(Struct):
    partitions: list[Partition]
