"""Read a run's samples as arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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


_kept: ContextVar[dict[int, dict[int, Samples]] | None] = ContextVar("kept", default=None)


@contextmanager
def samples_read_once() -> Iterator[None]:
    """Keep each run's samples for the length of a block that only reads, in one transaction."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def read_samples(connection: sa.Connection, run_id: int) -> dict[int, Samples]:
    """Return the samples by event. They may be shared, so do not change them."""
    if (kept := _kept.get()) is None:
        return _read(connection, run_id)
    if run_id not in kept:
        kept[run_id] = _read(connection, run_id)
    return kept[run_id]


def _read(connection: sa.Connection, run_id: int) -> dict[int, Samples]:
    # Fetching each event's as one string is far faster than fetching rows.
    joined = dialects.bulk(connection).joined
    events = sa.select(s.event.c.id).where(s.event.c.run_id == run_id)
    c = s.sample.c
    query = sa.select(c.event_id, joined(c.iteration_id), joined(c.duration_ticks))
    rows = connection.execute(query.where(c.event_id.in_(events)).group_by(c.event_id))
    return {
        id_: Samples(np.fromstring(ids, np.int32, sep=","), np.fromstring(ticks, np.int64, sep=","))
        for id_, ids, ticks in rows
    }
