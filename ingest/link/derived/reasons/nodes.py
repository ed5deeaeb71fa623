"""Read what a partitioner judges a node by: its operator, its tensors and its arguments."""

import json
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.ingest.backends.partitioners import partitioner_of
from etdb.ingest.records.partition_log import TensorType, describe_tensors
from etdb.store.rows import Row, grouped, quick_rows
from etdb.values.operator_kinds import ORDINARY

_OPERATORS = """
SELECT operator.id, operator.name, branch, op, op_kind, is_delegated, backend, precision,
    method.name AS method, stage.name AS stage, stage_id
FROM operator JOIN stage ON stage.id = stage_id JOIN method ON method.id = method_id
WHERE stage_id = :stage ORDER BY position
"""
_BACKENDS = """
SELECT backend FROM delegate JOIN stage ON stage.method_id = delegate.method_id
WHERE stage.id = :stage
"""
_OF_TYPE = "operator.stage_id = :stage AND operator.op = :op"
_OPERANDS = f"""
SELECT operator.id, argument, dtype, shape, kind FROM operator
JOIN edge ON edge.operator_id = operator.id JOIN value ON value.id = edge.value_id
WHERE {_OF_TYPE} ORDER BY operator.id, edge.position
"""
_RESULTS = f"""
SELECT operator.id, '', dtype, shape, kind FROM operator
JOIN value ON value.operator_id = operator.id
WHERE {_OF_TYPE} ORDER BY operator.id, value.position
"""
_TEXTS = f"""
SELECT operator.id, arguments, ancestors FROM operator
JOIN operator_text ON operator_text.id = text_id WHERE {_OF_TYPE}
"""
_EDGES = """
SELECT edge.operator_id, value.operator_id FROM value
JOIN edge ON edge.value_id = value.id WHERE value.stage_id = :stage
ORDER BY edge.operator_id, edge.position
"""
_STORED = ("parameter", "buffer", "constant")


class NodeValue(NamedTuple):
    argument: str  # Empty for a result.
    dtype: str | None
    shape: str | None  # As JSON; None for a number.
    kind: str

    @property
    def sizes(self) -> list[int | str]:
        sizes: list[int | str] = json.loads(self.shape or "[]")
        return sizes

    @property
    def is_stored(self) -> bool:
        return self.kind in _STORED


class Ancestor(NamedTuple):
    name: str
    op: str


def is_fallback(op: Row) -> bool:
    return op.is_delegated is not None and not op.is_delegated and op.op_kind == ORDINARY


class LinkedGraph:
    """A linked stage. Details are read for one type of operator at a time, when first needed."""

    def __init__(self, connection: sa.Connection, stage_id: int) -> None:
        self._connection = connection
        self._stage = {"stage": stage_id}
        self._details: dict[tuple[str, str], dict[int, list[Any]]] = {}
        self.operators = quick_rows(connection, sa.text(_OPERATORS).bindparams(**self._stage))
        self.by_type = grouped((op.op, op) for op in self.operators)
        self.backends: set[str] = set(connection.scalars(sa.text(_BACKENDS), self._stage))

    def operands(self, op: Row) -> list[NodeValue]:
        return [NodeValue(*row) for row in self._read(_OPERANDS, op)]

    def results(self, op: Row) -> list[NodeValue]:
        return [NodeValue(*row) for row in self._read(_RESULTS, op)]

    def describe(self, op: Row) -> str:
        """Return its tensors as the column `rejected_tensors` has them."""
        operands, results = (
            [TensorType(each.dtype, each.sizes) for each in values if each.shape is not None]
            for values in (self.operands(op), self.results(op))
        )
        return describe_tensors(operands, results)

    def arguments(self, op: Row) -> dict[str, Any]:
        return next((json.loads(text) for text, _ in self._read(_TEXTS, op)), {})

    def ancestors(self, op: Row) -> list[Ancestor]:
        """Return the nodes that it was made from, nearest first."""
        listed = next((text for _, text in self._read(_TEXTS, op)), None) or ""
        return [Ancestor(*each.partition(":")[::2]) for each in listed.split()]

    def decomposed_from(self, op: Row) -> Ancestor | None:
        """Return the node that it is part of, if a partitioner would have kept that node whole."""
        wholes = (each for each in self.ancestors(op) if each.op in self._preserved_ops)
        return None if op.op in self._preserved_ops else next(wholes, None)

    @cached_property
    def _preserved_ops(self) -> set[str]:
        known = filter(None, map(partitioner_of, self.backends))
        return {op for partitioner in known for op in partitioner.preserved_ops}

    def producers(self, op: Row) -> list[Row]:
        return self._neighbours[0][op.id]

    def readers(self, op: Row) -> list[Row]:
        return self._neighbours[1][op.id]

    @cached_property
    def _neighbours(self) -> tuple[dict[int, list[Row]], dict[int, list[Row]]]:
        by_id = {op.id: op for op in self.operators}
        edges = self._connection.execute(sa.text(_EDGES), self._stage)
        pairs = [(by_id[reader], by_id[source]) for reader, source in edges if source]
        return grouped((r.id, s) for r, s in pairs), grouped((s.id, r) for r, s in pairs)

    def _read(self, query: str, op: Row) -> list[Any]:
        if (query, op.op) not in self._details:
            rows = self._connection.execute(sa.text(query), self._stage | {"op": op.op})
            self._details[query, op.op] = grouped((row[0], row[1:]) for row in rows)
        return self._details[query, op.op][op.id]
