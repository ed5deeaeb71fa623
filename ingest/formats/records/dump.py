"""An ETDump's timings, as columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class EventKey(NamedTuple):
    """What tells one timed thing from another within a block."""

    chain: int  # -1 for an event that belongs to no instruction.
    instruction: int
    name: str | None  # None for a backend's own event, which has an identifier instead.
    delegate_id: int | str | None


@dataclass
class Block:
    """One method load or one execution. It owns the samples from `first` up to `end`."""

    name: str
    bundled_input: int | None
    first: int
    end: int


@dataclass
class Dump:
    """The arrays have an entry for each profile event, in the order of the file."""

    blocks: list[Block]
    keys: list[EventKey]  # In order of first appearance.
    key_index: NDArray[np.int32]
    start: NDArray[np.uint64]
    end: NDArray[np.uint64]
