"""Use the amounts that a backend reports for a whole call: as counters, and for its clock rate."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace

from etdb.ingest.backends import backend_named
from etdb.ingest.backends.base import Backend
from etdb.ingest.records.counters import FROM_CONSOLE, Counter
from etdb.ingest.rows.counters import set_counters
from etdb.store import schema as s
from etdb.store.ram import PEAK_ORIGIN
from etdb.store.rows import Row, grouped
from etdb.store.writer import Writer
from etdb.timing.events import TICKS_PER_MS


class Totals:
    """The totals and counters of one delegate call, in each iteration."""

    def __init__(
        self, connection: sa.Connection, backend: Backend, events: Sequence[tuple[Row, str]]
    ) -> None:
        """`events` are those totals, each with its unit."""
        self.backend = backend
        self.units = {event.name: unit for event, unit in events}
        first = events[0][0]
        self.instruction: int = first.instruction_position
        names = {event.id: event.name for event, _ in events}
        #: By name, and then by iteration. The call's own ticks are under None.
        self.ticks: dict[str | None, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        c = s.sample.c
        query = sa.select(c.event_id, c.iteration_id, c.duration_ticks)
        query = query.where(c.event_id.in_([*names, first.parent_id]))
        for event_id, iteration_id, ticks in connection.execute(query):
            self.ticks[names.get(event_id)][iteration_id] += ticks

    def clock_hz(self, call_unit: str) -> float | None:
        """Return the median rate that the totals imply, or None if they imply none.

        If the clock varies, the rate is raised until the cycles fit in the call in every iteration.
        """
        if self.backend.clock_totals is None or call_unit not in TICKS_PER_MS:
            return None
        in_cycles, in_time = self.backend.clock_totals

        def rates(name: str | None, unit: str) -> list[float]:
            times = self.ticks[name]
            return [
                1e3 * TICKS_PER_MS[unit] * cycles / times[iteration]
                for iteration, cycles in self.ticks[in_cycles].items()
                if cycles > 0 and times.get(iteration, 0) > 0
            ]

        implied = rates(in_time, self.units[in_time]) if in_time in self.units else []
        return max([float(np.median(implied)), *rates(None, call_unit)]) if implied else None


def write_counters(writer: Writer, run: Row, calls: Sequence[tuple[str, Totals]]) -> None:
    """Store the totals of the run's delegate calls, which come with their methods' names."""
    stored = s.run_counter.c
    is_derived = stored.origin.not_in([FROM_CONSOLE, PEAK_ORIGIN])
    writer.delete(s.run_counter, stored.run_id == run.id, is_derived)
    places = grouped(((method, own.instruction), own) for method, own in calls)
    by_origin: dict[str, list[Counter]] = defaultdict(list)
    for (method, instruction), totals in places.items():
        by_origin[totals[0].backend.title or "backend"] += (
            # The totals of one call among several do not sum up the run.
            replace(
                counter,
                method_name=method,
                instruction_position=instruction,
                is_main=counter.is_main and len(places) == 1,
            )
            for counter in _counters(run, totals)
        )
    for origin, counters in by_origin.items():
        set_counters(writer, run.id, origin, counters)


def _counters(run: Row, totals: Sequence[Totals]) -> list[Counter]:
    """Return one call's counters. It has a `Totals` for each pattern that it occurs in."""
    values: dict[tuple[str, str], list[int]] = defaultdict(list)
    for own in totals:
        for name, unit in own.units.items():
            values[name, unit] += own.ticks[name].values()
    backend = totals[0].backend
    counters = [backend.counter(*key, each) for key, each in values.items() if each]
    if rates := [rate for own in totals if (rate := own.clock_hz(run.time_unit))]:
        meaning = "The clock rate that these totals imply"
        counters.append(
            Counter("Implied clock rate", float(np.median(rates)), "Hz", meaning=meaning)
        )
    return counters


def keep_runtime_unit(writer: Writer, run: Row) -> Row:
    """Return the run, with its ticks as times again if its clock rate is an accelerator's.

    A load takes a clock rate to mean that the ticks are cycles, unless the dump shows a backend's
    own. With that backend's profiling off only the program shows it, and may be loaded later.
    """
    if run.clock_hz is None or run.time_unit != "cycles" or run.stated_time_unit == "cycles":
        return run
    connection = writer.connection
    backends = sa.select(s.delegate.c.backend).join(s.method).distinct()
    names = connection.scalars(backends.where(s.method.c.model_id == run.model_id))
    has_amounts = sa.exists().where(s.event.c.run_id == run.id, ~s.event.c.is_span)
    if not any(backend_named(name).clock_totals for name in names) or connection.scalar(
        sa.select(has_amounts)
    ):
        return run
    unit = run.stated_time_unit
    writer.update(s.run, run.id, time_unit=unit or "ns", time_unit_is_assumed=unit is None)
    return connection.execute(sa.select(s.run).where(s.run.c.id == run.id)).one()
