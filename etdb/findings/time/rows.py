"""Pick the timed rows that findings are about."""

from itertools import islice

import pandas as pd
import sqlalchemy as sa

from etdb.findings.finding import rows_in, timed_with
from etdb.output.cells import Cells, time_unit
from etdb.overview import Overview
from etdb.queries.choice import choose_run
from etdb.queries.latency.answer import timed_rows
from etdb.queries.latency.table import shared_module
from etdb.results import Answer
from etdb.store.rows import grouped
from etdb.store.sharing import shared
from etdb.timing.conditions import clock_is_stopped, estimating_backend, run_is_slowed, setup_ms
from etdb.timing.recording import Recording
from etdb.values.frames import frame

_MAX_METHODS = 3
#: With fewer, a stall or a cold start can make one instance of a repeated layer stand out.
FEWEST_ITERATIONS = 5


def slowest_methods(overview: Overview) -> list[Cells]:
    """Return the rows of the slowest methods. With phases, of the slowest in each, decode first."""
    rows = rows_in(overview.latency("method"))
    if any(row.get("phase") for row in rows):
        rows = [own[0] for own in grouped((row["phase"], row) for row in rows).values()]
    return rows[:_MAX_METHODS]


def rows_by(overview: Overview, by: str, whole: Cells) -> list[Cells]:
    """Return the latency rows of the same method and phase as `whole`. Modules are folded."""
    return timed_with(rows_in(own_times(overview, by, fold=by == "module")), whole)


def own_times(overview: Overview, by: str, fold: bool = False) -> Answer:
    """Return `latency` without the totals of modules, which are slow to add up."""
    return overview.ask(_own_times, overview.name, by, fold and bool(overview.folding))


def _own_times(connection: sa.Connection, name: str, by: str, fold: bool) -> pd.DataFrame:
    timed = timed_rows(connection, name, by, fold=fold)
    return timed.described(timed.rows)


def has_slow_instance(overview: Overview, whole: Cells, least: float) -> bool:
    """Return whether any instance of a repeated layer has a median of `least` or more.

    This is a cheap sign: `own_times` describes thousands of layers.
    """
    _, run = choose_run(overview.connection, overview.name, None)
    parts = shared(Recording, overview.connection, run).by_phase()
    [c] = (part.summary().c for part in parts if part.phase == whole.get("phase"))
    query = sa.select(c.name).where(c.grouped_by == "module", c.method_name == whole["method"])
    slow = overview.connection.scalars(query.where(c[f"p50_{time_unit(whole, 'p50')}"] >= least))
    return any(overview.folding.fold(module) != module for module in slow.all())


def slowest_line(overview: Overview, whole: Cells, module: str) -> str | None:
    """Return the source line of the slowest operator in a module, which may be a folded one."""
    slowest = slowest_operator(overview, whole, module)
    return str(slowest["source"]) if slowest and slowest["_has_source"] else None


def slowest_operator(overview: Overview, whole: Cells, module: str) -> Cells | None:
    members = frozenset(overview.folding.members(module))
    asked = overview.name, whole["method"], whole.get("phase"), members
    return next(iter(rows_in(overview.ask(_slowest_operator, *asked))), None)


def _slowest_operator(
    connection: sa.Connection, name: str, method: str, phase: str | None, modules: frozenset[str]
) -> pd.DataFrame:
    timed = timed_rows(connection, name, "operator")
    own = (row for row in timed.rows if (row[0].method, row[0].phase) == (method, phase))
    inside = (row for row in own if shared_module(row[0]) in modules)
    return timed.described(list(islice(inside, 1)))


def median_of(row: Cells) -> Cells:
    unit = time_unit(row, "p50")
    return {"amount": row.get(f"p50_{unit}"), "unit": unit}


def run_conditions(overview: Overview) -> list[Cells]:
    return rows_in(overview.ask(_read_conditions, overview.name))


def _read_conditions(connection: sa.Connection, name: str) -> pd.DataFrame:
    """Return one row, which says what is wrong with the times of the run."""
    _, run = choose_run(connection, name, None)
    is_slowed = run_is_slowed(connection, run)
    backend = shared(estimating_backend, connection, run.id)
    setup = setup_ms(connection, run) if backend and not is_slowed else None
    columns = {"is_stopped": bool, "is_slowed": bool, "estimated_by": str, "setup_ms": float}
    return frame([(clock_is_stopped(connection, run), is_slowed, backend, setup)], columns)
