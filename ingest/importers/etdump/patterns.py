"""Sorting a dump's blocks into those that executed the same code, from the dump alone."""

from __future__ import annotations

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
    Dump,
    EventKey,
)


class Event(Struct, frozen=True):
    name: str
    kind: str  # As in the `event` table.
    instruction_position: int | None


class Pattern(Struct):
    events: dict[int, Event]  # By index in `Dump.keys`, in order of first appearance.
    blocks: list[int]

    @property
    def kind(self) -> str:
        executes = any(event.kind in ("method", "instruction") for event in self.events.values())
        return "execute" if executes else "load"

    def observed(self) -> Observed:
        return Observed.of(self.events.values())


def find_patterns(dump: Dump) -> list[Pattern]:
    """In order of first appearance. A block without timings is in none."""
    patterns: list[Pattern] = []
    by_sequence: dict[bytes, Pattern] = {}
    by_set: dict[frozenset[int], Pattern] = {}
    for number, block in enumerate(dump.blocks):
        indices = dump.key_index[block.first : block.end]
        if not indices.size:
            continue
        sequence = indices.tobytes()
        if sequence not in by_sequence:
            distinct = indices[np.sort(np.unique(indices, return_index=True)[1])].tolist()
            if frozenset(distinct) not in by_set:
                events = _classified({index: dump.keys[index] for index in distinct})
                by_set[frozenset(distinct)] = _pattern_for(events, patterns)
            by_sequence[sequence] = by_set[frozenset(distinct)]
        by_sequence[sequence].blocks.append(number)
    return patterns


def amounts(dump: Dump) -> set[int]:
    """The keys of backend events that always start at 0, and so give an amount and not a span."""
    at_zero = np.bincount(dump.key_index[dump.start == 0], minlength=len(dump.keys))
    if not at_zero.any():
        return set()
    always = np.flatnonzero(at_zero == np.bincount(dump.key_index)).tolist()
    return {index for index in always if dump.keys[index].delegate_id is not None}


def _pattern_for(events: dict[int, Event], patterns: list[Pattern]) -> Pattern:
    """Iterations that differ only in the branches that they took share a pattern."""
    if _branches(events.values()):
        own = _by_instruction(events.values())
        for pattern in patterns:
            theirs = _by_instruction(pattern.events.values())
            shared = own.keys() & theirs.keys()
            if _branches(pattern.events.values()) and all(own[i] == theirs[i] for i in shared):
                pattern.events.update(events)
                return pattern
    patterns.append(Pattern(events, []))
    return patterns[-1]


def _branches(events: Iterable[Event]) -> bool:
    return any(INSTRUCTION_KINDS.get(event.name) == "jump" for event in events)


def _by_instruction(events: Iterable[Event]) -> dict[int | None, set[str]]:
    names = defaultdict(set)
    for event in events:
        names[event.instruction_position].add(event.name)
    return names


def _classified(keys: dict[int, EventKey]) -> dict[int, Event]:
    calls = {
        key.instruction
        for key in keys.values()
        if INSTRUCTION_KINDS.get(key.name or "") == "delegate"
    }
    return {index: _classify(key, calls) for index, key in keys.items()}


def _classify(key: EventKey, delegate_calls: set[int]) -> Event:
    # Events outside any instruction carry instruction 0 too; only their chain tells them apart.
    position = key.instruction if key.chain >= 0 and key.instruction >= 0 else None
    if key.delegate_id is not None:
        return Event(str(key.delegate_id), "other" if position is None else "backend", position)
    name = key.name or ""
    if name == METHOD_EVENT:
        return Event(name, "method", None)
    if name in LOAD_EVENTS:
        return Event(name, "load", None)
    if position is None:
        return Event(name, "other", None)
    if name in INSTRUCTION_KINDS:
        return Event(name, "instruction", position)
    if name.startswith(KERNEL_PREFIX):
        return Event(name, "kernel", position)
    return Event(name, "backend" if position in delegate_calls else "other", position)
