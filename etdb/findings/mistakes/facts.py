"""What the rules read about a method: its graph, its instructions, its plan and its times."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import sqlalchemy as sa

from etdb.accuracy.device.stored_graph import StoredGraph, read_graph, select_operators
from etdb.findings.finding import layer, rows_in, timed_with
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.store import schema as s
from etdb.store.labels import common_module, module_label
from etdb.store.rows import Row, grouped, operators_by_instruction, quick_rows
from etdb.timing.events import source_line


class TimeShare(NamedTuple):
    share_pct: float
    #: The row of `latency --by method`, which has the phase if there is one.
    whole: Cells


class ExportedMethod:
    def __init__(self, overview: Overview, method: Row, names: Collection[str]) -> None:
        self.overview, self.connection = overview, overview.connection
        self.id: int = method.id
        self.name: str = method.name
        self.has_program = method.program_id is not None
        self._names = names

    @cached_property
    def stage_ids(self) -> list[int]:
        """The exported graphs: the linked one first, and then the others from the latest on."""
        c = s.stage.c
        query = sa.select(c.id).where(c.method_id == self.id, ~c.name.startswith("tosa"))
        return list(self.connection.scalars(query.order_by(c.is_linked.desc(), c.id.desc())))

    @property
    def has_graph(self) -> bool:
        return bool(self.stage_ids)

    @cached_property
    def graph(self) -> StoredGraph | None:
        """A large one is slow to read, so a rule first looks for a sign of its mistake."""
        return read_graph(self.connection, self.stage_ids[0]) if self.stage_ids else None

    @property
    def operators(self) -> Iterable[Row]:
        return self.graph.operators.values() if self.graph else ()

    def operators_where(self, condition: sa.ColumnElement[bool]) -> list[Row]:
        """Return those of `operators` that meet a condition, without reading the graph."""
        if not self.has_graph:
            return []
        return quick_rows(self.connection, select_operators(self.stage_ids[0]).where(condition))

    @cached_property
    def calls(self) -> list[Row]:
        """What each of `operators` calls and from where, without reading the graph."""
        o, text = s.operator.c, s.operator_text.c
        query = sa.select(o.op, o.module, o.source_id, text.torch_fn).join(s.operator_text)
        query = query.where(o.stage_id.in_(self.stage_ids[:1]))
        return quick_rows(self.connection, query.order_by(o.id))

    @cached_property
    def special_outputs(self) -> list[Row]:
        """The graph's outputs that are not the user's, such as a buffer's new value."""
        v = s.value.c
        query = sa.select(v.output_role, v.qualified_name).where(v.stage_id.in_(self.stage_ids[:1]))
        return quick_rows(self.connection, query.where(v.output_role != "user_output"))

    @cached_property
    def is_for_training(self) -> bool:
        """Whether it computes gradients, for training on the device."""
        has_loss = any(row.output_role == "loss_output" for row in self.special_outputs)
        return has_loss or f"__et_training_gradients_index_{self.name}" in self._names

    @cached_property
    def instructions(self) -> list[Row]:
        query = sa.select(s.instruction).where(s.instruction.c.method_id == self.id)
        return quick_rows(self.connection, query.order_by(s.instruction.c.position))

    @cached_property
    def tensors(self) -> dict[int, Row]:
        """The program's tensors by id. The columns of `planned_tensor` are null if not planned."""
        return {row.id: row for row in self.tensors_where(sa.true())}

    def tensors_where(self, condition: sa.ColumnElement[bool]) -> list[Row]:
        t = s.program_tensor.c
        query = sa.select(s.program_tensor, s.planned_tensor).outerjoin(s.planned_tensor)
        query = query.where(t.method_id == self.id, condition)
        return quick_rows(self.connection, query.order_by(t.id))

    @cached_property
    def inputs(self) -> list[Row]:
        return self.tensors_where(s.program_tensor.c.input_position.is_not(None))

    @cached_property
    def planned(self) -> list[Row]:
        return [tensor for tensor in self.tensors.values() if tensor.size_bytes]

    @cached_property
    def planned_bytes(self) -> int:
        sizes = sa.select(s.arena.c.size_bytes).where(s.arena.c.method_id == self.id)
        return sum(self.connection.scalars(sizes))

    @cached_property
    def _operands(self) -> dict[tuple[int, bool], list[Row]]:
        c = s.instruction_tensor.c
        query = sa.select(c.instruction_id, c.is_written, c.program_tensor_id).join(s.instruction)
        query = query.where(s.instruction.c.method_id == self.id).order_by(c.position)
        rows = self.connection.execute(query).all()
        return grouped(((id_, is_written), self.tensors[t]) for id_, is_written, t in rows)

    def reads(self, instruction: Row) -> list[Row]:
        return self._operands[instruction.id, False]

    def writes(self, instruction: Row) -> list[Row]:
        return self._operands[instruction.id, True]

    @cached_property
    def _operator_ids(self) -> dict[int, list[int]]:
        return operators_by_instruction(self.connection, self.id)

    def operators_of(self, instruction: Row) -> list[Row]:
        operators = self.graph.operators if self.graph else {}
        return [operators[i] for i in self._operator_ids[instruction.position] if i in operators]

    def declared_inputs(self, stage_id: int) -> list[Row]:
        """Return the values that a stage takes, without those of its branches and delegates."""
        c = s.value.c
        query = sa.select(s.value).where(c.stage_id == stage_id, c.kind == "input")
        rows = self.connection.execute(query.order_by(c.scope_id, c.position)).all()
        return [row for row in rows if row.scope_id == rows[0].scope_id]

    def input_name(self, tensor: Row) -> str:
        """Name an input as `forward` does, or without the graph, by its position."""
        for stage_id in sorted(self.stage_ids)[:1]:  # Later stages rename some.
            names = [value.name for value in self.declared_inputs(stage_id)]
            if tensor.input_position < len(names):
                return f"the input {names[tensor.input_position]}"
        return f"input {tensor.input_position}"

    def time_share(self, instructions: Iterable[Row]) -> TimeShare | None:
        """Return their share of the method's time, in the phase where it is largest, if timed."""
        positions = {instruction.position for instruction in instructions}
        rows = rows_in(self.overview.latency("instruction"))
        shares = [
            TimeShare(min(100.0, sum(_shares(rows, whole, positions))), whole)
            for whole in rows_in(self.overview.latency("method"))
            if whole["method"] == self.name
        ]
        return max(shares, key=lambda each: each.share_pct, default=None)


def _shares(rows: Iterable[Cells], whole: Cells, positions: Collection[int]) -> Iterable[float]:
    own = timed_with(list(rows), whole)
    return (row["typical_share_pct"] or 0 for row in own if row["instruction"] in positions)


def exported_methods(overview: Overview) -> list[ExportedMethod]:
    """Return the model's methods, without those that only return a constant."""
    c = s.method.c
    has_code = sa.or_(*(sa.exists().where(t.c.method_id == c.id) for t in (s.stage, s.instruction)))
    query = sa.select(s.method, has_code.label("has_code")).where(c.model_id == overview.model_id)
    rows = overview.connection.execute(query.order_by(c.name)).all()
    names = {row.name for row in rows}
    return [ExportedMethod(overview, row, names) for row in rows if row.has_code]


def located(operator: Row | None, module: str | None = None) -> Cells:
    """Return a finding's module, source and code: the operator's, unless a module is given."""
    if operator is None:
        return {"module": module or None}
    source = source_line(operator.file, operator.line) if operator.file else None
    path = operator.module if module is None else module
    return {"module": path or None, "source": source, "code": operator.code or None}


def inside(operators: Sequence[Row]) -> str:
    """Return ` in LAYER`, for the layer that holds all the operators, if there is one."""
    module = common_module(op.module for op in operators) if operators else ""
    return f" in {layer(module_label(module))}" if module else ""


def peak_bytes(sizes: Iterable[tuple[Row, int]]) -> int:
    """Return the most bytes that are live at once, given planned tensors and a size for each."""
    changes = sorted(
        change
        for tensor, size in sizes
        for change in ((tensor.first_instruction, size), (tensor.last_instruction + 1, -size))
    )
    return max(accumulate(size for _, size in changes), default=0)
