"""Write a run's counters."""

from collections.abc import Iterable

import sqlalchemy as sa
from msgspec.structs import asdict

from etdb.ingest.records.counters import Counter
from etdb.store import schema as s
from etdb.store.writer import Writer


def set_counters(writer: Writer, run_id: int, origin: str, counters: Iterable[Counter]) -> None:
    """Replace the run's counters of one origin, and leave those of any other."""
    stored = s.run_counter.c
    writer.delete(s.run_counter, stored.run_id == run_id, stored.origin == origin)
    for position, counter in enumerate(counters):
        columns = asdict(counter) | {"value": float(counter.value)}
        writer.add(s.run_counter, run_id=run_id, origin=origin, position=position, **columns)


def has_counters(connection: sa.Connection, run_id: int, origin: str) -> bool:
    stored = s.run_counter.c
    query = sa.select(sa.exists().where(stored.run_id == run_id, stored.origin == origin))
    return bool(connection.scalar(query))
