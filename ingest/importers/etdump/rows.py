"""Write a dump's rows: its patterns, iterations, events, allocations and logged values."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import sqlalchemy as sa

from etdb.errors import InputError
from etdb.ingest.importers.etdump.clock import Clock, Integers
from etdb.ingest.importers.etdump.patterns import Pattern, amounts, find_patterns
from etdb.ingest.importers.etdump.samples import write_samples
from etdb.ingest.records.dump import Dump, Logged
from etdb.ingest.rows.tensors import has_logged, write_tensor
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.samples import Samples
from etdb.store.writer import Writer
from etdb.text.numbers import counted

#: The kind of event that each kind lies within, in the same instruction if it has one.
_PARENT_KINDS = {"instruction": "method", "kernel": "instruction", "backend": "instruction"}


def write_timings(
    writer: Writer, run_id: int, dump: Dump, file: str
) -> tuple[Integers, dict[int, Samples]]:
    """Write the timed events. Return each block's iteration id, or 0, and each event's samples."""
    iteration_ids = np.zeros(len(dump.blocks), np.int64)
    if dump.allocations and not dump.keys:
        return iteration_ids, {}
    clock = Clock(dump)
    patterns = _drop_broken_blocks(find_patterns(dump), clock.broken_blocks, file)
    _warn_of_long_iterations(clock, file)
    amount_keys = amounts(dump)
    pattern_ids = {}
    event_ids = np.zeros(len(dump.key_index), np.int32)
    for position, pattern in enumerate(patterns):
        named = {"method_name": "", "stated_method": pattern.method}
        pattern_id = writer.add(
            s.pattern, run_id=run_id, position=position, kind=pattern.kind, **named
        )
        owners = {"run_id": run_id, "pattern_id": pattern_id}
        ids_by_key = np.zeros(len(dump.keys), np.int32)
        for index, event_id in _write_events(writer, owners, pattern, amount_keys).items():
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


def write_allocations(writer: Writer, run_id: int, dump: Dump, iteration_ids: Integers) -> None:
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


def _drop_broken_blocks(patterns: list[Pattern], broken: set[int], file: str) -> list[Pattern]:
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
    writer: Writer, owners: dict[str, int], pattern: Pattern, amount_keys: set[int]
) -> dict[int, int]:
    """Write a pattern's events, parents first. Return their ids by key."""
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
            is_span=index not in amount_keys,
            is_part=False,
        )
        parents[event.kind, event.instruction_position] = ids[index]
    return ids


def write_logged(
    writer: Writer,
    artifact_id: int,
    values: Sequence[Logged],
    iterations: dict[int, tuple[int, int]],
) -> None:
    """Write logged values. `iterations` has the id and position of each block that was kept."""
    for logged in values:
        if logged.block not in iterations:
            continue
        iteration_id, position = iterations[logged.block]
        where = "output" if logged.instruction is None else str(logged.instruction)
        where += f".{logged.pass_number}" if logged.pass_number else ""
        where += f"/{logged.backend_event}" if logged.backend_event else ""
        tensor_id = write_tensor(
            writer,
            logged.value,
            artifact_id=artifact_id,
            iteration_id=iteration_id,
            name=f"{position}/{where}/{logged.position}",
            kind="logged",
            position=logged.position,
        )
        writer.add_keyed(
            s.logged_value,
            tensor_id=tensor_id,
            instruction_position=logged.instruction,
            pass_number=logged.pass_number,
            position=logged.position,
            backend_event=logged.backend_event,
        )


def add_logged(writer: Writer, run_id: int, artifact_id: int, dump: Dump) -> bool:
    """Store the dump's values unless the run has them. Return whether they were stored."""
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
