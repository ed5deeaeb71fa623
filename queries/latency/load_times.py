"""How long each method took to load. No load names its method, so this has to be deduced."""

from __future__ import annotations

import sqlalchemy as sa

from etdb.notes import note
from etdb.store import schema as s
from etdb.timing.recording import Recording


def load_times(recording: Recording) -> dict[str, float]:
    """Return each method's load time. A dump's loads name no method, so they are deduced."""
    query = (
        sa.select(s.sample.c.iteration_id, sa.func.max(s.sample.c.duration_ticks))
        .join(s.event, s.event.c.id == s.sample.c.event_id)
        .where(s.event.c.run_id == recording.run.id, s.event.c.name != "Program::load")
        .where(s.event.c.kind == "load")
        .group_by(s.sample.c.iteration_id)
    )
    durations = {
        id_: ticks / recording.unit.ticks for id_, ticks in recording.connection.execute(query)
    }
    times: dict[str, float] = {}
    waiting: list[float] = []
    executed = set()
    for iteration in recording.iterations():
        name = iteration.method_name
        if iteration.kind == "load" and iteration.id in durations:
            if iteration.method_id is None:
                waiting.append(durations[iteration.id])
            else:
                times.setdefault(name, durations[iteration.id])
        elif iteration.kind == "execute" and name not in executed:
            executed.add(name)
            # A method is loaded before it first runs. If one load is unclaimed, it is that one.
            if len(waiting) == 1:
                times[name] = waiting.pop()
    if waiting and executed - times.keys():
        listed = ", ".join(f"{time:.4g}" for time in waiting[:10])
        note(f"the dump does not say which method each load was: {listed} {recording.unit.name}")
    return times
