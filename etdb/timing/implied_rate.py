"""Say when layers' times rest on a clock rate that a backend's totals imply."""

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.text.numbers import number


def implied_rate_warnings(
    connection: sa.Connection, name: str, run_ids: Sequence[int]
) -> list[str]:
    """Return a warning for each backend whose cycles are converted at such a rate in these runs."""
    e = s.event.c
    rate = e.implied_clock_hz
    query = sa.select(e.backend_title, sa.func.min(rate), sa.func.max(rate))
    query = query.where(e.run_id.in_(run_ids), rate.is_not(None), e.is_part)
    return [
        f"the times of {title}'s layers in {name} are its cycles at "
        f"{' to '.join(dict.fromkeys(number(hz / 1e9, 3) for hz in rates))} GHz, the rate that its "
        "totals imply; `etdb load --clock-hz` sets another"
        for title, *rates in connection.execute(
            query.group_by(e.backend_title).order_by(e.backend_title)
        )
    ]
