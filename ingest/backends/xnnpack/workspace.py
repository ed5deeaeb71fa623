"""Lay out a delegate's internal tensors in one workspace, by the rules of XNNPACK's planner."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from etdb.ingest.backends.xnnpack.blob import BlobNode, BlobValue

#: The nodes that may write their result over an input.
_IN_PLACE = frozenset(
    {
        *("Add", "Subtract", "Multiply", "Div", "Minimum", "Maximum", "PReLU"),
        *("Sigmoid", "Clamp", "Floor", "Ceiling", "Convert", "SquareRoot", "ReciprocalSquareRoot"),
        *("Hardswish", "LeakyReLU", "Negate", "Square", "ELU", "Abs", "Log", "Gelu", "Tanh"),
        *("Exp", "Sin", "Cos", "Copy", "Softmax", "StaticReshape"),
    }
)
_ALIGNMENT = 16
#: Placing blocks takes quadratic time, so of more than these only the live peak is found.
_MOST_PLACED = 3000


class WorkspaceBlock(NamedTuple):
    size: int
    first: int  # The first and the last node during which it is live.
    last: int


def round_up(number: int, step: int) -> int:
    return number + -number % step


def tensor_blocks(
    values: Mapping[int, BlobValue], nodes: Sequence[BlobNode], size_of: Callable[[BlobValue], int]
) -> list[WorkspaceBlock]:
    """Return a block for each internal tensor, or for each chain of them that work in place."""
    readers = Counter(id_ for node in nodes for id_ in node.inputs)
    blocks: list[WorkspaceBlock] = []
    block_of: dict[int, int] = {}
    for position, node in enumerate(nodes):
        own = [id_ for id_ in node.inputs if id_ in block_of]
        for id_ in own:
            size, first, _ = blocks[block_of[id_]]
            blocks[block_of[id_]] = WorkspaceBlock(size, first, position)
        if values[node.result].is_external:
            continue
        size = round_up(size_of(values[node.result]), _ALIGNMENT)
        # Only a tensor with one reader gives up its memory, and only to another such tensor.
        may_reuse = node.op in _IN_PLACE and readers[node.result] == 1
        spare = [block_of[id_] for id_ in own if may_reuse and readers[id_] == 1]
        reused = next((index for index in spare if blocks[index].size == size), None)
        block_of[node.result] = len(blocks) if reused is None else reused
        if reused is None:
            blocks.append(WorkspaceBlock(size, position, position))
    return blocks


def planned_size(blocks: Sequence[WorkspaceBlock]) -> int:
    """Place the largest block first, each in the tightest gap that is free during its life."""
    if len(blocks) > _MOST_PLACED:
        return _live_peak(blocks)
    placed: list[tuple[int, int, int, int]] = []
    for size, first, last in sorted(blocks, key=lambda block: -block.size):
        top, gaps = 0, []
        for start, end in sorted((s, e) for s, e, a, b in placed if a <= last and first <= b):
            if start - top >= size:
                gaps.append((start - top, top))
            top = max(top, end)
        offset = min(gaps)[1] if gaps else top
        placed.append((offset, offset + size, first, last))
    return max((end for _, end, _, _ in placed), default=0)


def _live_peak(blocks: Sequence[WorkspaceBlock]) -> int:
    changes: Counter[int] = Counter()
    for size, first, last in blocks:
        changes[first] += size
        changes[last + 1] -= size
    live = peak = 0
    for _, change in sorted(changes.items()):
        live += change
        peak = max(peak, live)
    return peak
