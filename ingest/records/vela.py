"""What Arm's Vela compiler expects a model's Ethos-U partitions to cost."""

from typing import NamedTuple

from msgspec import Struct, field

#: By the names of the columns that store them.
Figures = dict[str, int | float | str]


class Origin(NamedTuple):
    """What Vela's files record about the operator that a layer was compiled from."""

    torch_fn: str | None = None
    module: str | None = None
    ancestor: str | None = None
    weights: str | None = None  # The names of the constants that it reads, space-separated.


class Layer(Struct):
    name: str  # Of the tensor that it writes.
    source_op: str  # As "Conv2D".
    op: str  # The operation that Vela compiled it to.
    figures: Figures
    origin: Origin = field(default_factory=Origin)
    note: str | None = None  # Which missing file would identify its origin.


class Partition(Struct):
    name: str
    figures: Figures  # Empty without a summary.
    layers: list[Layer]
    #: If etdb compiled it: the delegate calls that hold the same bytes, by method and instruction.
    compiled_calls: list[tuple[str, int]] = field(default_factory=list)


class Estimate(Struct):
    partitions: list[Partition]
