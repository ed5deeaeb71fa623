"""Read what a partitioner judges a node by: its operator, its tensors and its arguments."""

import json
import re
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.ingest.backends.partitioners import partitioner_of
from etdb.ingest.records.partition_log import TensorType, describe_tensors
from etdb.store.labels import HELD_KINDS
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.writer import batches
from etdb.values.operator_kinds import ORDINARY, base_name
from etdb.values.stages import DELEGATE_CALL

_OPERATORS = """
SELECT operator.id, operator.name, branch, op, op_kind, is_delegated, backend, precision,
    position, module, source_id,
    method.name AS method, stage.name AS stage, stage_id
FROM operator JOIN stage ON stage.id = stage_id JOIN method ON method.id = method_id
WHERE stage_id = :stage ORDER BY position
"""
_BACKENDS = """
SELECT backend FROM delegate JOIN stage ON stage.method_id = delegate.method_id
WHERE stage.id = :stage
"""
_OPERANDS = """
SELECT operator.id, argument, dtype, shape, kind FROM operator
JOIN edge ON edge.operator_id = operator.id JOIN value ON value.id = edge.value_id
WHERE operator.id IN ({}) ORDER BY operator.id, edge.position
"""
_RESULTS = """
SELECT operator.id, '', dtype, shape, kind FROM operator
JOIN value ON value.operator_id = operator.id
WHERE operator.id IN ({}) ORDER BY operator.id, value.position
"""
_TEXTS = """
SELECT operator.id, arguments, ancestors, torch_fn FROM operator
JOIN operator_text ON operator_text.id = text_id WHERE operator.id IN ({})
"""
_EDGES = """
SELECT edge.operator_id, value.operator_id FROM value
JOIN edge ON edge.value_id = value.id WHERE value.stage_id = :stage
ORDER BY edge.operator_id, edge.position
"""
#: A function that dynamo traced is written as Python prints it: `<built-in method cat of ...>`.
_ANCESTOR = re.compile(
    r"(?<![^\s:>])([^\s:>]+):(?:<(?:built-in |function |method ){1,4}'?(\w+)\b[^>]{0,500}>+|(\S*))"
)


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
        return self.kind in HELD_KINDS


class Ancestor(NamedTuple):
    name: str
    op: str


class Call(NamedTuple):
    key: tuple[Any, ...]  # The same for all the pieces of one call.
    name: str  # Such as layer_norm.
    op: str | None  # Such as aten.layer_norm.default.


def _called_by(torch_fn: str) -> str:
    """Return `topk` for `topk_1;builtin_function_or_method.topk`."""
    return base_name(torch_fn.rpartition(";")[2]).strip("_")


def is_fallback(op: Row) -> bool:
    """Return whether it is an ordinary row of the view `fallback`."""
    if op.op == DELEGATE_CALL or (op.op == "aten.copy_.default" and op.stage == "final"):
        return False
    return op.is_delegated is not None and not op.is_delegated and op.op_kind == ORDINARY


class Dataflow:
    """A method's nodes in the order in which they run, and which of them feeds which."""

    #: Each has an id, position, op, op_kind and is_delegated.
    operators: list[Row]
    backends: set[str]

    def producers(self, op: Row) -> list[Row]:
        return self._neighbours[0][op.id]

    def readers(self, op: Row) -> list[Row]:
        return self._neighbours[1][op.id]

    def call_of(self, op: Row) -> Call | None:
        """Return the call in the source that it was made from, if the files say."""
        return None

    def takes_number(self, op: Row) -> bool:
        """Return whether it is known to read a number that is computed at run time."""
        return False

    def dtypes(self, op: Row) -> frozenset[str]:
        """Return the dtypes of the tensors that it reads and writes."""
        raise NotImplementedError

    def reads_input(self, op: Row) -> bool:
        """Return whether it reads an input of the model, and nothing that is computed."""
        raise NotImplementedError

    def writes_output(self, op: Row) -> bool:
        """Return whether its result is only returned."""
        raise NotImplementedError

    def _edges(self) -> list[tuple[Row, Row]]:
        """Return each reader with the node whose result it reads."""
        raise NotImplementedError

    @cached_property
    def _neighbours(self) -> tuple[dict[int, list[Row]], dict[int, list[Row]]]:
        pairs = self._edges()
        return grouped((r.id, s) for r, s in pairs), grouped((s.id, r) for r, s in pairs)


class LinkedGraph(Dataflow):
    """A linked stage. Details are read for one type of operator at a time, when first needed."""

    def __init__(self, connection: sa.Connection, stage_id: int) -> None:
        self._connection = connection
        self._stage = {"stage": stage_id}
        self._details: dict[tuple[str, str], dict[int, list[Any]]] = {}
        self._ancestors: dict[int, list[Ancestor]] = {}
        self.operators = quick_rows(connection, sa.text(_OPERATORS).bindparams(**self._stage))
        self.by_type = grouped((op.op, op) for op in self.operators)
        self.backends = set(connection.scalars(sa.text(_BACKENDS), self._stage))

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
        return next((json.loads(text) for text, *_ in self._read(_TEXTS, op)), {})

    def ancestors(self, op: Row) -> list[Ancestor]:
        """Return the nodes that it was made from, nearest first."""
        if op.id not in self._ancestors:
            listed = next((text for _, text, _ in self._read(_TEXTS, op)), None) or ""
            found = _ANCESTOR.findall(listed)
            self._ancestors[op.id] = [Ancestor(name, bare or full) for name, bare, full in found]
        return self._ancestors[op.id]

    def call_of(self, op: Row) -> Call | None:
        place = op.branch, op.module, op.source_id
        if ancestors := self.ancestors(op):
            whole = next((a.op for a in reversed(ancestors) if a.op.startswith("aten.")), None)
            return Call((*place, ancestors[-1].name), base_name(ancestors[-1].op), whole)
        # ExecuTorch before 1.0 records no ancestors, but torch numbers the source's calls.
        if torch_fn := next((text for *_, text in self._read(_TEXTS, op)), None):
            return Call((*place, torch_fn), _called_by(torch_fn), None)
        return None

    def takes_number(self, op: Row) -> bool:
        return any(each.shape is None for each in self.operands(op))

    def dtypes(self, op: Row) -> frozenset[str]:
        values = self._read(_OPERANDS, op) + self._read(_RESULTS, op)
        return frozenset([dtype for _, dtype, shape, _ in values if dtype and shape is not None])

    def reads_input(self, op: Row) -> bool:
        is_computed = op.branch or self.producers(op)
        return not is_computed and not any(each.is_stored for each in self.operands(op)[:1])

    def writes_output(self, op: Row) -> bool:
        return not op.branch and not self.readers(op)

    def decomposed_from(self, op: Row) -> Ancestor | None:
        """Return the node that it is part of, if a partitioner would have kept that node whole."""
        wholes = (each for each in self.ancestors(op) if each.op in self._preserved_ops)
        return None if op.op in self._preserved_ops else next(wholes, None)

    @cached_property
    def _preserved_ops(self) -> set[str]:
        known = filter(None, map(partitioner_of, self.backends))
        return {op for partitioner in known for op in partitioner.preserved_ops}

    def _edges(self) -> list[tuple[Row, Row]]:
        by_id = {op.id: op for op in self.operators}
        edges = self._connection.execute(sa.text(_EDGES), self._stage)
        return [(by_id[reader], by_id[source]) for reader, source in edges if source]

    def _read(self, query: str, op: Row) -> list[Any]:
        if (query, op.op) not in self._details:
            ids = [str(each.id) for each in self.by_type[op.op]]
            queries = (query.format(",".join(batch)) for batch in batches(ids))
            rows = (row for text in queries for row in self._connection.exec_driver_sql(text).all())
            self._details[query, op.op] = grouped((row[0], row[1:]) for row in rows)
        return self._details[query, op.op][op.id]
