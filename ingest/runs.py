"""Rows for a dump: the run, its patterns, iterations, events and allocations."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import sqlalchemy as sa

from etdb.errors import ConflictError, InputError
from etdb.ingest.clock import Clock, Integers
from etdb.ingest.estimates import add_origins, write_estimate
from etdb.ingest.formats.records.dump import Dump
from etdb.ingest.formats.records.recording import Recording
from etdb.ingest.formats.records.vela import Estimate
from etdb.ingest.identity import Model, artifact_for, as_name, free_name
from etdb.ingest.inputs import Input
from etdb.ingest.logged import has_logged, write_logged
from etdb.ingest.patterns import Pattern, amounts, find_patterns
from etdb.ingest.remove import drop_run
from etdb.ingest.request import Request
from etdb.ingest.samples import write_samples
from etdb.ingest.snapshots import follow_moved_recording, write_recording
from etdb.notes import counted, warn
from etdb.store import schema as s
from etdb.store.samples import Samples
from etdb.store.writer import Writer

#: The kind of event that each kind lies within, in the same instruction if it has one.
_PARENT_KINDS = {"instruction": "method", "kernel": "instruction", "backend": "instruction"}


@dataclass(frozen=True)
class StoredRun:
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
    assert isinstance(content, Dump | Estimate | Recording)
    if isinstance(content, Estimate):
        units = _units_of_estimate(request)
    elif isinstance(content, Recording):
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
            changed |= add_origins(writer, known.id, content)
        elif isinstance(content, Recording):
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
    elif isinstance(content, Recording):
        write_recording(writer, run_id, artifact_id, content, item.name)
    else:
        iteration_ids, samples = _write_timings(writer, run_id, content, item.name)
        _write_allocations(writer, run_id, content, iteration_ids)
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


def _write_timings(
    writer: Writer, run_id: int, dump: Dump, file: str
) -> tuple[Integers, dict[int, Samples]]:
    """Each block's iteration, or 0 if it has none; and each event's samples."""
    iteration_ids = np.zeros(len(dump.blocks), np.int64)
    if dump.allocations and not dump.keys:
        return iteration_ids, {}
    clock = Clock(dump)
    patterns = _without(find_patterns(dump), clock.broken_blocks, file)
    _warn_of_long_iterations(clock, file)
    not_spans = amounts(dump)
    pattern_ids = {}
    event_ids = np.zeros(len(dump.key_index), np.int32)
    for position, pattern in enumerate(patterns):
        pattern_id = writer.add(
            s.pattern, run_id=run_id, position=position, kind=pattern.kind, method_name=""
        )
        owners = {"run_id": run_id, "pattern_id": pattern_id}
        ids_by_key = np.zeros(len(dump.keys), np.int32)
        for index, event_id in _write_events(writer, owners, pattern, not_spans).items():
            ids_by_key[index] = event_id
        for number in pattern.blocks:
            pattern_ids[number] = pattern_id
            own = slice(dump.blocks[number].first, dump.blocks[number].end)
            event_ids[own] = ids_by_key[dump.key_index[own]]
    for position, number in enumerate(sorted(pattern_ids)):
        iteration_ids[number] = writer.add(
            s.iteration,
            run_id=run_id,
            pattern_id=pattern_ids[number],
            position=position,
            start_ticks=int(clock.block_starts[number]),
            bundled_input=dump.blocks[number].bundled_input,
        )
    return iteration_ids, write_samples(writer, clock, event_ids, iteration_ids, dump.metadata)


def _write_allocations(writer: Writer, run_id: int, dump: Dump, iteration_ids: Integers) -> None:
    for block, allocations in groupby(dump.allocations, lambda allocation: allocation.block):
        for position, allocation in enumerate(allocations):
            writer.add(
                s.allocation,
                run_id=run_id,
                iteration_id=int(iteration_ids[block]) or None,
                block_position=block,
                block_name=dump.blocks[block].name,
                position=position,
                allocator_number=allocation.allocator_number,
                allocator=allocation.allocator,
                size_bytes=allocation.size,
            )


def _warn_of_long_iterations(clock: Clock, file: str) -> None:
    if clock.lengthened_blocks:
        warn(
            f"{file}: {counted(len(clock.lengthened_blocks), 'iteration')} outlasted the 32-bit "
            "counter. The time is corrected from the instructions, and is still too short if a "
            "single instruction took 2^32 ticks or more"
        )
    if clock.doubtful_blocks:
        warn(
            f"{file}: in {counted(len(clock.doubtful_blocks), 'iteration')} the instructions add "
            "up to more than the method. A 32-bit counter may have wrapped unseen, which would "
            "make the method's time too short"
        )


def _without(patterns: list[Pattern], broken: set[int], file: str) -> list[Pattern]:
    for pattern in patterns:
        pattern.blocks = [number for number in pattern.blocks if number not in broken]
    kept = [pattern for pattern in patterns if pattern.blocks]
    if not kept:
        cause = "its events end before they start" if broken else "it holds no timed event"
        raise InputError(file, f"there is nothing to store: {cause}")
    if broken:
        warn(
            f"{file}: left out {counted(len(broken), 'iteration')} in which an event ends before "
            "it starts. The device's clock may have been set back"
        )
    return kept


def _write_events(
    writer: Writer, owners: dict[str, int], pattern: Pattern, not_spans: set[int]
) -> dict[int, int]:
    """Each event's id by its key. Parents are written before what they contain."""
    depth = {"method": 0, "instruction": 1}
    parents: dict[tuple[str | None, int | None], int] = {}
    ids = {}
    for index, event in sorted(pattern.events.items(), key=lambda e: depth.get(e[1].kind, 2)):
        within = None if event.kind == "instruction" else event.instruction_position
        ids[index] = writer.add(
            s.event,
            **owners,
            parent_id=parents.get((_PARENT_KINDS.get(event.kind), within)),
            name=event.name,
            kind=event.kind,
            instruction_position=event.instruction_position,
            is_span=index not in not_spans,
            is_part=False,
        )
        parents[event.kind, event.instruction_position] = ids[index]
    return ids
