"""Align a call's events, in order, with the steps that its runtime may have run."""

from collections.abc import Sequence
from typing import NamedTuple

from etdb.ingest.backends.base import AlignmentBudget
from etdb.ingest.backends.xnnpack import names
from etdb.ingest.backends.xnnpack.kinds import WRITTEN
from etdb.ingest.backends.xnnpack.names import EventName


class EventSlot(NamedTuple):
    """A place in the runtime's order of work, which one event can fill."""

    node: int | None  # Its position in the blob. None for work that the runtime added.
    operators: frozenset[str]  # Those that it can log.
    is_optional: bool = False
    types: frozenset[str] = frozenset()  # If its event states types, one is among these.
    is_clamp: bool = False  # It applies the node's bounds, after the node itself.
    repeats: bool = False


ADDED = EventSlot(None, frozenset())


def _fits(event: EventName, slot: EventSlot) -> bool:
    if event.operator not in names.OPERATORS:
        return True
    agrees = not slot.types or not event.types or not slot.types.isdisjoint(event.types)
    return agrees and event.operator in slot.operators


def align(
    events: Sequence[EventName], slots: Sequence[EventSlot], may_fuse: bool = False
) -> list[set[EventSlot]] | int:
    """Return the slots that each event fills in some alignment.

    An event that no known node writes may also be work that the runtime `ADDED` or, with
    `may_fuse`, that of any number of nodes. If there is no alignment, return the index of the first
    event that fits nowhere, or the number of events if slots are left over.
    """

    def skipping(starts: set[int], step: int) -> set[int]:
        """Add the places that are reached by passing over optional slots, onward or back."""
        reached = set()
        for place in starts:
            while place not in reached:
                reached.add(place)
                passed = min(place, place + step)
                if 0 <= passed < len(slots) and slots[passed].is_optional:
                    place += step
        return reached

    moves: list[list[tuple[int, EventSlot, int]]] = []  # For each event: from, through and to.
    places = skipping({0}, 1)
    budget = AlignmentBudget()
    for number, event in enumerate(events):
        budget.spend(len(places))
        own = [
            (at, slots[at], at if slots[at].repeats else at + 1)
            for at in places
            if at < len(slots) and _fits(event, slots[at])
        ]
        if event.operator not in WRITTEN:
            own += [(at, ADDED, at) for at in places]
        if not own:
            return number
        moves.append(own)
        if may_fuse and _is_open(event):
            places = set(range(min(places), len(slots) + 1))
        else:
            places = skipping({to for _, _, to in own}, 1)
    if len(slots) not in places:
        return len(events)

    found: list[set[EventSlot]] = []
    places = skipping({len(slots)}, -1)
    for event, own in zip(reversed(events), reversed(moves), strict=True):
        if may_fuse and _is_open(event):
            found.append({ADDED})
            places = set(range(max(places) + 1))
        else:
            found.append({slot for _, slot, to in own if to in places})
            places = skipping({at for at, _, to in own if to in places}, -1)
    return found[::-1]


def _is_open(event: EventName) -> bool:
    return event.operator not in WRITTEN and event.operator != names.PACKING
