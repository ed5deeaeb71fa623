"""Read a linked run's events and iterations, whole or one phase at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct, field
from msgspec.structs import replace

from etdb.store import schema as s
from etdb.store.folding import read_folding
from etdb.store.labels import UNATTRIBUTED, common_module
from etdb.store.rows import Row, grouped, quick_rows, rows_with
from etdb.store.samples import Samples, read_samples
from etdb.store.sharing import shared
from etdb.timing.phases import phase_order, phases_of, require_phase

TICKS_PER_MS = {"ns": 1e6, "us": 1e3, "ms": 1.0, "s": 1e-3}
#: The units of the events that report a figure which is no time.
COUNTER_UNITS = ("count", "bytes")


class Operator(NamedTuple):
    id: int
    name: str  # With its branch, which makes it unique in its method.
    op_type: str
    module: str
    source: str | None
    code: str | None
    precision: str | None
    #: True if it only quantizes or dequantizes for another operator.
    is_conversion: bool


class Event(Struct, eq=False):
    """A row of `event`, with its method's name and its operators."""

    id: int
    parent_id: int | None
    pattern_id: int
    is_span: bool
    method: str
    name: str
    kind: str
    instruction: int | None
    kernel: str | None
    backend: str | None
    is_part: bool
    part_name: str | None
    part_kind: str | None
    note: str | None
    compute_unit: str | None
    stated_op: str | None
    stated_operator: str | None
    stated_shape: str | None
    backend_title: str | None
    is_time_estimated: bool | None
    timer_step_ms: float | None
    implied_clock_hz: float | None
    unit: Unit
    operators: list[Operator] = field(default_factory=list)
    #: The operator whose result it copies back into a mutated buffer, such as a KV cache.
    written_back: Operator | None = None
    #: In a phase, the module that is charged what a delegate call takes outside its operators.
    holder: str | None = None

    @property
    def owners(self) -> list[Operator]:
        """The operators whose module and source line its time counts for."""
        return [self.written_back] if self.written_back else self.operators

    @property
    def is_estimated(self) -> bool:
        return bool(self.is_time_estimated)

    @property
    def timer(self) -> str | None:
        """The backend that timed it, or None if the runtime did."""
        return self.backend if self.kind == "backend" else None

    @property
    def runs_on(self) -> str | None:
        """Its backend, with the compute unit if that is known."""
        return f"{self.backend} ({self.compute_unit})" if self.compute_unit else self.backend


class Unit(NamedTuple):
    name: str  # "ms", or "cycles" where their rate is not known.
    ticks: float  # How many ticks make one.


def unit_of(time_unit: str, clock_hz: float | None) -> Unit:
    if time_unit != "cycles":
        return Unit("ms", TICKS_PER_MS[time_unit])
    return Unit("ms", clock_hz / 1e3) if clock_hz else Unit("cycles", 1.0)


def is_time() -> sa.ColumnElement[bool]:
    """Return a condition on `event`: it is no counter."""
    return sa.func.coalesce(s.event.c.time_unit, "").not_in(COUNTER_UNITS)


class Recording:
    """A whole run, with any phases pooled. Answers about time use each of `by_phase()`."""

    #: The one phase that it covers. None for a whole run, and for what is in no phase.
    phase: str | None = None

    def __init__(self, connection: sa.Connection, run: Row) -> None:
        self.connection = connection
        self.run = run
        self.unit = unit_of(run.time_unit, run.clock_hz)
        self.patterns = rows_with(connection, s.pattern.c.run_id, run.id)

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

    @cached_property
    def samples(self) -> dict[int, Samples]:
        """The whole run's samples, by event. Reading them takes longer than all the rest."""
        return read_samples(self.connection, self.run.id)

    def summary(self) -> sa.Subquery:
        """Return its stored statistics to select from, with the columns of the table `summary`."""
        return sa.select(s.summary).where(s.summary.c.run_id == self.run.id).subquery()

    @cached_property
    def events(self) -> list[Event]:
        """Its events, other than counters."""
        e = s.event.c
        query = (
            sa.select(e.id, e.parent_id, e.pattern_id, e.is_span, s.pattern.c.method_name, e.name)
            .add_columns(e.kind, e.instruction_position, e.kernel, e.backend, e.is_part)
            .add_columns(e.part_name, e.part_kind, e.note, e.compute_unit, e.stated_op)
            .add_columns(e.stated_operator, e.stated_shape, e.backend_title, e.is_time_estimated)
            .add_columns(e.timer_step_ms, e.implied_clock_hz, e.time_unit)
            .join(s.pattern, s.pattern.c.id == e.pattern_id)
            .where(e.run_id == self.run.id, is_time())
            .order_by(e.id)
        )
        events = {}
        for *columns, time_unit in self.connection.execute(query).all():
            clock_hz = self.run.clock_hz or columns[-1]
            columns.append(unit_of(time_unit, clock_hz) if time_unit else self.unit)
            events[columns[0]] = Event(*columns)
        timed = s.event.join(s.event_operator), s.event_operator.c.operator_id
        for event_id, operator in self._operators(*timed):
            events[event_id].operators.append(operator)
        copied = s.event.join(s.instruction), s.instruction.c.write_back_of_id
        for event_id, operator in self._operators(*copied):
            events[event_id].written_back = operator
        return list(events.values())

    def _operators(
        self, events: sa.Join, operator_id: sa.Column[int]
    ) -> Iterator[tuple[int, Operator]]:
        """Yield each event's id with each operator that the column `operator_id` gives it."""
        o = s.operator.c
        op_type = sa.func.coalesce(sa.func.replace(o.wrapped_op, ".", "_"), o.op_type)
        query = (
            sa.select(s.event.c.id, o.id, o.branch, o.name, op_type, o.module)
            .add_columns(s.source.c.file, s.source.c.line, s.source.c.code, o.precision)
            .add_columns(
                s.quantizer.c.operator_id.is_distinct_from(o.id) & o.quantizer_id.is_not(None)
            )
            .select_from(events)
            .join(s.operator, o.id == operator_id)
            .outerjoin(s.source, s.source.c.id == o.source_id)
            .outerjoin(s.quantizer, s.quantizer.c.id == o.quantizer_id)
            .where(s.event.c.run_id == self.run.id)
            .order_by(s.event.c.id, operator_id)
        )
        rows, line_of = self.connection.execute(query).all(), cache(source_line)
        for event, id_, branch, name, kind, module, file, line, *rest in rows:
            source = line_of(file, line)
            yield event, Operator(id_, full_name(branch, name), kind, module, source, *rest)

    @cached_property
    def idle_methods(self) -> set[str]:
        """The methods that ran no instruction, such as those that return an LLM's constants."""
        busy = {event.method for event in self.events if event.kind != "method"}
        return self.executions.keys() - busy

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

    @cached_property
    def samples(self) -> dict[int, Samples]:
        return self.whole.samples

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


def full_name(branch: str, name: str) -> str:
    return f"{branch}/{name}" if branch else name


def source_line(file: str | None, line: int | None) -> str | None:
    return None if file is None else f"{file}:{line}"
