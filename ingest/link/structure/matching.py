"""Bipartite matching: assign items to bins of fixed capacity, each item allowing only some bins."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

Options = Sequence[Sequence[int]]


def assign(options: Options, capacity: Mapping[int, int]) -> list[int] | None:
    """Return a bin for each item, or None if none fits. Earlier items get earlier options."""
    chosen: list[int] = []
    contents: dict[int, list[int]] = defaultdict(list)
    for item in range(len(options)):
        moves = _augmenting_path(item, options, capacity, contents)
        if moves is None:
            return None
        chosen.append(moves[-1][1])
        for moved, bin_ in moves:
            if moved != item:
                contents[chosen[moved]].remove(moved)
            chosen[moved] = bin_
            contents[bin_].append(moved)
    return chosen


def _augmenting_path(
    item: int, options: Options, capacity: Mapping[int, int], contents: dict[int, list[int]]
) -> list[tuple[int, int]] | None:
    """Return the shortest chain of (item, bin) moves that makes room for `item`, its own last."""
    reached: dict[int, tuple[int, int | None]] = {}  # By bin: the item to enter, and its old bin.
    queue: deque[tuple[int, int | None]] = deque([(item, None)])
    while queue:
        moved, origin = queue.popleft()
        for bin_ in options[moved]:
            if bin_ in reached:
                continue
            reached[bin_] = (moved, origin)
            if len(contents[bin_]) < capacity[bin_]:
                moves = []
                at: int | None = bin_
                while at is not None:
                    moves.append((reached[at][0], at))
                    at = reached[at][1]
                return moves
            queue.extend((other, bin_) for other in contents[bin_])
    return None


def feasible(options: Options, chosen: Sequence[int]) -> list[list[int]]:
    """Return each item's options that some complete assignment uses. `chosen` is one such.

    An item can move to a bin exactly if a chain of other moves leads from that bin back to its own.
    """
    bits = {bin_: 1 << number for number, bin_ in enumerate(set(chosen))}
    leads_to = dict(bits)
    for bins, own in zip(options, chosen, strict=True):
        for bin_ in bins:
            leads_to[own] |= bits.get(bin_, 0)
    for via, bit in bits.items():
        for bin_, reach in leads_to.items():
            if reach & bit:
                leads_to[bin_] = reach | leads_to[via]
    return [
        [bin_ for bin_ in bins if leads_to.get(bin_, 0) & bits[own]]
        for bins, own in zip(options, chosen, strict=True)
    ]
