"""Find the buffers whose first contents matter to a method, and are not in its program.

ExecuTorch stores only the shape and type of a buffer that a method changes, unless a pass asks for
more. The runtime does not clear it either, so it starts as the application's arena does.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records.kernels import op_family
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.text.numbers import scientific

#: These take only the shape of their first argument.
_IGNORES_CONTENTS = re.compile(r"copy|fill|zero|sym_(size|numel)|_assert_\w+|\w+_like|new_\w+")


class LostStart(NamedTuple):
    name: str
    #: The buffer's name in the graph, which is what InitializedMutableBufferPass matches.
    placeholder: str
    #: Such as "starts at 1".
    described: str
    #: The operators that read its contents, in order.
    readers: list[Row]

    @property
    def module(self) -> str:
        return self.name.rpartition(".")[0]


def lost_starts(
    connection: sa.Connection, method_id: int | None, graph: StoredGraph
) -> list[LostStart]:
    """Return the buffers that start at something other than zero, which the program leaves out."""
    state = state_tensors(connection, method_id)
    unstored = {tensor.graph_name for tensor in state if is_unstored(tensor)}
    # A buffer that is not tied to a tensor is lost if all the tensors that it could be are.
    unnamed = grouped(((t.dtype, t.shape), t) for t in state if t.graph_name is None)
    unplaced = changed_buffers(graph).keys() - {tensor.graph_name for tensor in state}
    buffers = [
        value
        for value in graph.top_level("buffer")
        if value.qualified_name in unstored
        or (
            value.qualified_name in unplaced
            and {is_unstored(t) for t in unnamed[value.dtype, value.shape]} == {True}
        )
    ]
    return nonzero_starts(connection, method_id, graph, buffers)


def nonzero_starts(
    connection: sa.Connection, method_id: int | None, graph: StoredGraph, buffers: Sequence[Row]
) -> list[LostStart]:
    """Return those of the buffers that are not zero in the record, and that an output needs."""
    if not buffers:
        return []
    query = (
        sa.select(s.tensor)
        .join(s.value, s.value.c.id == s.tensor.c.value_id)
        .join(s.stage, s.stage.c.id == s.value.c.stage_id)
        .where(s.stage.c.method_id == method_id, s.value.c.kind == "buffer")
    )
    starts = {row.name: _describe(row) for row in connection.execute(query)}
    nonzero = [value for value in buffers if starts.get(value.qualified_name)]
    readers = needed_reads(graph) if nonzero else {}
    return [
        LostStart(value.qualified_name, value.name, starts[value.qualified_name], readers[value.id])
        for value in nonzero
        if value.id in readers
    ]


def state_tensors(connection: sa.Connection, method_id: int | None) -> list[Row]:
    """Return the planned tensors that the program keeps between calls."""
    t, use = s.program_tensor.c, s.byte_use.c
    uses = sa.select(use.program_tensor_id).where(
        use.method_id == method_id, use.program_tensor_id.is_not(None)
    )
    query = (
        sa.select(s.program_tensor, s.arena.c.is_shared, t.id.in_(uses).label("has_bytes"))
        .select_from(s.arena.join(s.planned_tensor).join(s.program_tensor))
        .where(s.arena.c.method_id == method_id, s.planned_tensor.c.kind == "state")
    )
    return quick_rows(connection, query.order_by(t.position))


def is_unstored(tensor: Row) -> bool:
    """Return whether a state tensor has no start. A KV cache needs none, as a mask hides it."""
    return not (tensor.has_bytes or tensor.is_external or tensor.kv_cache_part)


def changed_buffers(graph: StoredGraph) -> dict[str, int]:
    """Return the id of each changed buffer's new value, by the buffer's name."""
    outputs = (row for row in graph.top_level("output") if row.output_role == "buffer_mutation")
    return {row.qualified_name: row.returned_id for row in outputs}


def needed_reads(graph: StoredGraph, buffers: Collection[str] = ()) -> dict[int, list[Row]]:
    """Return the readers of each value on which an output depends, in this call or a later one.

    The new values of `buffers` count as outputs.
    """
    changed = changed_buffers(graph)
    outputs = (row for row in graph.top_level("output") if row.output_role != "buffer_mutation")
    pending = [row.returned_id for row in outputs] + [changed[name] for name in buffers]
    readers: dict[int, list[Row]] = {id_: [] for id_ in pending if id_ is not None}
    pending, seen = list(readers), set[int]()
    while pending:
        value = graph.values[pending.pop()]
        if value.kind == "buffer" and (new := changed.get(value.qualified_name)):
            pending += [new] * (new not in readers)
            readers.setdefault(new, [])
        if value.operator_id is None or value.operator_id in seen:
            continue
        seen.add(value.operator_id)
        operator = graph.operators[value.operator_id]
        for id_ in _contents_read(graph, operator):
            pending += [id_] * (id_ not in readers)
            readers.setdefault(id_, []).append(operator)
    return {id_: sorted(own, key=lambda op: op.position) for id_, own in readers.items()}


def _contents_read(graph: StoredGraph, operator: Row) -> Sequence[int]:
    reads, family = graph.reads[operator.id], op_family(operator.op)
    is_replaced = family == "slice_scatter" and len({graph.values[i].shape for i in reads[:2]}) == 1
    return reads[1:] if is_replaced or _IGNORES_CONTENTS.fullmatch(family) else reads


def _describe(tensor: Row) -> str:
    """Describe a buffer's contents. Return an empty string if they are zero, or not known."""
    low, high = tensor.min_value, tensor.max_value
    if tensor.nan_count or tensor.infinity_count:
        return "starts with infinity or NaN in it"
    if not (low or high):
        return ""
    if low == high:
        return f"starts at {scientific(low)}"
    return f"starts with values from {scientific(low)} to {scientific(high)}"


def how_to_store(starts: Sequence[LostStart]) -> str:
    """Return the sentences that say how to get the buffers' first contents into the program."""
    # The pass takes parts of names, so one pattern can stand for a buffer of each repeated block.
    patterns = dict.fromkeys(re.sub(r".*_\d+_(?=[^\d_])", "", each.placeholder) for each in starts)
    listed = ", ".join(f'"{pattern}"' for pattern in patterns)
    return (
        f"Add `InitializedMutableBufferPass([{listed}])`, from "
        "`executorch.exir.passes.init_mutable_pass`, to `ExecutorchBackendConfig(passes=[...])`. "
        "If the buffer only holds what an earlier call left in it, reset it before export instead."
    )
