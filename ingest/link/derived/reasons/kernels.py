"""Read the dataflow of a method that has no graph, whose nodes are its instructions."""

from functools import cached_property

import sqlalchemy as sa

from etdb.ingest.link.derived.reasons.nodes import Dataflow
from etdb.store.rows import Row, grouped, quick_rows

_CALLS = """
SELECT id, position, coalesce(kernel, '') AS op, kernel_kind AS op_kind,
    kind = 'delegate' AS is_delegated
FROM instruction WHERE method_id = :method AND kind IN ('kernel', 'delegate') ORDER BY position
"""
_BACKENDS = "SELECT backend FROM delegate WHERE method_id = :method"
_TENSORS = """
SELECT instruction_id, is_written, tensor.id, dtype, input_position, output_position
FROM instruction JOIN instruction_tensor AS used ON used.instruction_id = instruction.id
JOIN program_tensor AS tensor ON tensor.id = used.program_tensor_id
WHERE instruction.method_id = :method ORDER BY instruction.position, used.position
"""


class KernelGraph(Dataflow):
    """A program's calls, joined by the tensors that they share."""

    def __init__(self, connection: sa.Connection, method_id: int) -> None:
        self._connection = connection
        self._method = {"method": method_id}
        self.operators = quick_rows(connection, sa.text(_CALLS).bindparams(**self._method))
        self.backends = set(connection.scalars(sa.text(_BACKENDS), self._method))

    def dtypes(self, op: Row) -> frozenset[str]:
        return frozenset(each.dtype for each in self._tensors[op.id])

    def reads_input(self, op: Row) -> bool:
        return any(each.input_position is not None for each in self._tensors[op.id][:1])

    def writes_output(self, op: Row) -> bool:
        written = (each for each in self._tensors[op.id] if each.is_written)
        return any(each.output_position is not None for each in written) and not self.readers(op)

    @cached_property
    def _tensors(self) -> dict[int, list[Row]]:
        rows = quick_rows(self._connection, sa.text(_TENSORS).bindparams(**self._method))
        return grouped((row.instruction_id, row) for row in rows)

    def _edges(self) -> list[tuple[Row, Row]]:
        writers: dict[int, Row] = {}
        pairs = []
        for op in self.operators:
            for tensor in self._tensors[op.id]:
                if tensor.is_written:
                    writers[tensor.id] = op
                elif tensor.id in writers:
                    pairs.append((op, writers[tensor.id]))
        return pairs
