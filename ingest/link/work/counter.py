"""Read a stage, and count the work of its operators at given sizes."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.link.quantizers.flow import StageFlow, StageNode
from etdb.ingest.link.work import flops, traffic
from etdb.ingest.link.work.sizes import Sizes
from etdb.store.rows import quick_rows
from etdb.values.literals import parse_sizes
from etdb.values.operator_kinds import BOOKKEEPING, operator_kind

_DETAILS = """
SELECT operator.id, wrapped_op, op_kind, precision, branch, is_dynamic, zero_point,
    CASE WHEN op LIKE '%convolution%' OR op LIKE 'torchao.%' OR op LIKE 'llama.%'
        OR wrapped_op <> '' THEN (SELECT arguments FROM operator_text WHERE id = text_id)
    END AS arguments
FROM operator LEFT JOIN quantizer ON quantizer.id = quantizer_id
WHERE operator.stage_id = :id ORDER BY operator.id
"""
_BOUNDS = "SELECT name, upper_bound FROM symbol WHERE stage_id = :id AND upper_bound IS NOT NULL"
_SCALES = "SELECT delegate_id, shape, dtype FROM byte_use WHERE method_id = :id AND role = 'scales'"
#: What an unknown size raises, and so does an operator whose operands are not as its name says.
_UNCOUNTABLE = (LookupError, ValueError, TypeError, OverflowError)
#: More is from a bound that means none, and the sum of such figures would not fit a column.
_MOST = 2**52


class Work(NamedTuple):
    flops: int | None
    other_flops: int | None
    moved_bytes: int | None
    #: True if it needs a size that was not given, and so is an upper bound or is unknown.
    is_bound: bool


class WorkCounter:
    def __init__(self, connection: sa.Connection, method_id: int, stage_id: int) -> None:
        self.flow = StageFlow(connection, stage_id)
        rows = quick_rows(connection, sa.text(_DETAILS).bindparams(id=stage_id))
        details = {self.flow.nodes[row.id]: row for row in rows}
        for node, row in details.items():
            node.op, node.arguments_text = row.wrapped_op or node.op, row.arguments
        self._nodes = [
            node
            for node, row in details.items()
            if BOOKKEEPING not in (row.op_kind, operator_kind(node.op))
            and not node.op.startswith("higher_order.")  # What it calls is counted instead.
        ]
        self.in_branches = {row.id for row in rows if row.branch}
        self._bounds = {
            row[0]: row[1] for row in connection.execute(sa.text(_BOUNDS), {"id": stage_id})
        }
        scale_dtypes: dict[tuple[int | None, int | None], str] = {
            (delegate_id, math.prod(parse_sizes(shape) or ())): dtype
            for delegate_id, shape, dtype in connection.execute(sa.text(_SCALES), {"id": method_id})
            if dtype
        }
        self._traffic = traffic.Traffic(details, scale_dtypes)

    def count(
        self, symbols: Mapping[str, int], only: Collection[int] | None = None
    ) -> dict[int, Work]:
        """Return the work by operator. A symbol that is not given is taken at its upper bound."""
        sizes, found = Sizes(symbols, self._bounds), {}
        for node in self._nodes:
            if only is None or node.id in only:
                sizes.used_bound = False
                try:
                    figures = self._figures(node, sizes)
                except _UNCOUNTABLE:
                    figures = None, None, None
                if any(figure and figure > _MOST for figure in figures):
                    figures = None, None, None
                found[node.id] = Work(*figures, sizes.used_bound)
        return found

    def _figures(self, node: StageNode, sizes: Sizes) -> tuple[int | None, int | None, int | None]:
        moved = self._traffic.moved(node, sizes)
        if formula := flops.formula_of(node.op):
            return formula(node, sizes), 0, moved
        if not flops.has_no_products(node.op):
            return None, None, moved
        if not moved or traffic.access_of(node.op) != traffic.COMPUTE:
            return 0, 0, moved
        tensors = [*node.results, *(value for _, value in node.inputs)]
        return 0, max(sizes.elements(each) for each in tensors if each.shape_text), moved
