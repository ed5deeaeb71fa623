"""Derive when each planned tensor is live. A program stores addresses, but no lifetimes."""

import math

from msgspec import Struct

from etdb.ingest.records.kernels import is_dynamic_view
from etdb.ingest.records.program import Instruction, Method, ProgramTensor
from etdb.values import dtypes


class Lifetime(Struct):
    kind: str  # As in the `planned_tensor` table.
    first: int
    last: int


def size_of(tensor: ProgramTensor) -> int | None:
    width = dtypes.item_size(tensor.dtype)
    return None if width is None else width * math.prod(tensor.shape)


def lifetimes(method: Method) -> dict[int, Lifetime]:
    """Return the lifetime of each tensor with memory of its own in an arena, by index."""
    end = max(len(method.instructions) - 1, 0)
    lives = {index: Lifetime("input", 0, 0) for index in method.inputs if index in method.tensors}
    first_write: dict[int, int] = {}
    last_use: dict[int, int] = {}
    bases: dict[int, list[int]] = {}  # For each view, the tensors that may be its base.
    for position, step in enumerate(method.instructions):
        is_view = is_dynamic_view(step.kernel)
        for index in step.writes:
            first_write.setdefault(index, position)
            if index not in last_use and index not in step.reads and not is_view:
                lives.setdefault(index, Lifetime("intermediate", position, position))
            if is_view or step.kind == "move":
                bases.setdefault(index, []).extend(step.reads[:1])
        for index in _scratch_buffers(method, step):
            lives.setdefault(index, Lifetime("intermediate", position, position))
        last_use.update(dict.fromkeys((*step.reads, *step.writes), position))
    loops = _loops(method)
    lives = _loop_results(method, loops, first_write) | lives
    _add_unwritten(method, lives, bases, end)
    for index, position in last_use.items():
        for life in _with_bases(index, bases, lives):
            life.last = max(life.last, position)
    for index in method.outputs:
        for life in _with_bases(index, bases, lives):
            life.last = end
            life.kind = "output" if life.kind == "intermediate" else life.kind
    _extend_over_loops(loops, lives)
    return {i: life for i, life in sorted(lives.items()) if method.tensors[i].arena is not None}


def _scratch_buffers(method: Method, step: Instruction) -> list[int]:
    """Return a Cortex-M kernel's working memory, which it takes as a uint8 input."""
    if not (step.kernel or "").startswith("cortex_m::"):
        return []
    tensors = ((index, method.tensors.get(index)) for index in step.reads)
    return [index for index, tensor in tensors if tensor and tensor.dtype == "uint8"]


def _loops(method: Method) -> list[tuple[int, int]]:
    """Return the position of each loop's first instruction, and of the jump back to it."""
    jumps = ((step.jump_target, end) for end, step in enumerate(method.instructions))
    return [(start, end) for start, end in jumps if start is not None and start <= end]


def _loop_results(
    method: Method, loops: list[tuple[int, int]], first_write: dict[int, int]
) -> dict[int, Lifetime]:
    """Return the lifetimes of what loops update in place: results, since they change no state."""
    found: dict[int, Lifetime] = {}
    for start, end in loops:
        for step in method.instructions[start:end]:
            for index in set(step.writes) & set(step.reads):
                first = min(first_write[index], start)
                found.setdefault(index, Lifetime("intermediate", first, end))
    return found


def _add_unwritten(
    method: Method, lives: dict[int, Lifetime], bases: dict[int, list[int]], end: int
) -> None:
    """Classify each planned tensor that is never written as a static view, or else as state.

    A static view is emitted after its base, with the same address and size.
    """
    occupant: dict[tuple[int | None, ...], int] = {}
    for index, tensor in sorted(method.tensors.items()):
        if tensor.arena is None or (index in bases and index not in lives):
            continue
        region = (tensor.arena, tensor.arena_offset, size_of(tensor))
        if index not in lives and region in occupant:
            bases[index] = [occupant[region]]
        else:
            lives.setdefault(index, Lifetime("state", 0, end))
            occupant[region] = index


def _with_bases(
    index: int, bases: dict[int, list[int]], lives: dict[int, Lifetime]
) -> list[Lifetime]:
    """Return the lifetimes of a tensor and of every tensor that it is a view of."""
    found, pending = {index}, [index]
    while pending:
        fresh = set(bases.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return [lives[own] for own in found if own in lives]


def _extend_over_loops(loops: list[tuple[int, int]], lives: dict[int, Lifetime]) -> None:
    """Extend what a loop reads from outside to the loop's end, as its next pass needs it again."""
    for start, end in loops:
        for life in lives.values():
            if life.first < start <= life.last < end:
                life.last = end
