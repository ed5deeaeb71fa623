"""Lining a sequence of events up with a sequence of nodes, of which some may have no event."""

from __future__ import annotations

from collections.abc import Callable


def align(
    events: int, nodes: int, fits: Callable[[int, int], bool], is_optional: Callable[[int], bool]
) -> list[list[int]] | int:
    """For each event, every node that it is in some complete alignment.

    If there is none, the index of the first event that cannot be placed; or `events` if it is
    nodes that are left over.
    """

    def onwards(starts: list[int]) -> list[int]:
        """The nodes that can come next: each start, and those behind optional ones."""
        reached: list[int] = []
        for start in starts:
            if not reached or start > reached[-1]:
                reached.append(start)
                while reached[-1] < nodes and is_optional(reached[-1]):
                    reached.append(reached[-1] + 1)
        return reached

    options: list[list[int]] = []
    following = onwards([0])
    for event in range(events):
        options.append([node for node in following if node < nodes and fits(event, node)])
        if not options[-1]:
            return event
        following = onwards([node + 1 for node in options[-1]])
    if nodes not in following:
        return events
    needed = {nodes}
    for event in reversed(range(events)):
        options[event] = [node for node in options[event] if needed & {*onwards([node + 1])}]
        needed = set(options[event])
    return options
