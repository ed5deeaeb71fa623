"""Write a dump's ticks as rows of `sample`, in primary key order."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from etdb.ingest.importers.etdump.clock import Clock, Integers
from etdb.store import schema as s
from etdb.store.samples import Samples
from etdb.store.writer import Writer

CHUNK_SAMPLES = 25_000


def write_samples(
    writer: Writer,
    clock: Clock,
    event_ids: NDArray[np.int32],
    iteration_ids: Integers,
    metadata: dict[int, bytes],
) -> dict[int, Samples]:
    """Write the samples, and return them by event so that linking need not read them back.

    `event_ids` has an entry for each sample, 0 to leave it out; `iteration_ids` one for each block.
    """
    written: dict[int, Samples] = {}
    has_metadata = np.zeros(len(event_ids), np.bool_)
    has_metadata[list(metadata)] = True
    for chosen in _in_key_order(event_ids):
        blocks = clock.block_of(chosen)
        events, starts = event_ids[chosen], clock.start[chosen]
        columns = (
            events,
            iteration_ids[blocks],
            _pass_numbers(events, blocks),
            starts - clock.block_starts[blocks],
            clock.end[chosen] - starts,
        )
        rows = np.stack(columns).T
        writer.add_integers(s.sample, rows)
        written |= _by_event(events, columns[1].astype(np.int32), columns[-1])
        marked = np.flatnonzero(has_metadata[chosen])
        for index, key in zip(chosen[marked].tolist(), rows[marked, :3].tolist(), strict=True):
            sample = dict(zip(("event_id", "iteration_id", "pass_number"), key, strict=True))
            writer.add_keyed(s.sample_metadata, **sample, content=metadata[index])
    return written


def _by_event(
    events: NDArray[np.int32], iteration_ids: NDArray[np.int32], ticks: Integers
) -> dict[int, Samples]:
    bounds = [0, *(np.flatnonzero(np.diff(events)) + 1).tolist(), len(events)]
    return {
        int(events[first]): Samples(iteration_ids[first:end], ticks[first:end])
        for first, end in pairwise(bounds)
    }


def _in_key_order(event_ids: NDArray[np.int32]) -> Iterator[NDArray[np.intp]]:
    """Yield indices of samples, by event and then by time, in chunks that split no event."""
    lowest = int(event_ids.min(where=event_ids > 0, initial=event_ids.max()))
    local = np.maximum(event_ids - (lowest - 1), 0)
    local = local.astype(np.min_scalar_type(local.max()))  # numpy radix-sorts small types.
    first, *ends = np.cumsum(np.bincount(local)).tolist()
    # It is held while every sample is written, so it takes no more room than it must.
    order = np.argsort(local, kind="stable").astype(np.min_scalar_type(len(local)))
    del local
    for end in ends:
        if end - first >= CHUNK_SAMPLES or end == len(order) > first:
            yield order[first:end].astype(np.intp)
            first = end


def _pass_numbers(events: NDArray[np.int32], blocks: NDArray[np.intp]) -> Integers:
    """Count, for each sample, the earlier ones with the same event and iteration."""
    is_first = np.ones(len(events), bool)
    is_first[1:] = (events[1:] != events[:-1]) | (blocks[1:] != blocks[:-1])
    if is_first.all():
        return np.zeros(len(events), np.int64)
    indices = np.arange(len(events), dtype=np.int64)
    firsts: Integers = np.maximum.accumulate(np.where(is_first, indices, 0))
    return indices - firsts
