"""Find the weights that each operator reads, directly or after a change of type or layout."""

from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.records.kernels import LAYOUT_FAMILIES, op_family
from etdb.ingest.records.weight_names import is_generated, module_of
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.values.literals import parse_shape


class WeightName(NamedTuple):
    weight_name: str | None = None
    module: str | None = None


class Read(NamedTuple):
    operator_id: int
    argument: str
    name: str
    module: str
    shape: tuple[int, ...]


class WeightReads:
    def __init__(
        self, connection: sa.Connection, stage_id: int, renamed: dict[int, WeightName]
    ) -> None:
        """`renamed` has the names, by value, that stand in for those of the state dict."""
        self._renamed = renamed
        o, v, e = s.operator.c, s.value.c, s.edge.c
        operators = sa.select(o.id, o.op, o.module, o.debug_handle, o.delegate_id).order_by(o.id)
        self._operators = {
            row.id: row for row in quick_rows(connection, operators.where(o.stage_id == stage_id))
        }
        self.by_delegate = grouped((op.delegate_id, op) for op in self._operators.values())
        edges = (
            sa.select(e.operator_id, e.argument, e.value_id, v.qualified_name, v.shape)
            .add_columns(v.operator_id.label("producer_id"))
            .join(s.value, v.id == e.value_id)
            .where(v.stage_id == stage_id)
            .order_by(e.operator_id, e.position)
        )
        self._inputs = grouped((edge.operator_id, edge) for edge in quick_rows(connection, edges))

    def module(self, operator_id: int) -> str:
        return str(self._operators[operator_id].module)

    def of(self, operator_id: int) -> list[Read]:
        """Return the weights that an operator reads, in the order of its arguments."""
        reads = []
        for edge in self._inputs[operator_id]:
            source = self._source(edge)
            name, shape = source.qualified_name, parse_shape(source.shape)
            if name and shape is not None and all(isinstance(size, int) for size in shape):
                module = self.module(operator_id) if is_generated(name) else module_of(name)
                name = self._renamed.get(source.value_id, WeightName()).weight_name or name
                reads.append(Read(operator_id, edge.argument, name, module, tuple(map(int, shape))))
        return reads

    def _source(self, edge: Row) -> Row:
        """Follow an edge back through the operators that only rearrange or quantize a tensor."""
        # Producers come first in a valid graph. Requiring it prevents an endless loop.
        while edge.producer_id and edge.producer_id < edge.operator_id:
            family = op_family(self._operators[edge.producer_id].op)
            inputs = self._inputs[edge.producer_id]
            if not inputs or not (family in LAYOUT_FAMILIES or "quantize" in family):
                break
            edge = inputs[0]
        return edge
