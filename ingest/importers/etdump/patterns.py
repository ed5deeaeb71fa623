"""Group a dump's blocks into patterns: those that executed the same code."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from etdb.ingest.link.runs.recognition import Observed
from etdb.ingest.records.dump import (
    INSTRUCTION_KINDS,
    KERNEL_PREFIX,
    LOAD_EVENTS,
    METHOD_EVENT,
    STEP_EVENT,
    Dump,
    EventKey,
)


class DumpEvent(Struct, frozen=True):
    name: str
    kind: str  # As in the `event` table.
    instruction_position: int | None


class Pattern(Struct):
    events: dict[int, DumpEvent]  # By index in `Dump.keys`, in order of first appearance.
    blocks: list[int]
    method: str | None = None  # That of its blocks.

    @property
    def kind(self) -> str:
        executes = any(
            event.kind in ("method", "instruction") or event.name == STEP_EVENT
            for event in self.events.values()
        )
        return "execute" if executes else "load"

    def observed(self) -> Observed:
        return Observed.of(self.events.values())


def find_patterns(dump: Dump) -> list[Pattern]:
    """Return the patterns in order of first appearance. Blocks without timings are left out."""
    patterns: list[Pattern] = []
    by_sequence: dict[tuple[str | None, bytes], Pattern] = {}
    by_set: dict[tuple[str | None, frozenset[int]], Pattern] = {}
    for number, block in enumerate(dump.blocks):
        indices = dump.key_index[block.first : block.end]
        if not indices.size:
            continue
        sequence = block.method, indices.tobytes()
        if sequence not in by_sequence:
            distinct = indices[np.sort(np.unique(indices, return_index=True)[1])].tolist()
            members = block.method, frozenset(distinct)
            if members not in by_set:
                events = _classify_all({index: dump.keys[index] for index in distinct})
                by_set[members] = _pattern_for(events, block.method, patterns)
            by_sequence[sequence] = by_set[members]
        by_sequence[sequence].blocks.append(number)
    return patterns


def amounts(dump: Dump) -> set[int]:
    """Return the keys of backend events that always start at 0: amounts, and not time spans."""
    at_zero = np.bincount(dump.key_index[dump.start == 0], minlength=len(dump.keys))
    if not at_zero.any():
        return set()
    always = np.flatnonzero(at_zero == np.bincount(dump.key_index, minlength=len(at_zero))).tolist()
    return {index for index in always if dump.keys[index].delegate_id is not None}


def _pattern_for(
    events: dict[int, DumpEvent], method: str | None, patterns: list[Pattern]
) -> Pattern:
    """Find or add the events' pattern. Iterations that differ only in branches share one."""
    if _has_jumps(events.values()):
        own = _by_instruction(events.values())
        for pattern in (each for each in patterns if each.method == method):
            other = _by_instruction(pattern.events.values())
            shared = own.keys() & other.keys()
            if _has_jumps(pattern.events.values()) and all(own[i] == other[i] for i in shared):
                pattern.events.update(events)
                return pattern
    patterns.append(Pattern(events, [], method))
    return patterns[-1]


def _has_jumps(events: Iterable[DumpEvent]) -> bool:
    return any(INSTRUCTION_KINDS.get(event.name) == "jump" for event in events)


def _by_instruction(events: Iterable[DumpEvent]) -> dict[int | None, set[DumpEvent]]:
    found = defaultdict(set)
    for event in events:
        found[event.instruction_position].add(event)
    return found


def _classify_all(keys: dict[int, EventKey]) -> dict[int, DumpEvent]:
    calls = {
        key.instruction
        for key in keys.values()
        if INSTRUCTION_KINDS.get(key.name or "") == "delegate"
    }
    return {index: _classify(key, calls) for index, key in keys.items()}


def _classify(key: EventKey, delegate_calls: set[int]) -> DumpEvent:
    # Events outside any instruction carry instruction 0 too; only their chain tells them apart.
    position = key.instruction if key.chain >= 0 and key.instruction >= 0 else None
    if key.delegate_id is not None:
        return DumpEvent(str(key.delegate_id), "other" if position is None else "backend", position)
    name = key.name or ""
    if name == METHOD_EVENT:
        return DumpEvent(name, "method", None)
    if name == STEP_EVENT:  # It has a position only in an inference that is not whole.
        return DumpEvent(name, "method" if position is None else "other", None)
    if name in LOAD_EVENTS:
        return DumpEvent(name, "load", None)
    if position is None:
        return DumpEvent(name, "other", None)
    if name in INSTRUCTION_KINDS:
        return DumpEvent(name, "instruction", position)
    if name.startswith(KERNEL_PREFIX):
        return DumpEvent(name, "kernel", position)
    return DumpEvent(name, "backend" if position in delegate_calls else "other", position)
