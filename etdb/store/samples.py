"""Reading a run's samples as arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.store import dialects
from etdb.store import schema as s


class Samples(NamedTuple):
    """One event's timings, in the order in which they were taken."""

    iteration_ids: NDArray[np.int32]
    ticks: NDArray[np.int64]


def read_samples(connection: sa.Connection, run_id: int) -> dict[int, Samples]:
    """By event. A row for each event, with its numbers as text, is far faster than a row each."""
    joined = dialects.bulk(connection).joined
    events = sa.select(s.event.c.id).where(s.event.c.run_id == run_id)
    query = (
        sa.select(
            s.sample.c.event_id,
            joined(s.sample.c.iteration_id),
            joined(s.sample.c.duration_ticks),
        )
        .where(s.sample.c.event_id.in_(events))
        .group_by(s.sample.c.event_id)
    )
    return {
        event_id: Samples(
            np.fromstring(iterations, np.int32, sep=","), np.fromstring(ticks, np.int64, sep=",")
        )
        for event_id, iterations, ticks in connection.execute(query)
    }
