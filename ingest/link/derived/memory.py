"""Compute a memory plan's live bytes and peaks, and name its tensors."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.labels import common_module
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.writer import Writer
from etdb.timing.events import full_name
from etdb.values.literals import fits_shape

#: A tensor's name in the graph and its module's path. Either may be unknown.
Name = tuple[str | None, str | None]
#: The memory id that `share_mutable_buffers` gives to state.
_SHARED_ARENA = 2

# Every load of a program runs these, and text takes far less time to compile than Core does.
_ARENAS = """
SELECT arena.id, method_id, position, size_bytes
FROM method JOIN arena ON method_id = method.id WHERE model_id = :id
"""
_IN_ARENA = """
SELECT kind, offset_bytes, dtype, shape, graph_name
FROM planned_tensor JOIN program_tensor ON program_tensor.id = program_tensor_id
WHERE arena_id = :id
"""
#: Whether a model has, or once had, something that could be a KV cache.
_HAS_STATE = """
SELECT 1 FROM method WHERE model_id = :id AND (
    EXISTS (SELECT 1 FROM attention_cache WHERE method_id = method.id)
    OR EXISTS (
        SELECT 1 FROM arena JOIN planned_tensor ON arena_id = arena.id
        WHERE method_id = method.id AND kind = 'state'
    ) OR EXISTS (
        SELECT 1 FROM program_tensor
        WHERE method_id = method.id AND qualified_name IS NOT NULL AND NOT is_external
    ) OR EXISTS (
        SELECT 1 FROM stage JOIN value ON stage_id = stage.id
        WHERE method_id = method.id AND is_linked AND output_role = 'buffer_mutation'
    )
)"""
_INSTRUCTIONS = "SELECT id FROM instruction WHERE method_id = :id ORDER BY position"
_TENSORS = """
SELECT t.id, arena_id, kind, offset_bytes, planned_tensor.size_bytes, first_instruction,
    last_instruction, dtype, shape, qualified_name, input_position
FROM arena JOIN planned_tensor ON arena_id = arena.id
JOIN program_tensor AS t ON t.id = program_tensor_id
WHERE arena.method_id = :id ORDER BY t.position
"""
_OPERATORS = """
SELECT instruction_id, operator.id, name, branch, module
FROM instruction JOIN instruction_operator ON instruction_id = instruction.id
JOIN operator ON operator.id = operator_id
WHERE method_id = :id ORDER BY operator.id
"""
#: The results of delegated operators that are returned, or read outside their delegate.
_DELEGATE_RESULTS = """
SELECT link.instruction_id, link.operator_id, value.id, value.dtype, value.shape
FROM instruction JOIN instruction_operator AS link ON link.instruction_id = instruction.id
JOIN value ON value.operator_id = link.operator_id
WHERE instruction.method_id = :id AND instruction.kind = 'delegate' AND (
    EXISTS (SELECT 1 FROM value AS output WHERE output.returned_id = value.id)
    OR EXISTS (SELECT 1 FROM edge WHERE edge.value_id = value.id AND NOT EXISTS (
        SELECT 1 FROM instruction_operator
        WHERE instruction_id = link.instruction_id AND operator_id = edge.operator_id
    ))
)"""
#: The instructions that read each planned tensor, and those that read each value of the graph.
_TENSOR_READERS = """
SELECT program_tensor_id AS id, instruction_id
FROM instruction JOIN instruction_tensor ON instruction_id = instruction.id
WHERE method_id = :id AND NOT is_written
"""
_VALUE_READERS = """
SELECT edge.value_id AS id, instruction_id
FROM instruction JOIN instruction_operator AS link ON instruction_id = instruction.id
JOIN edge ON edge.operator_id = link.operator_id
WHERE method_id = :id
"""
_ROOT_VALUES = """
SELECT value.name, value.kind, qualified_name, dtype, shape
FROM stage JOIN graph ON graph.stage_id = stage.id JOIN value ON value.scope_id = graph.id
WHERE method_id = :id AND is_linked AND graph.kind = 'root'
    AND value.kind IN ('input', 'buffer', 'output')
ORDER BY value.id
"""


def derive_memory(writer: Writer, model_id: int) -> None:
    arenas = _rows(writer.connection, _ARENAS, model_id)
    for method_id, own in grouped((arena.method_id, arena.id) for arena in arenas).items():
        _derive_plan(writer, _MethodPlan(writer.connection, method_id), own)
    shared = _shared_arenas(writer.connection, arenas)
    writer.update_many(s.arena, ({"id": a.id, "is_shared": a.id in shared} for a in arenas))
    if writer.connection.scalar(sa.text(_HAS_STATE), {"id": model_id}):
        from etdb.ingest.link.derived.kv_cache import derive_kv_caches

        derive_kv_caches(writer, model_id)


def _shared_arenas(connection: sa.Connection, arenas: Sequence[Row]) -> set[int]:
    """Return the arenas that `share_mutable_buffers` planned. No flag in a program says so.

    It gives every method a second arena of one size, with only state in it, and each buffer at the
    same offset in all of them.
    """
    second = [arena for arena in arenas if arena.position == _SHARED_ARENA]
    methods = {arena.method_id for arena in arenas}
    if not 1 < len(second) == len(methods) or len({arena.size_bytes for arena in second}) > 1:
        return set()
    tensors = [tensor for arena in second for tensor in _rows(connection, _IN_ARENA, arena.id)]
    places = grouped((tensor.offset_bytes, tensor) for tensor in tensors).values()
    is_alike = all(
        len({(t.dtype, t.shape) for t in own}) == 1 >= len({t.graph_name for t in own} - {None})
        for own in places
    )
    is_state = {tensor.kind for tensor in tensors} == {"state"}
    return {arena.id for arena in second} if is_alike and is_state else set()


def _derive_plan(writer: Writer, plan: _MethodPlan, arena_ids: Sequence[int]) -> None:
    length = max(len(plan.instructions), 1)
    by_arena = {
        id_: live_bytes([tensor for tensor in plan.tensors if tensor.arena_id == id_], length)
        for id_ in arena_ids
    }
    peaks = (
        {"id": id_, "peak_bytes": max(live), "peak_instruction": live.index(max(live))}
        for id_, live in by_arena.items()
    )
    writer.update_many(s.arena, peaks)
    total = list(map(sum, zip(*by_arena.values(), strict=True)))
    steps = zip(plan.instructions, total, strict=False)
    writer.update_many(s.instruction, ({"id": step.id, "live_bytes": live} for step, live in steps))
    peak, rows = total.index(max(total)), []
    for tensor in plan.tensors:
        name, module = plan.name_of(tensor)
        at_peak = tensor.first_instruction <= peak <= tensor.last_instruction
        rows.append(
            {"id": tensor.id, "graph_name": name, "graph_module": module, "is_at_peak": at_peak}
        )
    writer.update_many(s.program_tensor, rows)


def live_bytes(tensors: Sequence[Row], length: int) -> list[int]:
    """For each instruction, count the bytes of one arena that live tensors cover, each once."""
    moments = []
    for tensor in tensors:
        span = (tensor.offset_bytes, tensor.offset_bytes + (tensor.size_bytes or 0))
        moments += [(tensor.first_instruction, 1, span), (tensor.last_instruction + 1, -1, span)]
    # With the live tensors' starts and ends each sorted, ends[i] to starts[i] is a gap or empty.
    starts, ends, changes = [math.inf], [-math.inf], [0] * (length + 1)
    for instruction, sign, (start, end) in sorted(moments):
        if sign < 0:
            del starts[bisect_left(starts, start)], ends[bisect_left(ends, end)]
        for i in range(bisect_right(starts, start), bisect_left(ends, end)):
            changes[instruction] += sign * int(max(min(starts[i], end) - max(ends[i], start), 0))
        if sign > 0:
            insort(starts, start)
            insort(ends, end)
    return list(accumulate(changes[:-1]))


class _MethodPlan:
    """One method's memory plan. Tensors' names come from the linked stage: a program has none."""

    def __init__(self, connection: sa.Connection, method_id: int) -> None:
        self._connection = connection
        self._method_id = method_id
        self.instructions = _rows(connection, _INSTRUCTIONS, method_id)
        self.tensors = _rows(connection, _TENSORS, method_id)
        self._operators = self._grouped(_OPERATORS, "instruction_id")
        self._results = self._grouped(_DELEGATE_RESULTS, "instruction_id")
        self._root = self._grouped(_ROOT_VALUES, "kind")

    def _grouped(self, query: str, column: str) -> dict[int | str, list[Row]]:
        rows = _rows(self._connection, query, self._method_id)
        return grouped((getattr(row, column), row) for row in rows)

    def name_of(self, tensor: Row) -> Name:
        if tensor.kind == "input":
            fitting = _same_type(tensor, self._root["input"][tensor.input_position :][:1])
            return fitting[0].name if fitting else None, None
        if tensor.kind == "state":
            name = tensor.qualified_name or self._buffer_of(tensor)
            return name, name and name.rpartition(".")[0]
        instruction_id = self.instructions[tensor.first_instruction].id
        operators = self._operators[instruction_id]
        if results := _same_type(tensor, self._results[instruction_id]):
            if len(results) > 1:
                results = self._read_alike(tensor, results, instruction_id)
            producers = {value.operator_id for value in results}
            operators = [op for op in operators if op.id in producers]
        if len(operators) == 1:
            return full_name(operators[0].branch, operators[0].name), operators[0].module
        return None, common_module(op.module for op in operators) if operators else None

    def _read_alike(self, tensor: Row, results: list[Row], call_id: int) -> list[Row]:
        """Narrow a delegate's look-alike results to those with the same readers as the tensor.

        Return them all unless the program and the graph agree on the readers of every one.
        """
        of_tensor, of_value = self._readers

        def readers(rows: Sequence[Row]) -> frozenset[int]:
            return frozenset(row.instruction_id for row in rows) - {call_id}

        peers = _same_type(tensor, self._written[tensor.first_instruction])
        in_program = Counter(readers(of_tensor[peer.id]) for peer in peers)
        if in_program != Counter(readers(of_value[value.id]) for value in results):
            return results
        own = readers(of_tensor[tensor.id])
        return [value for value in results if readers(of_value[value.id]) == own]

    @cached_property
    def _readers(self) -> list[dict[int | str, list[Row]]]:
        return [self._grouped(query, "id") for query in (_TENSOR_READERS, _VALUE_READERS)]

    @cached_property
    def _written(self) -> dict[int, list[Row]]:
        """The tensors that each instruction is the first to write, by its position."""
        return grouped(
            (t.first_instruction, t) for t in self.tensors if t.kind not in ("input", "state")
        )

    def _buffer_of(self, tensor: Row) -> str | None:
        """Return a state tensor's buffer. Those of one type and shape pair up in input order."""
        outputs = {value.qualified_name for value in self._root["output"]}
        buffers = _same_type(
            tensor, [v for v in self._root["buffer"] if v.qualified_name in outputs]
        )
        peers = _same_type(tensor, self._states)
        return buffers[peers.index(tensor)].qualified_name if len(buffers) == len(peers) else None

    @cached_property
    def _states(self) -> list[Row]:
        return [tensor for tensor in self.tensors if tensor.kind == "state"]


def _same_type(tensor: Row, values: Sequence[Row]) -> list[Row]:
    """Return the values of the tensor's type and shape."""
    return [v for v in values if v.dtype == tensor.dtype and fits_shape(tensor.shape, v.shape)]


def _rows(connection: sa.Connection, query: str, row_id: int) -> Sequence[Row]:
    return quick_rows(connection, sa.text(query).bindparams(id=row_id))
