"""Put a dump's ticks on one timeline, undoing the wraps of a 32-bit counter."""

import numpy as np
from numpy.typing import NDArray

from etdb.ingest.records.dump import INSTRUCTION_KINDS, METHOD_EVENT, STEP_EVENT, Dump

WRAP = 1 << 32

Integers = NDArray[np.int64]
Indices = NDArray[np.intp]


class Clock:
    """The `start` and `end` of each sample, unwrapped within each block."""

    def __init__(self, dump: Dump) -> None:
        # A difference is right even where the reading as signed numbers is not.
        self.start = dump.start.view(np.int64)
        self.end = dump.end.view(np.int64)
        self.broken_blocks: set[int] = set()  # An event ends before it starts, and not by a wrap.
        self.lengthened_blocks: set[int] = set()  # Whole counter periods were added.
        self.doubtful_blocks: set[int] = set()  # Periods may be missing, but cannot be counted.
        self._dump = dump
        self._block_ends = np.array([block.end for block in dump.blocks], np.int64)
        self._is_runtime = self._samples_of([key.delegate_id is None for key in dump.keys])
        self._is_method = self._samples_of([key.name == METHOD_EVENT for key in dump.keys])
        self._is_step = self._samples_of([key.name in INSTRUCTION_KINDS for key in dump.keys])

        # A block's outermost event is written last. The earliest may be on a backend's clock.
        self._anchors = self._block_ends - 1
        steps = np.flatnonzero(self._samples_of([key.name == STEP_EVENT for key in dump.keys]))
        stepped, firsts = np.unique(self.block_of(steps), return_index=True)
        self._anchors[stepped] = steps[firsts]  # A stepped inference has no event around it.
        methods = np.flatnonzero(self._is_method)
        self._anchors[self.block_of(methods)] = methods
        self.block_starts = np.zeros(len(dump.blocks), np.int64)
        is_timed = self._anchors >= 0
        self.block_starts[is_timed] = self.start[self._anchors[is_timed]]
        self._unwrap()

    def block_of(self, indices: Indices) -> Indices:
        return np.searchsorted(self._block_ends, indices, side="right")

    def _samples_of(self, by_key: list[bool]) -> NDArray[np.bool_]:
        if not any(by_key):
            return np.zeros(len(self.start), np.bool_)
        return np.array(by_key, np.bool_)[self._dump.key_index]

    def _unwrap(self) -> None:
        dump = self._dump
        is_32_bit = all(
            ticks.max(where=self._is_runtime, initial=0) < WRAP for ticks in (dump.start, dump.end)
        )
        backwards = np.flatnonzero(dump.end < dump.start)
        # A backend may have a 32-bit counter of its own beside the runtime's 64-bit one.
        did_wrap = (dump.start[backwards] < WRAP) & (is_32_bit | ~self._is_runtime[backwards])
        self.broken_blocks = set(self.block_of(backwards[~did_wrap]).tolist())
        self.broken_blocks.update(self.block_of(self._overlong_spans()).tolist())
        blocks = self._blocks_that_wrap(backwards) - self.broken_blocks if is_32_bit else set()
        if blocks or did_wrap.any():
            self.start, self.end = self.start.copy(), self.end.copy()
            self.end[backwards[did_wrap]] += WRAP
        for number in blocks:
            self._unwrap_block(number)

    def _overlong_spans(self) -> Indices:
        """Find spans, but not amounts, of 2**63 ticks or more. They would be stored as negative."""
        late = np.flatnonzero(self.end < 0)
        is_span = self._is_runtime[late] | (self.start[late] != 0)
        found: Indices = late[is_span & (self.end[late] - self.start[late] < 0)]
        return found

    def _blocks_that_wrap(self, backwards: Indices) -> set[int]:
        # The runtime writes each event as it ends, so its ends go down only by a wrap.
        ends = self.end[self._is_runtime]
        drops = np.flatnonzero(ends[1:] < ends[:-1])
        own = np.flatnonzero(self._is_runtime) if len(drops) else drops
        before, after = self.block_of(own[drops]), self.block_of(own[drops + 1])
        # Or an instruction seems to start before its method.
        firsts = np.append(0, self._block_ends[:-1])
        blocks = np.flatnonzero(firsts < self._block_ends)
        step_starts = np.where(self._is_step, self.start, np.iinfo(np.int64).max)
        is_early = np.minimum.reduceat(step_starts, firsts[blocks]) < self.block_starts[blocks]
        is_early &= self._is_method[self._anchors[blocks]]
        found = (self.block_of(backwards), after[before == after], blocks[is_early])
        return set(np.concatenate(found).tolist())

    def _unwrap_block(self, number: int) -> None:
        block = self._dump.blocks[number]
        own = slice(block.first, block.end)
        start, end = self.start[own], self.end[own]  # Views, which are changed in place.
        anchor = int(self._anchors[number]) - block.first
        durations = end - start
        unwrapped = _nearest(start, start[anchor] + durations[anchor] // 2)

        steps = np.flatnonzero(self._is_step[own][:anchor])
        if len(steps) and self._is_method[own].sum() == 1:
            bounds = _boundaries(start[anchor], start[steps], end[steps], end[anchor])
            if bounds is None and durations[steps].sum() > durations[anchor]:
                self.doubtful_blocks.add(number)
            elif bounds is not None and bounds[-1] - bounds[0] >= WRAP:
                self.lengthened_blocks.add(number)
                # What an instruction contains is written just before it.
                middles = np.append((bounds[1:-1:2] + bounds[2::2]) // 2, bounds[-1])
                unwrapped = _nearest(start, middles[np.searchsorted(steps, np.arange(len(start)))])
                unwrapped[anchor], durations[anchor] = bounds[0], bounds[-1] - bounds[0]

        is_amount = (start == 0) & ~self._is_runtime[own]
        start[:] = np.where(is_amount, 0, unwrapped)
        end[:] = start + durations


def _nearest(ticks: Integers, around: Integers | np.int64) -> Integers:
    """Shift each reading by whole counter periods, to within half a period of `around`."""
    return (ticks - around + WRAP // 2) % WRAP + around - WRAP // 2


def _boundaries(
    first: np.int64, starts: Integers, ends: Integers, last: np.int64
) -> Integers | None:
    """Unwrap a method's start, each instruction's start and end, and the method's end.

    Return None unless the instructions follow one another: an overlap looks like a very long gap.
    """
    readings = np.concatenate([[first], np.column_stack([starts, ends]).ravel(), [last]])
    lengths = np.diff(readings) % WRAP
    if (lengths[::2] >= WRAP // 2).any():
        return None
    bounds: Integers = first + np.append(0, np.cumsum(lengths))
    return bounds
