"""Read a run's samples as arrays."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.store import dialects
from etdb.store import schema as s
from etdb.store.sharing import shared

#: Starting to parse a string takes as long as parsing dozens of numbers.
_EVENTS_AT_ONCE = 100


class Samples(NamedTuple):
    """One event's timings, in the order in which they were taken."""

    iteration_ids: NDArray[np.int32]
    ticks: NDArray[np.int64]


def read_samples(
    connection: sa.Connection, run_id: int, is_part: bool | None = None
) -> dict[int, Samples]:
    """Return the samples by event. They may be shared, so do not change them.

    With `is_part`, read only the events that have that value in the column.
    """
    return shared(_read, connection, run_id, is_part)


def _read(connection: sa.Connection, run_id: int, is_part: bool | None) -> dict[int, Samples]:
    # Fetching each event's as one string is far faster than fetching rows.
    joined = dialects.bulk(connection).joined
    events = sa.select(s.event.c.id).where(s.event.c.run_id == run_id)
    if is_part is not None:
        events = events.where(s.event.c.is_part == is_part)
    c = s.sample.c
    query = sa.select(c.event_id, joined(c.iteration_id), joined(c.duration_ticks))
    result = connection.execute(query.where(c.event_id.in_(events)).group_by(c.event_id))
    found = {}
    for rows in result.partitions(_EVENTS_AT_ONCE):
        event_ids, iterations, durations = zip(*rows, strict=True)
        # Most events occur in the same iterations as their neighbours.
        parsed = {text: np.fromstring(text, np.int32, sep=",") for text in set(iterations)}
        ticks = np.fromstring(",".join(durations), np.int64, sep=",")
        end = 0
        for event_id, text in zip(event_ids, iterations, strict=True):
            start, end = end, end + parsed[text].size
            found[event_id] = Samples(parsed[text], ticks[start:end])
    return found
