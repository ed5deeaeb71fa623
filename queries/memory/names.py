"""Saying whose each planned tensor is, as far as the graph allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.queries.memory.plan import Plan
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.timing.groups import UNKNOWN_MODULE, common_module, module_label
from etdb.timing.recording import full_name
from etdb.values.literals import fits_shape


class Owner(NamedTuple):
    name: str | None
    module: str


class Owners:
    """A program has no names. They come from the linked stage, through the instructions."""

    def __init__(self, connection: sa.Connection, plan: Plan) -> None:
        self._plan = plan
        stage = sa.select(s.stage.c.id).where(
            s.stage.c.method_id == plan.method.id, s.stage.c.is_linked
        )
        o, v = s.operator.c, s.value.c
        self._operators: dict[int, list[Row]] = defaultdict(list)  # By instruction id.
        for row in connection.execute(
            sa.select(s.instruction_operator.c.instruction_id, o.id, o.name, o.branch, o.module)
            .select_from(s.operator.join(s.instruction_operator))
            .where(o.stage_id.in_(stage))
            .order_by(o.id)
        ):
            self._operators[row.instruction_id].append(row)
        values = (
            sa.select(s.value, s.graph.c.kind.label("scope"))
            .join(s.graph, s.graph.c.id == v.scope_id)
            .where(v.stage_id.in_(stage))
        )
        self._values = connection.execute(values.order_by(v.id)).all()
        self._results: dict[int, list[Row]] = defaultdict(list)
        self._readers: dict[int, set[int | None]] = defaultdict(set)
        for value in self._values:
            self._results[value.operator_id].append(value)
            self._readers[value.returned_id].add(None)
        edges = sa.select(s.edge.c.value_id, o.id).join(s.operator, o.id == s.edge.c.operator_id)
        for value_id, reader in connection.execute(edges.where(o.stage_id.in_(stage))):
            self._readers[value_id].add(reader)

    def of_instruction(self, instruction: Row) -> str | None:
        operators = self._operators.get(instruction.id)
        return _module_of(operators) if operators else None

    def of_tensor(self, tensor: Row) -> Owner:
        if tensor.kind == "input":
            inputs = self._of_the_root("input")
            is_known = tensor.input_position < len(inputs)
            fitting = _alike(tensor, [inputs[tensor.input_position]] if is_known else [])
            return Owner(fitting[0].name if fitting else None, "(inputs)")
        if tensor.kind == "state":
            return self._of_state(tensor)
        instruction = self._plan.instructions[tensor.first_instruction]
        operators = self._operators.get(instruction.id, [])
        if instruction.kind == "delegate":
            inside = {operator.id for operator in operators}
            operators = [op for op in operators if self._returns(op, tensor, inside)] or operators
        if not operators:
            return Owner(None, UNKNOWN_MODULE)
        name = full_name(operators[0].branch, operators[0].name) if len(operators) == 1 else None
        return Owner(name, _module_of(operators))

    def _returns(self, operator: Row, tensor: Row, inside: set[int]) -> bool:
        """Whether the tensor may be a result of this operator that leaves its delegate."""
        results = _alike(tensor, self._results[operator.id])
        return any(self._readers[value.id] - inside for value in results)

    def _of_the_root(self, kind: str) -> list[Row]:
        return [value for value in self._values if value.kind == kind and value.scope == "root"]

    def _of_state(self, tensor: Row) -> Owner:
        """State is emitted in the order of the graph's inputs, so like buffers pair up in order."""
        name = tensor.qualified_name
        if name is None:
            outputs = {value.qualified_name for value in self._of_the_root("output")}
            updated = [v for v in self._of_the_root("buffer") if v.qualified_name in outputs]
            buffers = _alike(tensor, updated)
            peers = _alike(tensor, [t for t in self._plan.tensors if t.kind == "state"])
            if len(buffers) != len(peers):
                return Owner(None, "(state)")
            name = buffers[peers.index(tensor)].qualified_name
        return Owner(name, module_label(name.rpartition(".")[0]))


def _module_of(operators: Sequence[Row]) -> str:
    return module_label(common_module(operator.module for operator in operators))


def _alike(tensor: Row, values: Sequence[Row]) -> list[Row]:
    """Those of the tensor's type and shape."""
    return [v for v in values if v.dtype == tensor.dtype and fits_shape(tensor.shape, v.shape)]
