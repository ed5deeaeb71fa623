"""A dump's ticks as rows of `sample`, written in the order of its key."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from etdb.ingest.formats.records.dump import Dump
from etdb.store import schema as s
from etdb.store.writer import Writer

WRAP = 1 << 32
CHUNK_SAMPLES = 50_000

Integers = NDArray[np.int64]


class Clock:
    """A dump's ticks, with the wrapping of a 32-bit counter undone."""

    def __init__(self, dump: Dump) -> None:
        # A difference is right even where the reading as signed numbers is not.
        self.start = dump.start.view(np.int64)
        self.end = dump.end.view(np.int64)
        self.block_ends = np.array([block.end for block in dump.blocks], np.int64)
        backwards = np.flatnonzero(dump.end < dump.start)
        did_wrap = dump.start[backwards] < WRAP
        self.wraps = bool(did_wrap.any())
        self.broken_blocks = set(self.block_of(backwards[~did_wrap]).tolist())
        # A block's outermost event is written last. The earliest may be on a backend's clock.
        self.block_starts = np.array(
            [self.start[block.end - 1] if block.end else 0 for block in dump.blocks], np.int64
        )

    def block_of(self, indices: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.searchsorted(self.block_ends, indices, side="right")

    def unwrapped(self, differences: Integers) -> Integers:
        if self.wraps:
            differences[(differences < 0) & (differences > -WRAP)] += WRAP
        return differences


def write_samples(
    writer: Writer, clock: Clock, event_ids: NDArray[np.int32], iteration_ids: Integers
) -> None:
    """`event_ids` has an entry a sample, 0 to leave it out; `iteration_ids` has one a block."""
    for chosen in _in_key_order(event_ids):
        blocks = clock.block_of(chosen)
        events, starts = event_ids[chosen], clock.start[chosen]
        columns = (
            events,
            iteration_ids[blocks],
            _pass_numbers(events, blocks),
            clock.unwrapped(starts - clock.block_starts[blocks]),
            clock.unwrapped(clock.end[chosen] - starts),
        )
        writer.add_integers(s.sample, np.column_stack(columns))


def _in_key_order(event_ids: NDArray[np.int32]) -> Iterator[NDArray[np.intp]]:
    """Indices of samples, by event and then by time, in chunks that split no event."""
    lowest = int(event_ids.min(where=event_ids > 0, initial=event_ids.max()))
    local = np.maximum(event_ids - (lowest - 1), 0)
    local = local.astype(np.min_scalar_type(local.max()))  # numpy radix-sorts small types.
    order = np.argsort(local, kind="stable")
    first, *ends = np.cumsum(np.bincount(local)).tolist()
    for end in ends:
        if end - first >= CHUNK_SAMPLES or end == len(order) > first:
            yield order[first:end]
            first = end


def _pass_numbers(events: NDArray[np.int32], blocks: NDArray[np.intp]) -> Integers:
    """How many samples before each one have its event and its iteration."""
    is_first = np.ones(len(events), bool)
    is_first[1:] = (events[1:] != events[:-1]) | (blocks[1:] != blocks[:-1])
    indices = np.arange(len(events), dtype=np.int64)
    firsts: Integers = np.maximum.accumulate(np.where(is_first, indices, 0))
    return indices - firsts
