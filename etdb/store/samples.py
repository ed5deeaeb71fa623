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


def read_samples(connection: sa.Connection, run_id: int) -> dict[int, Samples]:
    """Return the samples by event. They may be shared, so do not change them."""
    return shared(_read, connection, run_id)


def _read(connection: sa.Connection, run_id: int) -> dict[int, Samples]:
    # Fetching each event's as one string is far faster than fetching rows.
    joined = dialects.bulk(connection).joined
    events = sa.select(s.event.c.id).where(s.event.c.run_id == run_id)
    c = s.sample.c
    query = sa.select(c.event_id, sa.func.count(), joined(c.iteration_id), joined(c.duration_ticks))
    result = connection.execute(query.where(c.event_id.in_(events)).group_by(c.event_id))
    found = {}
    for rows in result.partitions(_EVENTS_AT_ONCE):
        ids = np.fromstring(",".join(row[2] for row in rows), np.int32, sep=",")
        ticks = np.fromstring(",".join(row[3] for row in rows), np.int64, sep=",")
        end = 0
        for id_, count, _, _ in rows:
            start, end = end, end + count
            found[id_] = Samples(ids[start:end], ticks[start:end])
    return found
