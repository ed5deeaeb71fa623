"""The content of an ETDump: its timings, as columns, and its allocations and logged values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from etdb.ingest.decoding.span import Span, Tensor
from etdb.values.dtypes import Scalar

#: The names that the ExecuTorch runtime gives its own events.
METHOD_EVENT = "Method::execute"
STEP_EVENT = "Method::step"  # Around one instruction, if the caller runs them one by one.
LOAD_EVENTS = ("Program::load", "Program::load_method", "Method::init")
KERNEL_PREFIX = "native_call_"

#: The event that spans a whole instruction, and the kind of that instruction.
INSTRUCTION_KINDS = {
    "OPERATOR_CALL": "kernel",
    "DELEGATE_CALL": "delegate",
    "JF_CALL": "jump",
    "MOVE_CALL": "move",
    "FREE_CALL": "free",
}


class EventKey(NamedTuple):
    """Identifies an event within a block."""

    chain: int  # -1 for an event that belongs to no instruction.
    instruction: int
    name: str | None  # None for a backend's own event, which has an identifier instead.
    delegate_id: int | str | None


class Block(Struct):
    """One method load or one execution. It owns the samples from `first` up to `end`."""

    name: str
    bundled_input: int | None
    first: int
    end: int
    method: str | None = None  # No dump says, but a caller that made the calls knows.
    continues: bool = False  # In the file it is part of the block before, as stepping opens none.


def blocks_in_file(blocks: Sequence[Block]) -> list[int]:
    """Return the index of the block that begins each block of the file."""
    return [number for number, block in enumerate(blocks) if not block.continues]


def block_at(blocks: Sequence[Block], number: int, sample: int) -> int:
    """Return the block that holds a sample, among block `number` and those that continue it."""
    while number + 1 < len(blocks) and blocks[number + 1].continues:
        if blocks[number + 1].first > sample:
            break
        number += 1
    return number


class Allocation(NamedTuple):
    block: int  # An index in `Dump.blocks`.
    allocator_number: int
    allocator: str | None  # None if the block lists no allocator of that number.
    size: int


class Logged(NamedTuple):
    block: int
    instruction: int | None  # None for an output of the method.
    pass_number: int  # How often the instruction has logged before in this block.
    position: int  # Among what that call logged, with lists flattened.
    backend_event: str | None  # Set if the backend logged it, from inside its delegate.
    value: Tensor | Scalar


class Dump(Struct):
    """The arrays have an entry for each profile event, in the order of the file."""

    blocks: list[Block]
    keys: list[EventKey]
    key_index: NDArray[np.int32]
    start: NDArray[np.uint64]
    end: NDArray[np.uint64]
    metadata: dict[int, bytes] = field(default_factory=dict)  # By sample, for those that have any.
    allocations: list[Allocation] = field(default_factory=list)  # In the order of the file.
    debug_buffer: Span | None = None  # The bytes of the logged values, if they came with the dump.
    flatbuffer: Span | None = None  # Set if it logs values, which are read once they have a buffer.
    logged: list[Logged] = field(default_factory=list)
