"""The row of a run of any kind: its identity, its name and its units."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from etdb.errors import ConflictError
from etdb.ingest.identity import Model, artifact_for, as_name, free_name
from etdb.ingest.importers.etdump.clock import Clock
from etdb.ingest.importers.etdump.logged_rows import has_logged, write_logged
from etdb.ingest.importers.etdump.patterns import amounts, find_patterns
from etdb.ingest.importers.etdump.rows import write_allocations, write_timings
from etdb.ingest.importers.vela.rows import add_origins, write_estimate
from etdb.ingest.inputs import Input
from etdb.ingest.records.dump import Dump
from etdb.ingest.records.recording import Snapshots
from etdb.ingest.records.vela import Estimate
from etdb.ingest.request import Request
from etdb.ingest.rows.remove import drop_run
from etdb.ingest.rows.snapshots import follow_moved_recording, write_recording
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.samples import Samples
from etdb.store.writer import Writer


class StoredRun(Struct, frozen=True):
    id: int
    name: str
    file: str
    needs_linking: bool
    stated_methods: tuple[str, ...]
    samples: dict[int, Samples] | None = None  # If they were written just now.


def store_run(writer: Writer, model: Model, item: Input, request: Request) -> StoredRun:
    """Write a dump's rows. If the model holds it already, change only what the options say."""
    runs = writer.connection.execute(sa.select(s.run).where(s.run.c.model_id == model.id)).all()
    known = next((run for run in runs if run.sha256 == item.span.sha256), None)
    others = {run.name: run.id for run in runs if run is not known}
    if request.run in others:
        if not request.replace:
            raise ConflictError(
                item.name,
                f"model {model.name!r} already has a different run called {request.run!r}. "
                "Choose another name with --run, or pass --replace",
            )
        drop_run(writer, others[request.run], f"{item.name} takes its name")
    content = item.content
    assert isinstance(content, Dump | Estimate | Snapshots)
    if isinstance(content, Estimate):
        units = _units_of_estimate(request)
    elif isinstance(content, Snapshots):
        units = {}
        if request.time_unit or request.clock_hz:
            warn(f"{item.name} has no timings, so a unit or a clock rate has no effect on it")
    else:
        units = _units(request, has_amounts=bool(amounts(content)))
    if item.kind == "console_log" and (known is None or known.time_unit_is_assumed):
        # The runner that prints its dump counts cycles.
        units = {"time_unit": "cycles", "time_unit_is_assumed": True} | units
    if known is not None:
        name = request.run or known.name
        writer.update(s.run, known.id, name=name, **units)
        changed = any(getattr(known, column) != value for column, value in units.items())
        if isinstance(content, Estimate):
            layers = [layer for partition in content.partitions for layer in partition.layers]
            changed |= add_origins(writer, known.id, layers)
        elif isinstance(content, Snapshots):
            follow_moved_recording(writer, known.id, content, item.span)
        else:
            changed |= _add_logged(writer, known.id, artifact_for(writer, model, item), content)
        return StoredRun(
            known.id, name, item.name, changed or bool(request.methods), request.methods
        )

    name = request.run or free_name(as_name(item.stem or "run"), others, item)
    columns = {"time_unit": "ns", "time_unit_is_assumed": True} | units
    columns["is_estimated"] = isinstance(content, Estimate)
    run_id = writer.add(s.run, model_id=model.id, name=name, sha256=item.span.sha256, **columns)
    artifact_id = artifact_for(writer, model, item, run_id)
    samples = None
    if isinstance(content, Estimate):
        write_estimate(writer, run_id, content)
    elif isinstance(content, Snapshots):
        write_recording(writer, run_id, artifact_id, content, item.name)
    else:
        iteration_ids, samples = write_timings(writer, run_id, content, item.name)
        write_allocations(writer, run_id, content, iteration_ids)
        _add_logged(writer, run_id, artifact_id, content)
    return StoredRun(run_id, name, item.name, True, request.methods, samples)


def _add_logged(writer: Writer, run_id: int, artifact_id: int, dump: Dump) -> bool:
    """Store the dump's values unless the run has them, and say whether that was done."""
    if not dump.logged or has_logged(writer.connection, artifact_id):
        return False
    timed = {number for pattern in find_patterns(dump) for number in pattern.blocks}
    blocks = sorted(timed - Clock(dump).broken_blocks) if timed else []
    query = sa.select(s.iteration.c.id, s.iteration.c.position).where(
        s.iteration.c.run_id == run_id
    )
    iterations = writer.connection.execute(query.order_by(s.iteration.c.position))
    write_logged(writer, artifact_id, dump.logged, dict(zip(blocks, iterations, strict=True)))
    return True


def _units_of_estimate(request: Request) -> dict[str, Any]:
    if request.time_unit not in (None, "cycles"):
        warn("--time-unit has no effect on Vela's estimate, which is in cycles")
    rate = {} if request.clock_hz is None else {"clock_hz": request.clock_hz}
    return {"time_unit": "cycles", "time_unit_is_assumed": False} | rate


def _units(request: Request, has_amounts: bool) -> dict[str, Any]:
    """The columns that the options set."""
    units: dict[str, Any] = {}
    if request.clock_hz is not None:
        units["clock_hz"] = request.clock_hz
        # A rate says that there are cycles: the backend's if it reports amounts, or else the ticks.
        if not has_amounts:
            units |= {"time_unit": "cycles", "time_unit_is_assumed": False}
    if request.time_unit is not None:
        units |= {"time_unit": request.time_unit, "time_unit_is_assumed": False}
    return units
