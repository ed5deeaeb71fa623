"""Give each inference that was run with `Method::step` a block of its own.

`step` runs one instruction, and logs an event around it with that instruction's number. It opens no
block, so its events follow those of the last load or execution, one inference after another.

The steps of a whole inference become passes of one event outside any instruction, as
`Method::execute` is. The method's time is then their sum, without the caller's time between them.
The steps of an inference that is not whole keep their instructions' numbers, which marks it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from etdb.ingest.records.dump import (
    INSTRUCTION_KINDS,
    STEP_EVENT,
    Block,
    Dump,
    EventKey,
    block_at,
    blocks_in_file,
)

_WHOLE_STEP = EventKey(-1, 0, STEP_EVENT, None)


class _Path(Struct):
    """The instructions that an inference ran."""

    events: dict[int, set[EventKey]]  # By instruction.
    steps: list[int]  # The instruction of each step, in order.
    has_failed: bool  # A step that fails logs its instruction, but no event around it.

    @classmethod
    def of(cls, keys: Sequence[EventKey]) -> "_Path":
        inside = [key for key in keys if key.chain >= 0]
        events = defaultdict(set)
        for key in inside:
            events[key.instruction].add(key)
        steps = [key.instruction for key in inside if key.name == STEP_EVENT]
        return cls(events, steps, inside[-1].name != STEP_EVENT)

    def may_jump(self, instruction: int) -> bool:
        """Return whether it is a jump, or the dump times no instructions and so does not say."""
        kinds = {INSTRUCTION_KINDS.get(key.name or "") for key in self.events[instruction]}
        return kinds <= {None, "jump"}

    def is_broken(self) -> bool:
        """Return whether it failed, lacks its start, or is mixed with another method's steps."""
        if self.has_failed or self.steps[0] != 0:
            return True
        return any(b != a + 1 and not self.may_jump(a) for a, b in pairwise(self.steps))

    def stops_before(self, other: "_Path") -> bool:
        """Return whether `other` ran the same code, and shows that there is more of it."""
        shared = self.events.keys() & other.events.keys()
        if any(self.events[at] != other.events[at] for at in shared):
            return False
        last = self.steps[-1]
        return last in other.steps[:-1] or (not self.may_jump(last) and max(other.events) > last)


def split_inferences(dump: Dump, allocated_at: Sequence[int]) -> None:
    """Cut the dump's blocks where a stepped inference begins.

    `allocated_at` has the index of the sample that follows each of the dump's allocations.
    """
    is_step = np.array([key.name == STEP_EVENT for key in dump.keys])[dump.key_index]
    positions = np.array([-1 if key.chain < 0 else key.instruction for key in dump.keys])
    blocks: list[Block] = []
    stepped: list[Block] = []
    last_of_their_blocks = set()
    for block in dump.blocks:
        own = slice(block.first, block.end)
        starts = [block.first + at for at in _starts(is_step[own], positions[dump.key_index[own]])]
        blocks.append(block)
        for first, end in pairwise([*starts, block.end]):
            stepped.append(Block(block.name, None, first, end, continues=True))
            blocks.append(stepped[-1])
        if starts:
            block.end = starts[0]
            last_of_their_blocks.add(starts[-1])
    dump.blocks = blocks
    in_file = blocks_in_file(blocks)
    dump.allocations = [
        allocation._replace(block=block_at(blocks, in_file[allocation.block], sample))
        for allocation, sample in zip(dump.allocations, allocated_at, strict=True)
    ]
    for block in _whole(dump, stepped, last_of_their_blocks):
        own = slice(block.first, block.end)
        dump.key_index[own][is_step[own]] = len(dump.keys)
    dump.keys.append(_WHOLE_STEP)


def _starts(is_step: NDArray[np.bool_], positions: NDArray[np.int64]) -> list[int]:
    """Return the first sample of each stepped inference in one block."""
    ends = np.flatnonzero(is_step)
    if not len(ends):
        return []
    before = np.flatnonzero(positions[: ends[0]] != positions[ends[0]])
    first = int(before[-1]) + 1 if len(before) else 0
    # No loop jumps back to instruction 0: the emitter sets each one up before its body.
    restarts = ends[:-1][positions[ends[1:]] == 0].tolist()
    if (positions[ends[-1] + 1 :] == 0).any():  # The next inference failed in its first step.
        restarts.append(int(ends[-1]))
    return [first, *(end + 1 for end in restarts)]


def _whole(dump: Dump, stepped: Sequence[Block], last_of_their_blocks: set[int]) -> Iterator[Block]:
    """Yield the inferences that ran from their first instruction to their last, as far as is known.

    The runtime restarts a method only from its end, so only a block's last one can stop early.
    """
    paths: dict[bytes, _Path] = {}
    sequences = []
    for block in stepped:
        indices = dump.key_index[block.first : block.end]
        sequences.append(sequence := indices.tobytes())
        if sequence not in paths:
            paths[sequence] = _Path.of([dump.keys[index] for index in indices.tolist()])
    pairs = list(zip(stepped, sequences, strict=True))
    restarted = {each for block, each in pairs if block.first not in last_of_their_blocks}
    whole = {
        sequence
        for sequence, path in paths.items()
        if not path.is_broken()
        and (sequence in restarted or not any(map(path.stops_before, paths.values())))
    }
    return (block for block, sequence in pairs if sequence in whole)
