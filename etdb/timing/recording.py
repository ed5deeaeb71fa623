"""Read a linked run's events and iterations, whole or one phase at a time."""

from __future__ import annotations

from functools import cached_property
from operator import attrgetter

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.store import schema as s
from etdb.store.folding import read_folding
from etdb.store.labels import UNATTRIBUTED, common_module
from etdb.store.rows import Row, grouped, quick_rows, rows_with
from etdb.store.samples import Samples, read_samples
from etdb.store.sharing import shared
from etdb.timing.events import Event, is_time, read_events, unit_of
from etdb.timing.phases import phase_order, phases_of, require_phase


class Recording:
    """A whole run, with any phases pooled. Answers about time use each of `by_phase()`."""

    #: The one phase that it covers. None for a whole run, and for what is in no phase.
    phase: str | None = None

    def __init__(self, connection: sa.Connection, run: Row) -> None:
        self.connection = connection
        self.run = run
        self.unit = unit_of(run.time_unit, run.clock_hz)
        self.patterns = rows_with(connection, s.pattern.c.run_id, run.id)
        self._samples: dict[bool, dict[int, Samples]] = {}

    @cached_property
    def phases(self) -> list[str]:
        """The whole run's phases, decode first."""
        return phases_of(self.connection, self.run.id)

    @cached_property
    def title(self) -> str:
        """The run's name as MODEL@RUN."""
        model = sa.select(s.model.c.name).where(s.model.c.id == self.run.model_id)
        return f"{self.connection.scalar(model)}@{self.run.name}"

    def by_phase(self, phase: str | None = None, with_loads: bool = False) -> list[Recording]:
        """Return a recording of each phase, or of the one named. A run with none returns itself.

        Decode comes first. Executions that are in no phase come last, with a `phase` of None;
        `with_loads` keeps that part even if it holds only the loading of methods.
        """
        if phase is not None:
            require_phase(phase, self.phases, self.title)
            return [shared(PhaseRecording, self, phase)]
        if not self.phases:
            return [self]
        rows = (row for row in self.iterations() if with_loads or row.kind == "execute")
        phases = sorted({row.phase for row in rows}, key=phase_order)
        return [shared(PhaseRecording, self, each) for each in phases]

    @cached_property
    def executions(self) -> dict[str, list[Row]]:
        """Each of its methods' iterations in the whole run, by their numbers."""
        rows = (row for row in self.iterations() if row.kind == "execute")
        return dict(grouped((row.method_name, row) for row in rows))

    def samples(self, is_part: bool) -> dict[int, Samples]:
        """Return the samples of the whole run's parts, or of its other events. It takes long."""
        if is_part not in self._samples:
            self._samples[is_part] = read_samples(self.connection, self.run.id, is_part)
        return self._samples[is_part]

    def summary(self) -> sa.Subquery:
        """Return its stored statistics to select from, with the columns of the table `summary`."""
        return sa.select(s.summary).where(s.summary.c.run_id == self.run.id).subquery()

    @cached_property
    def events(self) -> list[Event]:
        """Its events, other than counters."""
        kernels = read_events(self.connection, self.run, _is_inner_kernel())
        return sorted(self.main_events + kernels, key=attrgetter("id"))

    @cached_property
    def main_events(self) -> list[Event]:
        """Its events, less the kernels inside instructions, which few answers need."""
        return read_events(self.connection, self.run, ~_is_inner_kernel())

    @cached_property
    def parts(self) -> list[Event]:
        """The events whose self times add up to their methods' times."""
        return [event for event in self.main_events if event.is_part]

    @cached_property
    def idle_methods(self) -> set[str]:
        """The methods that ran no instruction, such as those that return an LLM's constants."""
        e = s.event.c
        is_busy = sa.exists().where(e.pattern_id == s.pattern.c.id, e.kind != "method", is_time())
        query = sa.select(s.pattern.c.id).where(s.pattern.c.run_id == self.run.id, is_busy)
        busy = set(self.connection.scalars(query))
        return self.executions.keys() - {row.method_name for row in self.patterns if row.id in busy}

    @cached_property
    def delegate_modules(self) -> dict[int, str]:
        """The innermost module around each delegate call's operators, by the event's id."""
        e, link = s.event.c, s.instruction_operator.c
        query = (
            sa.select(e.id, s.operator.c.module)
            .join(s.instruction_operator, link.instruction_id == e.instruction_id)
            .join(s.operator, s.operator.c.id == link.operator_id)
            .where(e.run_id == self.run.id, e.kind == "instruction", e.backend != "CPU")
        )
        paths = grouped(quick_rows(self.connection, query.distinct()))
        return {id_: common_module(own) for id_, own in paths.items()}

    def iterations(self) -> list[Row]:
        """Return the whole run's executions and loads in order, each with its kind and method."""
        return self._iterations

    @cached_property
    def _iterations(self) -> list[Row]:
        query = (
            sa.select(s.iteration, s.pattern.c.kind, s.pattern.c.method_id, s.pattern.c.method_name)
            .join(s.pattern, s.pattern.c.id == s.iteration.c.pattern_id)
            .where(s.iteration.c.run_id == self.run.id)
        )
        return quick_rows(self.connection, query.order_by(s.iteration.c.id))


class PhaseRecording(Recording):
    """The methods and events of one phase. Iterations keep the numbers that the run gives them."""

    def __init__(self, whole: Recording, phase: str | None) -> None:
        self.connection, self.run, self.unit = whole.connection, whole.run, whole.unit
        self.whole, self.phase, self.phases = whole, phase, whole.phases
        own = {row.pattern_id for row in whole.iterations() if row.phase == phase}
        self.patterns = [pattern for pattern in whole.patterns if pattern.id in own]
        methods = {pattern.method_name for pattern in self.patterns}
        self.executions = {name: rows for name, rows in whole.executions.items() if name in methods}

    def by_phase(self, phase: str | None = None, with_loads: bool = False) -> list[Recording]:
        return [self]

    def samples(self, is_part: bool) -> dict[int, Samples]:
        return self.whole.samples(is_part)

    def summary(self) -> sa.Subquery:
        c = s.phase_summary.c
        query = sa.select(*(c[column.name] for column in s.summary.c))
        return query.where(c.run_id == self.run.id, c.phase == self.phase).subquery()

    @cached_property
    def events(self) -> list[Event]:
        own = {pattern.id for pattern in self.patterns}
        holders = self._holders()
        events = (event for event in self.whole.events if event.pattern_id in own)
        return [replace(e, holder=holders[e.id]) if e.id in holders else e for e in events]

    @cached_property
    def main_events(self) -> list[Event]:
        return [event for event in self.events if event.is_part or event.kind != "kernel"]

    def _holders(self) -> dict[int, str]:
        """Return the layer of each delegate call that lies within one, and is split into operators.

        An LLM makes hundreds of calls a token, each of a few microseconds. Much of a layer's time
        is then the cost of the call, or is rounded off by the backend's timer.
        """
        blocks = read_folding(self.connection, self.run.model_id).folded_paths
        around_blocks = {
            path.rsplit(".", n)[0] for path in blocks for n in range(path.count(".") + 1)
        }
        too_wide = {"", *around_blocks} - blocks.keys()
        split = {e.parent_id for e in self.whole.events if e.operators and e.kind == "backend"}
        # The rest of a call may instead be the cost of profiling it, which is no layer's.
        split &= {e.id for e in self.whole.events if e.part_kind == UNATTRIBUTED and not e.note}
        modules = self.whole.delegate_modules.items()
        return {id_: path for id_, path in modules if id_ in split and path not in too_wide}

    def iterations(self) -> list[Row]:
        return self.whole.iterations()


def _is_inner_kernel() -> sa.ColumnElement[bool]:
    return (s.event.c.kind == "kernel") & ~s.event.c.is_part
