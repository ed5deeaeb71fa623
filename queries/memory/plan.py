"""One method's memory plan, and how many bytes are live at each instruction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.store import schema as s
from etdb.store.rows import Row

Bytes = NDArray[np.int64]


@dataclass
class Plan:
    method: Row
    arenas: Sequence[Row]
    tensors: Sequence[Row]  # Of `planned_tensor`, with the columns of `program_tensor`.
    instructions: Sequence[Row]  # With their delegate's backend.

    @cached_property
    def live_by_arena(self) -> dict[int, Bytes]:
        length = max(len(self.instructions), 1)
        return {
            arena.id: live_bytes([t for t in self.tensors if t.arena_id == arena.id], length)
            for arena in self.arenas
        }

    @cached_property
    def live(self) -> Bytes:
        return sum(self.live_by_arena.values(), np.zeros(max(len(self.instructions), 1), np.int64))

    @cached_property
    def peak(self) -> int:
        """The first instruction at which the most bytes are live."""
        return int(self.live.argmax())

    def is_at_peak(self, tensor: Row) -> bool:
        return bool(tensor.first_instruction <= self.peak <= tensor.last_instruction)


def read_plan(connection: sa.Connection, method: Row) -> Plan:
    mine = s.arena.c.method_id == method.id
    tensors = (
        sa.select(s.planned_tensor, s.arena.c.position.label("arena"))
        .add_columns(*s.program_tensor.c["position", "dtype", "shape"])
        .add_columns(*s.program_tensor.c["qualified_name", "input_position"])
        .select_from(s.arena.join(s.planned_tensor))
        .join(s.program_tensor, s.program_tensor.c.id == s.planned_tensor.c.program_tensor_id)
        .where(mine)
        .order_by(s.program_tensor.c.position)
    )
    instructions = (
        sa.select(s.instruction, s.delegate.c.backend)
        .outerjoin(s.delegate)
        .where(s.instruction.c.method_id == method.id)
        .order_by(s.instruction.c.position)
    )
    arenas = sa.select(s.arena).where(mine).order_by(s.arena.c.position)
    return Plan(method, *(connection.execute(q).all() for q in (arenas, tensors, instructions)))


def live_bytes(tensors: Sequence[Row], length: int) -> Bytes:
    """For each instruction, the bytes of one arena that live tensors cover. Overlaps count once."""
    ranges = [(t.offset_bytes, t.offset_bytes + (t.size_bytes or 0)) for t in tensors]
    edges = sorted({edge for pair in ranges for edge in pair})
    place = {edge: index for index, edge in enumerate(edges)}
    widths = np.diff(np.array(edges, np.float64))
    users = np.zeros(len(widths), np.int64)
    changes = np.zeros(length + 1)
    moments = [(t.first_instruction, 1, r) for t, r in zip(tensors, ranges, strict=True)]
    moments += [(t.last_instruction + 1, -1, r) for t, r in zip(tensors, ranges, strict=True)]
    for instruction, change, (start, end) in sorted(moments):
        own = slice(place[start], place[end])
        flips = users[own] == (0 if change > 0 else 1)
        changes[instruction] += change * widths[own][flips].sum()
        users[own] += change
    return np.asarray(np.cumsum(changes[:-1]), np.int64)


def planned_bytes(connection: sa.Connection, model_id: int) -> dict[str, int]:
    """The size of all the arenas of each of a program's methods; empty without a program."""
    query = (
        sa.select(s.method.c.name, sa.func.coalesce(sa.func.sum(s.arena.c.size_bytes), 0))
        .select_from(s.method.outerjoin(s.arena))
        .where(s.method.c.model_id == model_id, s.method.c.program_id.is_not(None))
        .group_by(s.method.c.name)
    )
    return {name: int(size) for name, size in connection.execute(query)}
