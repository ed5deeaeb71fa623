"""Read a linked run's events, each with its unit and its operators."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.store import schema as s
from etdb.store.rows import Row, driver_rows

TICKS_PER_MS = {"ns": 1e6, "us": 1e3, "ms": 1.0, "s": 1e-3}
#: The units of the events that report a figure which is no time.
COUNTER_UNITS = ("count", "bytes")
_RARE_COLUMNS = (
    "note",
    "compute_unit",
    "stated_op",
    "stated_operator",
    "stated_shape",
    "is_time_estimated",
)


class Operator(Struct, frozen=True):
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

    unit: Unit
    method: str
    is_span: bool
    is_part: bool
    id: int
    parent_id: int | None
    pattern_id: int
    name: str
    kind: str
    instruction: int | None
    kernel: str | None
    backend: str | None
    part_name: str | None
    part_kind: str | None
    backend_title: str | None
    timer_step_ms: float | None
    note: str | None = None
    compute_unit: str | None = None
    stated_op: str | None = None
    stated_operator: str | None = None
    stated_shape: str | None = None
    is_time_estimated: bool | None = None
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


def read_events(
    connection: sa.Connection, run: Row, condition: sa.ColumnElement[bool]
) -> list[Event]:
    """Return the run's events that meet a condition, in order, other than counters."""
    chosen = sa.and_(s.event.c.run_id == run.id, is_time(), condition)
    events = _plain_events(connection, run, chosen)
    _add_rare_columns(connection, run, chosen, events)
    _add_operators(connection, chosen, events)
    return list(events.values())


def _plain_events(
    connection: sa.Connection, run: Row, chosen: sa.ColumnElement[bool]
) -> dict[int, Event]:
    e, unit = s.event.c, unit_of(run.time_unit, run.clock_hz)
    patterns = sa.select(s.pattern.c.id, s.pattern.c.method_name).filter_by(run_id=run.id)
    methods = dict(driver_rows(connection, patterns))
    query = (
        sa.select(e.is_span, e.is_part, e.id, e.parent_id, e.pattern_id, e.name, e.kind)
        .add_columns(e.instruction_position, e.kernel, e.backend, e.part_name, e.part_kind)
        .add_columns(e.backend_title, e.timer_step_ms)
    )
    return {
        row[2]: Event(unit, methods[row[4]], bool(row[0]), bool(row[1]), *row[2:])
        for row in driver_rows(connection, query.where(chosen).order_by(e.id))
    }


def _add_rare_columns(
    connection: sa.Connection, run: Row, chosen: sa.ColumnElement[bool], events: dict[int, Event]
) -> None:
    """Fill in the columns that most events leave null. A null is as slow to fetch as a value."""
    e = s.event.c
    rare = e[_RARE_COLUMNS]
    has_any = sa.or_(*(column.is_not(None) for column in (e.time_unit, *rare)))
    query = sa.select(e.id, e.time_unit, e.implied_clock_hz, *rare).where(has_any, chosen)
    for id_, time_unit, implied_hz, *cells in connection.execute(query):
        if time_unit:
            events[id_].unit = unit_of(time_unit, run.clock_hz or implied_hz)
        for name, cell in zip(_RARE_COLUMNS, cells, strict=True):
            setattr(events[id_], name, cell)


def _add_operators(
    connection: sa.Connection, chosen: sa.ColumnElement[bool], events: dict[int, Event]
) -> None:
    timed = s.event.join(s.event_operator), s.event_operator.c.operator_id
    for event_id, operator in _operators(connection, *timed, chosen):
        events[event_id].operators.append(operator)
    copied = s.event.join(s.instruction), s.instruction.c.write_back_of_id
    for event_id, operator in _operators(connection, *copied, chosen):
        events[event_id].written_back = operator


def _operators(
    connection: sa.Connection,
    events: sa.Join,
    operator_id: sa.Column[int],
    chosen: sa.ColumnElement[bool],
) -> Iterator[tuple[int, Operator]]:
    """Yield each event's id with each operator that the column `operator_id` gives it."""
    o = s.operator.c
    op_type = sa.func.coalesce(sa.func.replace(o.wrapped_op, ".", "_"), o.op_type)
    is_conversion = s.quantizer.c.operator_id.is_distinct_from(o.id) & o.quantizer_id.is_not(None)
    query = (
        sa.select(s.event.c.id, o.id, o.branch, o.name, op_type, o.module, o.source_id)
        .add_columns(o.precision, is_conversion)
        .select_from(events)
        .join(s.operator, o.id == operator_id)
        .outerjoin(s.quantizer, s.quantizer.c.id == o.quantizer_id)
        .where(chosen)
        .order_by(s.event.c.id, operator_id)
    )
    rows = list(driver_rows(connection, query))
    ids = sorted({row[6] for row in rows} - {None})
    used = s.source.c.id.in_(sa.bindparam(None, ids, sa.Integer, literal_execute=True))
    lines = read_sources(connection, used) if ids else {}
    for event, id_, branch, name, kind, module, source_id, precision, flag in rows:
        full, (where, code) = full_name(branch, name), lines.get(source_id, (None, None))
        yield event, Operator(id_, full, kind, module, where, code, precision, bool(flag))


def read_sources(
    connection: sa.Connection, which: sa.ColumnElement[bool]
) -> dict[int, tuple[str | None, str | None]]:
    """Return the line and the code of each of these rows of `source`, by its id."""
    query = sa.select(*s.source.c["id", "file", "line", "code"]).where(which)
    rows = connection.execute(query)
    return {id_: (source_line(file, line), code) for id_, file, line, code in rows}


def full_name(branch: str, name: str) -> str:
    return f"{branch}/{name}" if branch else name


def source_line(file: str | None, line: int | None) -> str | None:
    return None if file is None else f"{file}:{line}"
