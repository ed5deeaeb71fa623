"""List the buffers that a method keeps between calls, with how it writes and reads each."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.link.quantizers.flow import StageFlow, StageNode, StageValue
from etdb.ingest.records.kernels import CACHE_UPDATES, kernel_family
from etdb.store.rows import Row, grouped, quick_rows
from etdb.values.literals import parse_sizes

Shape = tuple[int | str, ...]

#: The families that replace some positions of a tensor.
_INDEXED_WRITES = ("index_put", "index", "slice_scatter", "select_scatter")
_PRODUCTS = ("bmm", "matmul")
#: What comes between a cache and attention, besides changes of layout.
_BEFORE_ATTENTION = ("mul", "slice", "repeat_interleave", "dequantize", *_INDEXED_WRITES)

#: Planned state, and the buffers that the program names and leaves to the application.
_STATE = """
SELECT t.id, coalesce(t.graph_name, t.qualified_name) AS name, t.dtype, t.shape,
    planned.arena_id, planned.offset_bytes, arena.is_shared
FROM program_tensor AS t
LEFT JOIN planned_tensor AS planned ON planned.program_tensor_id = t.id
LEFT JOIN arena ON arena.id = planned.arena_id
WHERE t.method_id = :id AND (planned.kind = 'state' OR (
    planned.kind IS NULL AND t.qualified_name IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM byte_use WHERE program_tensor_id = t.id)
))
ORDER BY t.position
"""
_KERNEL_READS = """
SELECT instruction.id, kernel, t.id AS tensor_id, t.dtype, t.shape
FROM instruction JOIN instruction_tensor AS read ON read.instruction_id = instruction.id
JOIN program_tensor AS t ON t.id = read.program_tensor_id
WHERE instruction.method_id = :id AND kernel IS NOT NULL AND NOT read.is_written
ORDER BY instruction.id, read.position
"""
_LINKED_STAGE = "SELECT id FROM stage WHERE method_id = :id AND is_linked"


class MutableBuffer(Struct, eq=False):
    name: str | None
    dtype: str
    shape: tuple[int, ...]
    tensor_id: int | None = None  # None if only the graph shows it.
    is_planned: bool = False
    shared_offset: int | None = None  # Where it is in the arena that methods share.
    #: The shapes of the tensors that are written into some of its positions.
    updates: list[Shape] = field(default_factory=list)
    has_llm_kernel: bool = False
    is_indexed: bool = False  # An LLM kernel writes it at given indices, as for a ring.
    feeds_attention: bool = False
    wraps: bool = False  # It holds integers, in a method that takes a remainder, as a ring's does.


def buffers_of(connection: sa.Connection, method_id: int) -> list[MutableBuffer]:
    """Return the program's buffers, and those of the graph that it has no counterpart of."""
    buffers = _of_program(connection, method_id)
    stage_id = connection.scalar(sa.text(_LINKED_STAGE), {"id": method_id})
    if stage_id is None:
        return buffers
    by_name = {buffer.name: buffer for buffer in buffers}
    unnamed = {(buffer.dtype, buffer.shape) for buffer in buffers if buffer.name is None}
    for found in _of_graph(StageFlow(connection, stage_id)):
        if own := by_name.get(found.name):
            own.updates += found.updates
            own.feeds_attention = found.feeds_attention
        elif (found.dtype, found.shape) not in unnamed:
            buffers.append(found)
    return buffers


def _of_program(connection: sa.Connection, method_id: int) -> list[MutableBuffer]:
    def rows(query: str) -> list[Row]:
        return quick_rows(connection, sa.text(query).bindparams(id=method_id))

    buffers = {
        t.id: MutableBuffer(
            t.name,
            t.dtype,
            parse_sizes(t.shape) or (),
            t.id,
            is_planned=t.arena_id is not None,
            shared_offset=t.offset_bytes if t.is_shared else None,
        )
        for t in rows(_STATE)
    }
    calls = grouped((read.id, read) for read in rows(_KERNEL_READS)) if buffers else {}
    has_remainder = any(kernel_family(reads[0].kernel) == "remainder" for reads in calls.values())
    for buffer in buffers.values():
        buffer.wraps = has_remainder and buffer.dtype == "int64"
    for reads in calls.values():
        for read in reads:
            if state := buffers.get(read.tensor_id):
                others = [r for r in reads if r.tensor_id not in buffers and r.dtype == read.dtype]
                shapes = [parse_sizes(other.shape) or () for other in others]
                _add_use(state, kernel_family(read.kernel), read is reads[0], shapes)
    return list(buffers.values())


def _of_graph(flow: StageFlow) -> Iterator[MutableBuffer]:
    has_softmax = any("softmax" in node.family for node in flow.nodes.values())
    for value in flow.values.values():
        if value.kind != "buffer" or not value.is_written or value.element_count is None:
            continue
        buffer = MutableBuffer(
            value.qualified_name, value.dtype or "", tuple(map(int, value.shape))
        )
        for node in value.readers:
            others = [v.shape for _, v in node.inputs if v is not value and v.dtype == value.dtype]
            _add_use(buffer, node.family, node.inputs[0][1] is value, others)
        buffer.feeds_attention = any(
            _is_attention(node, operand, has_softmax) for node, operand in value.uses(_passes_on)
        )
        yield buffer


def _add_use(buffer: MutableBuffer, family: str, is_first: bool, others: Sequence[Shape]) -> None:
    """Note what one operator that takes the buffer, and tensors of `others` shapes, does to it."""
    if family.startswith(CACHE_UPDATES):
        buffer.has_llm_kernel = True
        buffer.is_indexed |= family.endswith("with_indices")
    elif family.startswith("auto_functionalized") or (family in _INDEXED_WRITES and is_first):
        buffer.updates += others


def _passes_on(node: StageNode) -> bool:
    return node.is_layout or node.family.startswith(_BEFORE_ATTENTION)


def _is_attention(node: StageNode, operand: StageValue, has_softmax: bool) -> bool:
    """Return whether an operator takes a value as the keys or values of attention."""
    is_fused = "sdpa" in node.family or "scaled_dot_product" in node.family
    is_product = node.family in _PRODUCTS and has_softmax
    return (is_fused or is_product) and node.inputs[0][1] is not operand
