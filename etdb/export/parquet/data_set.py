"""Read runs and builds as tables for export, keyed by content and not by a database's ids."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.export.parquet.stored_rows import (
    COMPARISON_NUMBER,
    OF_BUILD,
    OF_RUN,
    named_rows,
    without_ids,
)
from etdb.queries.size.stored_types import stored_types
from etdb.store import schema as s
from etdb.store.names import run_loaded_at
from etdb.store.ranges import read_ranges
from etdb.store.rows import Row
from etdb.timing import groups
from etdb.timing.events import TICKS_PER_MS, Event, is_time
from etdb.timing.recording import Recording

_BATCH_ROWS = 20_000


class DataSetTable(NamedTuple):
    name: str
    #: Each type is str, int, float, bool, datetime, or list or dict, of strings.
    columns: Mapping[str, type]
    batches: Iterable[Sequence[Sequence[Any]]]


def run_key(model: Row, run: Row) -> str:
    """Return a key that identifies the run in any database."""
    return _key("r", model.name, run.sha256)


def build_key(connection: sa.Connection, model: Row) -> str | None:
    """Return a key from the model's name and its program, or else its graphs; or None."""
    parts = _parts(connection, model)
    programs, graphs = ([h for kind, h in parts if kind == of] for of in ("program", "graph"))
    return _key("b", model.name, *sorted(programs or graphs)) if programs or graphs else None


def known_of_build(connection: sa.Connection, model: Row) -> set[str]:
    """Return which kinds of part are loaded. Another database may have more of this build."""
    return {kind for kind, _ in _parts(connection, model)} & {"program", "graph"}


def known_weights(connection: sa.Connection, model: Row) -> set[str]:
    """Return whether a .ptd is loaded, which adds to the build's weights but not to its runs."""
    query = sa.select(s.data_file.c.id).join(s.artifact).where(s.artifact.c.model_id == model.id)
    return {".ptd"} if connection.execute(query).first() else set()


def known_of_run(run: Row) -> set[str]:
    """Return which optional details of the run are known. Another database may know more."""
    facts = {"clock rate": run.clock_hz is not None, "time unit": not run.time_unit_is_assumed}
    return {name for name, is_known in facts.items() if is_known}


def _parts(connection: sa.Connection, model: Row) -> Sequence[Row]:
    part = s.artifact_part.c
    stored = sa.select(part.kind, part.content_sha256).join(s.artifact).where(part.is_stored)
    return connection.execute(stored.where(s.artifact.c.model_id == model.id)).all()


def _key(letter: str, *words: str) -> str:
    """Hash the words. The leading letter keeps other tools from reading the key as a number."""
    return letter + hashlib.sha256("\0".join(words).encode()).hexdigest()[:24]


def tables_of_build(
    connection: sa.Connection, model: Row, tags: dict[str, str]
) -> Iterator[DataSetTable]:
    o, source = s.operator.c, s.source.c
    operators = (
        sa.select(
            s.method.c.name.label("method"), s.stage.c.name.label("stage"), s.stage.c.is_linked
        )
        .add_columns(o.position, o.name.label("operator"), o.branch, o.op, o.op_type, o.module)
        .add_columns(source.file, source.line, source.code, o.is_delegated, o.backend)
        .add_columns(o.precision, o.wrapped_op, o.op_kind)
        .select_from(s.operator.join(s.stage).join(s.method).outerjoin(s.source))
        .where(s.method.c.model_id == model.id)
    )
    yield _selected(connection, "operator", operators.order_by(o.id))
    for path in OF_BUILD:
        yield _selected(connection, path[0].name, named_rows(path, "model_id", model.id))
    yield _weights(connection, model)
    yield DataSetTable("build", {"model": str, "tags": dict}, [[(model.name, tags)]])


def tables_of_run(
    connection: sa.Connection, model: Row, run: Row, build: str | None, tags: dict[str, str]
) -> Iterator[DataSetTable]:
    """Yield a run's tables. Its `run` row comes last, so finding it means the rest is there."""
    events = Recording(connection, run).events
    first_event = events[0].id if events else 0
    yield _events(events, first_event)
    yield _selected(connection, "iteration", _iterations(run))
    yield _selected(connection, "sample", _samples(run, first_event))
    for path in OF_RUN:
        yield _selected(connection, path[0].name, named_rows(path, "run_id", run.id))
    yield _comparisons(connection, run)
    yield _selected(connection, "tensor", _tensors(run))
    yield _selected(connection, "failure", _failures(run))
    loaded_at = connection.scalar(sa.select(run_loaded_at()).where(s.run.c.id == run.id))
    cells = {
        "build_key": (str, build),
        "model": (str, model.name),
        "run": (str, run.name),
        "tags": (dict, tags),
        "loaded_at": (datetime, loaded_at and datetime.fromisoformat(loaded_at)),
        **{c.name: (c.type.python_type, getattr(run, c.name)) for c in without_ids(s.run)[1:]},
    }
    kinds, row = zip(*cells.values(), strict=True)
    yield DataSetTable("run", dict(zip(cells, kinds, strict=True)), [[row]])


def _selected(connection: sa.Connection, name: str, query: sa.Select[Any]) -> DataSetTable:
    def batches() -> Iterator[Sequence[Row]]:
        with connection.execute(query.execution_options(yield_per=_BATCH_ROWS)) as rows:
            yield from rows.partitions()

    columns = {str(c.name): c.type.python_type for c in query.selected_columns}
    return DataSetTable(name, columns, batches())


def _weights(connection: sa.Connection, model: Row) -> DataSetTable:
    """Return a row for each weight that a .pte or .ptd stores, as `size --by tensor` counts it."""
    ranges = [item for item in read_ranges(connection, model.id) if item.is_weight]
    types = stored_types(connection, model.id, ranges)
    columns: dict[str, type] = {"file": str, "offset_bytes": int, "size_bytes": int}
    columns |= {"names": list, "modules": list, "methods": list, "role": str}
    columns |= {"dtype": str, "shape": str, "sha256": str}
    rows = [
        (
            *(item.file, item.offset, item.size, item.weights, item.modules, item.methods),
            *(item.readers[0].role, types.get(item.id), item.readers[0].shape),
            next(filter(None, (use.sha256 for use in item.uses)), None),
        )
        for item in ranges
    ]
    return DataSetTable("weight", columns, [rows])


def _comparisons(connection: sa.Connection, run: Row) -> DataSetTable:
    """Return the saved comparisons whose target is the run, each with its reference's key."""
    c, own = s.comparison.c, [COMPARISON_NUMBER, *without_ids(s.comparison)]
    query = (
        sa.select(s.model.c.name, s.run.c.sha256, *own)
        .select_from(s.comparison.outerjoin(s.run, s.run.c.id == c.reference_run_id))
        .outerjoin(s.model)
        .where(c.run_id == run.id)
        .order_by(c.id)
    )
    rows = [
        (sha256 and _key("r", model, sha256), *cells)
        for model, sha256, *cells in connection.execute(query)
    ]
    columns = {"reference_run_key": str} | {column.name: column.type.python_type for column in own}
    return DataSetTable("comparison", columns, [rows])


def _events(events: list[Event], first: int) -> DataSetTable:
    """Return the table of events. Each part has the labels by which `latency` groups it."""
    labels = {
        "op_type": groups.op_type_of,
        "operator": groups.operator_of,
        "module": groups.module_of,
        "source": groups.source_of,
    }
    columns: dict[str, type] = {"event": int, "parent": int, "method": str, "name": str}
    columns |= {"kind": str, "instruction": int, "kernel": str, "backend": str, "is_part": bool}
    rows = [
        (
            *(e.id - first, e.parent_id and e.parent_id - first, e.method, e.name, e.kind),
            *(e.instruction, e.kernel, e.backend, e.is_part),
            *(label(e) if e.is_part else None for label in labels.values()),
        )
        for e in events
    ]
    return DataSetTable("event", columns | dict.fromkeys(labels, str), [rows])


def _failures(run: Row) -> sa.Select[Any]:
    return (
        sa.select(*without_ids(s.run_failure), *s.source.c["file", "line", "code"])
        .select_from(s.run_failure.outerjoin(s.source))
        .where(s.run_failure.c.run_id == run.id)
        .order_by(s.run_failure.c.position)
    )


def _iterations(run: Row) -> sa.Select[Any]:
    i, p = s.iteration.c, s.pattern.c
    return (
        sa.select(i.position.label("iteration"), p.kind, p.method_name.label("method"))
        .add_columns(i.start_ticks, i.step, i.rank)
        .add_columns(i.phase, i.token_count, i.token_position, i.is_warmup, i.phase_basis)
        .select_from(s.iteration.outerjoin(s.pattern, p.id == i.pattern_id))
        .where(i.run_id == run.id)
        .order_by(i.position)
    )


def _samples(run: Row, first_event: int) -> sa.Select[Any]:
    c, e = s.sample.c, s.event.c
    unit = sa.func.coalesce(e.time_unit, run.time_unit)
    cycles_per_ms = run.clock_hz / 1e3 if run.clock_hz else e.implied_clock_hz / 1e3
    ticks_per_ms = sa.case(TICKS_PER_MS, value=unit, else_=cycles_per_ms)
    duration_ms = sa.cast(c.duration_ticks, sa.Double).op("/", return_type=sa.Double)(ticks_per_ms)
    return (
        sa.select((e.id - first_event).label("event"), s.iteration.c.position.label("iteration"))
        .add_columns(c.pass_number, c.offset_ticks, c.duration_ticks)
        .add_columns(duration_ms.label("duration_ms"))
        .select_from(s.event.join(s.sample).join(s.iteration, s.iteration.c.id == c.iteration_id))
        .where(e.run_id == run.id, is_time())
    )


def _tensors(run: Row) -> sa.Select[Any]:
    """Select the statistics of the values that a run logged or recorded."""
    t, o, g, i = s.tensor.c, s.operator.c, s.graph.c, s.iteration.c
    source = (
        s.tensor.join(s.artifact, s.artifact.c.id == t.artifact_id)
        .outerjoin(s.logged_value)
        .outerjoin(s.operator, o.id == t.operator_id)
        .outerjoin(s.graph, g.id == t.graph_id)
        .outerjoin(s.stage, s.stage.c.id == sa.func.coalesce(o.stage_id, g.stage_id))
        .outerjoin(s.iteration, i.id == sa.func.coalesce(t.iteration_id, s.stage.c.iteration_id))
    )
    return (
        sa.select(i.position.label("iteration"), sa.func.coalesce(o.name, g.name).label("node"))
        .add_columns(sa.func.coalesce(o.module, g.module).label("module"))
        .add_columns(s.logged_value.c.instruction_position.label("instruction"))
        .add_columns(*without_ids(s.tensor))
        .select_from(source)
        .where(s.artifact.c.run_id == run.id)
        .order_by(t.id)
    )
