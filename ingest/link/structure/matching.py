"""Filling places of fixed capacity with items that each allow only some of them."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

Options = Sequence[Sequence[int]]


def assign(options: Options, capacity: Mapping[int, int]) -> list[int] | None:
    """A place for each item, earlier items getting earlier options; None if there is no way."""
    chosen: list[int] = []
    holders: dict[int, list[int]] = defaultdict(list)
    for item in range(len(options)):
        moves = _way_in(item, options, capacity, holders)
        if moves is None:
            return None
        chosen.append(moves[-1][1])
        for mover, place in moves:
            if mover != item:
                holders[chosen[mover]].remove(mover)
            chosen[mover] = place
            holders[place].append(mover)
    return chosen


def _way_in(
    item: int, options: Options, capacity: Mapping[int, int], holders: dict[int, list[int]]
) -> list[tuple[int, int]] | None:
    """The shortest chain of (item, place) moves that makes room for `item`, its own move last."""
    reached: dict[int, tuple[int, int | None]] = {}  # Place: who would enter it, and from where.
    queue: deque[tuple[int, int | None]] = deque([(item, None)])
    while queue:
        mover, origin = queue.popleft()
        for place in options[mover]:
            if place in reached:
                continue
            reached[place] = (mover, origin)
            if len(holders[place]) < capacity[place]:
                moves = []
                at: int | None = place
                while at is not None:
                    moves.append((reached[at][0], at))
                    at = reached[at][1]
                return moves
            queue.extend((holder, place) for holder in holders[place])
    return None


def feasible(options: Options, chosen: Sequence[int]) -> list[list[int]]:
    """Each item's options that some complete filling uses, given `chosen`, which is one.

    An item can move to a place exactly if a chain of other moves leads from there back to its own.
    """
    bits = {place: 1 << number for number, place in enumerate(set(chosen))}
    leads_to = dict(bits)
    for places, own in zip(options, chosen, strict=True):
        for place in places:
            leads_to[own] |= bits.get(place, 0)
    for via, bit in bits.items():
        for place, reach in leads_to.items():
            if reach & bit:
                leads_to[place] = reach | leads_to[via]
    return [
        [place for place in places if leads_to.get(place, 0) & bits[own]]
        for places, own in zip(options, chosen, strict=True)
    ]
