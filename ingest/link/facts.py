"""Read each method's instructions, maps and graph from the database, as input for linking."""

from collections import Counter
from functools import cached_property

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.records.kernels import WRAPPERS, can_vanish, op_family, wrapped_op
from etdb.ingest.records.ops import Op, Scope, Shape, group_by_handle
from etdb.ingest.records.program import BackendOp
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, quick_rows
from etdb.values.literals import parse_shape


class Step(Struct, eq=False):
    """An instruction, as the program or the record's maps describe it."""

    position: int
    kind: str
    kernel: str | None = None
    backend: str | None = None
    jump_target: int | None = None
    handles: list[int] = field(default_factory=list)
    output_count: int | None = None
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    shape: Shape | None = None  # Of the first tensor that it writes, if that is fixed.
    sizes: Shape | None = None  # Of that tensor; upper bounds if it is dynamic.
    event_handles: dict[str, set[int]] = field(default_factory=dict)
    backend_ops: list[BackendOp] = field(default_factory=list)
    compile_specs: dict[str, bytes] = field(default_factory=dict)
    blob_note: str | None = None  # Why its delegate's blob could not be read.


class MethodFacts(Struct, dict=True):
    """A method's instructions, from the program and from the record's maps, and its graph."""

    id: int
    name: str
    program: list[Step] | None  # None if no stored program holds it.
    mapped: list[Step]  # From the record's maps.
    stage: Row | None  # The stage to link.
    root: Scope

    @cached_property
    def steps(self) -> dict[int, Step]:
        """The steps by position: the program's with the record's handles, or either alone."""
        if self.program is None:
            return {step.position: step for step in self.mapped}
        steps = {step.position: step for step in self.program}
        for mapped in self.mapped:
            if step := steps.get(mapped.position):
                step.handles, step.output_count = mapped.handles, mapped.output_count
                step.event_handles = mapped.event_handles
        return steps

    @cached_property
    def ops_by_handle(self) -> dict[int | None, list[Op]]:
        return group_by_handle(self.root.all_ops())

    @cached_property
    def listed_handles(self) -> set[int]:
        return {handle for step in self.mapped for handle in step.handles}

    @cached_property
    def unlisted_ops(self) -> list[Op]:
        """The root graph's operators whose handle the maps give to no instruction."""
        return [
            op for op in self.root.ops if op.handle not in self.listed_handles and not op.scopes
        ]

    @cached_property
    def rewritten_handles(self) -> set[int | None]:
        """The handles of the operators that a pass changed after the graph was recorded.

        A pass that splits a node leaves its handle on several instructions. One that fuses two
        leaves one of them unlisted.
        """
        uses = Counter(handle for step in self.mapped for handle in step.handles)
        found: set[int | None] = {
            handle
            for handle, ops in self.ops_by_handle.items()
            if handle is not None and uses[handle] > sum(1 + op.getitem_count for op in ops)
        }
        removed = {
            op for op in self.unlisted_ops if not op.is_wrapped and not can_vanish(op_family(op.op))
        }
        removed &= _needed(self.root) if removed else set()
        for op in self.root.ops if self.mapped and removed else ():
            for producer, _ in op.inputs:
                if (op in removed) != (producer in removed):
                    found |= {op.handle, producer.handle}
        return found

    @cached_property
    def has_branches(self) -> bool:
        return any(op.scopes and not op.body for op in self.root.ops)


def _needed(scope: Scope) -> set[Op]:
    """Return the operators that have an effect once `to_executorch()` has dropped the asserts."""
    found = {op for op, _ in scope.returned}
    for op in reversed(scope.ops):
        if op in found or op.is_wrapped:
            found.update((op, *(producer for producer, _ in op.inputs)))
    return found


def read_facts(connection: sa.Connection, model_id: int) -> list[MethodFacts]:
    return [_read_method(connection, row) for row in names.methods_of(connection, model_id)]


def _read_method(connection: sa.Connection, method: Row) -> MethodFacts:
    mapped = _read_maps(connection, method.id)
    program = None if method.program_id is None else _read_program(connection, method.id)
    stage = _stage_to_link(connection, method.id, bool(mapped))
    root = Scope(None) if stage is None else _read_graph(connection, stage.id)
    return MethodFacts(method.id, method.name, program, mapped, stage, root)


def _stage_to_link(connection: sa.Connection, method_id: int, has_maps: bool) -> Row | None:
    """Return the stage that best shows what was delegated. Maps describe the last edge graph."""
    edge = ["edge_after_transform", "edge"]
    preference = ["lowered", *edge, "final"] if has_maps else ["lowered", "final", *edge]
    query = (
        sa.select(s.stage, s.artifact.c.kind.label("file_kind"))
        .join(s.artifact)
        .where(s.stage.c.method_id == method_id)
    )
    stages = {row.name: row for row in connection.execute(query)}
    return next((stages[name] for name in preference if name in stages), None)


def _read_maps(connection: sa.Connection, method_id: int) -> list[Step]:
    in_method = s.mapped_instruction.c.method_id == method_id
    steps = {
        row.id: Step(
            row.position,
            "kernel" if row.backend is None else "delegate",
            backend=row.backend,
            output_count=row.output_count,
        )
        for row in quick_rows(connection, sa.select(s.mapped_instruction).where(in_method))
    }
    handles = sa.select(s.mapped_handle).join(s.mapped_instruction).where(in_method)
    for step_id, _, event, handle in connection.execute(
        handles.order_by(*s.mapped_handle.primary_key)
    ):
        if event is None:
            steps[step_id].handles.append(handle)
        else:
            steps[step_id].event_handles.setdefault(event, set()).add(handle)
    return sorted(steps.values(), key=lambda step: step.position)


def _read_program(connection: sa.Connection, method_id: int) -> list[Step]:
    in_method = s.instruction.c.method_id == method_id
    query = sa.select(*s.instruction.c["id", "position", "kind", "kernel", "jump_target"])
    query = query.add_columns(*s.delegate.c["backend", "note"]).select_from(
        s.instruction.outerjoin(s.delegate)
    )
    steps = {
        row.id: Step(
            row.position, row.kind, row.kernel, row.backend, row.jump_target, blob_note=row.note
        )
        for row in quick_rows(connection, query.where(in_method).order_by(s.instruction.c.position))
    }
    if any(step.backend for step in steps.values()):
        _read_delegates(connection, method_id, steps)
    use, tensor = s.instruction_tensor.c, s.program_tensor.c
    uses = (
        sa.select(use.instruction_id, use.is_written, tensor.id, tensor.shape, tensor.is_dynamic)
        .select_from(s.instruction.join(s.instruction_tensor))
        .join(s.program_tensor, tensor.id == use.program_tensor_id)
        .where(in_method)
        .order_by(use.instruction_id, use.position)
    )
    for step_id, is_written, tensor_id, shape, is_dynamic in connection.execute(uses):
        step = steps[step_id]
        if is_written and not step.writes:
            step.sizes = parse_shape(shape)
            step.shape = None if is_dynamic else step.sizes
        (step.writes if is_written else step.reads).append(tensor_id)
    return list(steps.values())


def _read_delegates(connection: sa.Connection, method_id: int, steps: dict[int, Step]) -> None:
    """Fill in each delegate call's compile specs, and the operations in its blob."""

    def rows_of(table: sa.Table) -> list[Row]:
        i = s.instruction.c
        query = sa.select(i.id.label("step_id"), table).join(
            table, table.c.delegate_id == i.delegate_id
        )
        query = query.where(i.method_id == method_id).order_by(*table.primary_key)
        return quick_rows(connection, query)

    for row in rows_of(s.compile_spec):
        content = bytes.fromhex(row.content) if row.is_hex else row.content.encode()
        steps[row.step_id].compile_specs[row.name] = content
    for row in rows_of(s.backend_op):
        steps[row.step_id].backend_ops.append(BackendOp.of_row(row))


def _read_graph(connection: sa.Connection, stage_id: int) -> Scope:
    graphs = sa.select(s.graph).where(s.graph.c.stage_id == stage_id, s.graph.c.kind != "module")
    scopes = {row.id: Scope(row.backend) for row in connection.execute(graphs.order_by("id"))}
    o = s.operator.c
    in_stage = o.stage_id == stage_id
    columns = (o.scope_id, o.id, o.name, o.op, o.debug_handle, o.getitem_count)
    ops = {}
    query = sa.select(*columns).where(in_stage).order_by(o.id)
    for scope_id, *fields in connection.execute(query):
        ops[fields[0]] = op = Op(*fields)
        scopes[scope_id].ops.append(op)
    calls = (
        sa.select(s.subgraph, s.operator_text.c.arguments)
        .select_from(s.operator.join(s.subgraph).join(s.operator_text))
        .where(in_stage)
    )
    for call in connection.execute(calls.order_by(s.subgraph.c.graph_id)):
        ops[call.operator_id].arguments = call.arguments
        ops[call.operator_id].scopes.append(scopes[call.graph_id])
    if any(op.op in WRAPPERS for op in ops.values()):
        for operator_id, name in read_wrapped(connection, in_stage).items():
            ops[operator_id].op, ops[operator_id].is_wrapped = name, True
    _read_edges(connection, stage_id, scopes, ops)
    return next(iter(scopes.values()))


def read_wrapped(connection: sa.Connection, which: sa.ColumnElement[bool]) -> dict[int, str]:
    """Return what each of these operators wraps, by id, for those that are auto_functionalized."""
    query = sa.select(s.operator.c.id, s.operator_text.c.arguments).join(s.operator_text)
    rows = connection.execute(query.where(which, s.operator.c.op.in_(WRAPPERS)))
    return {row.id: name for row in rows if (name := wrapped_op(row.arguments))}


def _read_edges(
    connection: sa.Connection, stage_id: int, scopes: dict[int, Scope], ops: dict[int, Op]
) -> None:
    """Fill in each operator's inputs and shape, and the values that each scope returns."""
    v = s.value.c
    query = sa.select(
        v.id, v.scope_id, v.operator_id, v.returned_id, v.position, v.shape, v.kind, v.output_role
    )
    values = connection.execute(query.where(v.stage_id == stage_id).order_by(v.id))
    producers, positions, buffers = {}, {}, set()
    for value_id, scope_id, operator_id, returned_id, position, shape, kind, role in values:
        if kind == "buffer":
            buffers.add(value_id)
        elif operator_id is not None:
            producers[value_id], positions[value_id] = ops[operator_id], position
            if position == 0 and shape is not None:
                ops[operator_id].sizes = sizes = parse_shape(shape)
                ops[operator_id].shape = None if '"' in shape else sizes
        elif returned_id in producers:
            scopes[scope_id].returned.append((producers[returned_id], returned_id))
        if role is not None and role.endswith("_mutation"):
            producer = producers.get(returned_id)
            if producer and producer.body and len(producer.body.returned) > positions[returned_id]:
                producer = producer.body.returned[positions[returned_id]][0]
            scopes[scope_id].mutations.append((producer, parse_shape(shape)))
    edges = (
        sa.select(s.edge.c.operator_id, s.edge.c.value_id)
        .join(s.operator, s.operator.c.id == s.edge.c.operator_id)
        .where(s.operator.c.stage_id == stage_id)
        .order_by(s.operator.c.id, s.edge.c.position)
    )
    for operator_id, value_id in connection.execute(edges):
        if value_id in producers:
            ops[operator_id].inputs.append((producers[value_id], value_id))
        elif value_id in buffers and ops[operator_id].buffer_id is None:
            ops[operator_id].buffer_id = value_id
