"""When each planned tensor of a method is live. A program stores places, but no lifetimes."""

from __future__ import annotations

import math

from msgspec import Struct

from etdb.ingest.records.program import Method, ProgramTensor
from etdb.values import dtypes

_DYNAMIC_VIEW = "executorch_prim::et_view"


class Life(Struct):
    kind: str  # As in the `planned_tensor` table.
    first: int
    last: int


def size_of(tensor: ProgramTensor) -> int | None:
    width = dtypes.item_size(tensor.dtype)
    return None if width is None else width * math.prod(tensor.shape)


def lifetimes(method: Method) -> dict[int, Life]:
    """By index, for each tensor that has memory of its own in an arena."""
    end = max(len(method.instructions) - 1, 0)
    lives = {index: Life("input", 0, 0) for index in method.inputs if index in method.tensors}
    first_write: dict[int, int] = {}
    last_use: dict[int, int] = {}
    shown: dict[int, list[int]] = {}  # For each view, the tensors that it may show.
    for position, step in enumerate(method.instructions):
        is_view = (step.kernel or "").startswith(_DYNAMIC_VIEW)
        for index in step.writes:
            first_write.setdefault(index, position)
            if index not in last_use and index not in step.reads and not is_view:
                lives.setdefault(index, Life("intermediate", position, position))
            if is_view or step.kind == "move":
                shown.setdefault(index, []).extend(step.reads[:1])
        last_use.update(dict.fromkeys((*step.reads, *step.writes), position))
    loops = _loops(method)
    lives = _loop_results(method, loops, first_write) | lives
    _find_unwritten(method, lives, shown, end)
    for index, position in last_use.items():
        for life in _behind(index, shown, lives):
            life.last = max(life.last, position)
    for index in method.outputs:
        for life in _behind(index, shown, lives):
            life.last = end
            life.kind = "output" if life.kind == "intermediate" else life.kind
    _span_loops(loops, lives)
    return {i: life for i, life in sorted(lives.items()) if method.tensors[i].arena is not None}


def _loops(method: Method) -> list[tuple[int, int]]:
    """Each loop's first instruction, and the jump back to it."""
    jumps = ((step.jump_target, end) for end, step in enumerate(method.instructions))
    return [(start, end) for start, end in jumps if start is not None and start <= end]


def _loop_results(
    method: Method, loops: list[tuple[int, int]], first_write: dict[int, int]
) -> dict[int, Life]:
    """A loop fills its results in place, over all its passes. It cannot change any state."""
    found: dict[int, Life] = {}
    for start, end in loops:
        for step in method.instructions[start:end]:
            for index in set(step.writes) & set(step.reads):
                found.setdefault(index, Life("intermediate", min(first_write[index], start), end))
    return found


def _find_unwritten(
    method: Method, lives: dict[int, Life], shown: dict[int, list[int]], end: int
) -> None:
    """A planned tensor that is never produced is a view of fixed shape, or else the model's state.

    Such a view is emitted after the tensor that it shows, with that tensor's place.
    """
    occupant: dict[tuple[int | None, ...], int] = {}
    for index, tensor in sorted(method.tensors.items()):
        if tensor.arena is None or (index in shown and index not in lives):
            continue
        place = (tensor.arena, tensor.arena_offset, size_of(tensor))
        if index not in lives and place in occupant:
            shown[index] = [occupant[place]]
        else:
            lives.setdefault(index, Life("state", 0, end))
            occupant[place] = index


def _behind(index: int, shown: dict[int, list[int]], lives: dict[int, Life]) -> list[Life]:
    """The lives of a tensor and of all that it is a view of."""
    found, pending = {index}, [index]
    while pending:
        fresh = set(shown.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return [lives[own] for own in found if own in lives]


def _span_loops(loops: list[tuple[int, int]], lives: dict[int, Life]) -> None:
    """What a loop reads from outside is needed again by its next pass."""
    for start, end in loops:
        for life in lives.values():
            if life.first < start <= life.last < end:
                life.last = end
