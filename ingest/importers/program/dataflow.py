"""Infer which tensors a call reads and which it writes, from a .pte's flat list of arguments."""

from __future__ import annotations

import math
from collections import defaultdict, deque

from etdb.ingest.records.program import Instruction, Method

Indices = tuple[int, ...]
#: Arena, offset, dtype and element count: all that a view has in common with its base.
_Region = tuple[int, int | None, str, int]


def kernel_dataflow(kernel: str, arguments: list[Indices]) -> tuple[Indices, Indices]:
    """Return a kernel's reads and writes, given the tensors in each of its arguments."""
    if not arguments:
        return (), ()
    name = kernel.partition(".")[0]
    reads = tuple(index for argument in arguments[:-1] for index in argument)
    if name == "executorch_prim::et_copy_index":  # Has no result: it fills a slice of its first.
        return reads, arguments[0]
    writes = arguments[-1]
    is_in_place = name.endswith("_") and not name.endswith("__")
    if writes and not is_in_place and reads[-len(writes) :] == writes:
        reads = reads[: -len(writes)]  # The out arguments, which the result repeats.
    return reads, writes


def settle_delegate_calls(method: Method, arguments: dict[int, Indices]) -> None:
    """Move each delegate call's outputs from `reads`, which holds all its tensors, to `writes`.

    `arguments` has each call's values, by position. The exporter appends a call's outputs to the
    table of values as it emits the call, so they are the last arguments, consecutive, and used by
    nothing earlier. Only a view made just before the call looks the same; see `_Memory.is_view`.
    """
    if not arguments:
        return
    memory = _Memory(method, arguments)
    known = set(method.inputs) | {
        index for index, tensor in method.tensors.items() if tensor.data or tensor.is_external
    }
    for position, instruction in enumerate(method.instructions):
        if values := arguments.get(position):
            first = len(values) - 1  # The last argument is always an output.
            while first and _is_output(values, first - 1, position, known, memory):
                first -= 1
            instruction.writes = tuple(index for index in values[first:] if index in method.tensors)
            read_count = len(instruction.reads) - len(instruction.writes)
            instruction.reads = instruction.reads[:read_count]
        known.update(instruction.reads, instruction.writes)
        memory.step(instruction)


def _is_output(values: Indices, at: int, position: int, known: set[int], memory: _Memory) -> bool:
    """Return whether argument `at` is an output, given that the next one is."""
    index = values[at]
    is_new = index + 1 == values[at + 1] and index not in known
    return is_new and not memory.is_view(index, position, is_first_argument=at == 0)


class _Memory:
    """Follows what planned memory holds as the instructions run."""

    def __init__(self, method: Method, arguments: dict[int, Indices]) -> None:
        self._regions: dict[int, _Region] = {
            index: (tensor.arena, tensor.arena_offset, tensor.dtype, math.prod(tensor.shape))
            for index, tensor in method.tensors.items()
            if tensor.arena is not None and 0 not in tensor.shape
        }
        #: For each region that holds something, whether that still waits for its first reader.
        self._awaits_reader = dict.fromkeys(self._regions_of(tuple(method.inputs)), True)
        #: The (position, is a read) of each use of a region, in order.
        self._uses: dict[_Region, deque[tuple[int, bool]]] = defaultdict(deque)
        last_use = {}
        returning = Instruction("return", reads=tuple(method.outputs))
        for position, instruction in enumerate([*method.instructions, returning]):
            written = instruction.writes or arguments.get(position, ())[-1:]
            is_read = dict.fromkeys(instruction.reads, True) | dict.fromkeys(written, False)
            for index in filter(self._regions.__contains__, is_read):
                self._uses[self._regions[index]].append((position, is_read[index]))
                last_use[index] = position

        #: For each tensor, the last use of any older tensor in its region.
        self._older_used_until = {}
        latest: dict[_Region, int] = {}
        for index, region in self._regions.items():
            self._older_used_until[index] = latest.get(region, -1)
            latest[region] = max(latest.get(region, -1), last_use.get(index, -1))

    def step(self, instruction: Instruction) -> None:
        for region in self._regions_of(instruction.reads):
            self._awaits_reader[region] = False
        for order, region in enumerate(self._regions_of(instruction.writes)):
            # A kernel's later results, such as a pooling's indices, often go unread.
            self._awaits_reader[region] = order == 0 or instruction.kind == "delegate"

    def is_view(self, index: int, position: int, is_first_argument: bool) -> bool:
        """Return whether a tensor that nothing has written is a view, and not a delegate's output.

        A static view has no instruction: it is a new tensor at its base's address. But an output
        may also be given the address of a tensor that is no longer needed.
        """
        region = self._regions.get(index)
        if region is None:
            return False
        if self._older_used_until[index] >= position:
            return True
        if region not in self._awaits_reader:
            return False
        # Delegates rarely lack inputs, and have no outputs that nothing reads.
        return (
            self._awaits_reader[region]
            or is_first_argument
            or not self._read_next(region, position)
        )

    def _read_next(self, region: _Region, position: int) -> bool:
        uses = self._uses[region]
        while uses and uses[0][0] <= position:
            uses.popleft()
        return bool(uses) and uses[0][1]

    def _regions_of(self, indices: Indices) -> list[_Region]:
        return [self._regions[index] for index in indices if index in self._regions]
