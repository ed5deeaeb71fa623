"""Tell which runs' times cannot be taken at face value, and say why."""

import sqlalchemy as sa

from etdb.store import schema as s


def is_slowed_by_logging() -> sa.ColumnElement[bool]:
    """Return a condition on `run`: it logged values while it ran.

    A method's own outputs do not count, since they are logged once its time has been taken.
    """
    logged = s.logged_value.join(s.tensor).join(s.iteration)
    query = sa.select(1).select_from(logged).where(s.iteration.c.run_id == s.run.c.id)
    return query.where(s.logged_value.c.instruction_position.is_not(None)).correlate(s.run).exists()


def has_stopped_clock() -> sa.ColumnElement[bool]:
    """Return a condition on `run`: it was measured, and none of its executions took a tick."""
    c = s.summary.alias().c
    longest = sa.select(sa.func.max(sa.func.coalesce(c.max_ms, c.max_cycles)))
    longest = longest.where(c.run_id == s.run.c.id, c.grouped_by == "method").correlate(s.run)
    is_zero = sa.func.coalesce(longest.scalar_subquery(), 1) == 0
    return sa.and_(s.run.c.is_estimated.is_not(True), is_zero)


def estimate_warning(name: str) -> str:
    return (
        f"{name} is Vela's estimate, not a measurement. It covers the NPU alone: CPU fallbacks "
        "and the runtime's own time are not in it"
    )


def logging_warning(name: str) -> str:
    return (
        f"{name} logged values as it ran, which slowed it, and large outputs the most; "
        "for true times, record a run that logs none"
    )


def stopped_clock_warning(name: str) -> str:
    return (
        f"the clock of {name} never advanced, so its times read 0 and mean nothing; "
        "check that et_pal_current_ticks() on the device reads a timer that is running"
    )
