"""Put the times that a test needs into a run's rows."""

import sqlalchemy as sa

from etdb.store import schema as s


def state_times(db, times_ms):
    """Replace the only run's statistics. `times_ms` gives the time of each module's product."""
    c, o = s.summary.c, s.operator.c
    with db._store.writing() as writer:

        def state(time, *which):
            figures = dict.fromkeys(["min_ms", "p10_ms", "p50_ms", "mean_ms"], time)
            writer.connection.execute(sa.update(s.summary).where(*which).values(figures))

        state(0, c.grouped_by.in_(["operator", "module"]))
        state(0.001, c.grouped_by == "event")
        state(sum(times_ms.values()), c.grouped_by == "method")
        for module, time in times_ms.items():
            products = sa.select(o.id).join(s.work).where(o.module == module, s.work.c.flops > 0)
            state(time, c.grouped_by == "operator", c.operator_id.in_(products))
            state(time, c.grouped_by == "module", c.name == module)
