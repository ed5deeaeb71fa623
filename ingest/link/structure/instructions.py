"""Write the rows that link a method's operators to its instructions and delegates."""

from collections import defaultdict

import sqlalchemy as sa
from msgspec import Struct

from etdb.ingest.link.facts import MethodFacts, Step, read_wrapped
from etdb.ingest.link.structure.kinds import Kinds
from etdb.ingest.link.structure.placement import OpPlacement, Placer
from etdb.ingest.link.structure.unmapped import find_write_backs
from etdb.ingest.records.ops import Op
from etdb.store import schema as s
from etdb.store.rows import quick_rows
from etdb.store.writer import Writer

_NO_PLACEMENT = dict.fromkeys(
    ("is_delegated", "backend", "delegate_id", "tie_group", "tie_delegated_count", "op_kind")
)


class _Delegate(Struct, eq=False):
    backend: str
    step: Step | None
    call: Op | None = None
    id: int = 0


def link_instructions(writer: Writer, method: MethodFacts) -> None:
    _reset(writer, method)
    placements = Placer(method).placements
    delegates = _delegates_of(method, placements)
    instruction_ids = _assign_ids(writer, method, delegates)
    by_step = {delegate.step.position: delegate for delegate in delegates if delegate.step}
    by_call = {delegate.call: delegate for delegate in delegates if delegate.call}
    candidates_of: dict[Op, list[_Delegate]] = {}
    for op, placement in placements.items():
        candidates = [by_step[position] for position in placement.steps if position in by_step]
        candidates_of[op] = [by_call[placement.call]] if placement.call else candidates
        for position in placement.steps:
            writer.add_keyed(
                s.instruction_operator,
                instruction_id=instruction_ids[position],
                operator_id=op.id,
                is_certain=placement.is_certain,
            )
    kinds = Kinds(method, placements)
    _write_kernels(writer, method, placements, instruction_ids, kinds)
    rows = (
        _operator_row(op, placements.get(op, OpPlacement()), candidates_of.get(op, []), kinds)
        for op in method.root.all_ops()
    )
    writer.update_many(s.operator, rows)
    _write_wrapped(writer, method)
    writer.update_many(s.delegate, _delegate_rows(method, delegates, placements, candidates_of))


def _write_kernels(
    writer: Writer,
    method: MethodFacts,
    placements: dict[Op, OpPlacement],
    instruction_ids: dict[int, int],
    kinds: Kinds,
) -> None:
    """Write each kernel's kind, and what it writes back."""
    steps = method.program or []
    placed = {op: placement.steps for op, placement in placements.items()}
    copied = {at: op.id for at, op in find_write_backs(method.root, placed, steps).items()}
    rows = (
        {"id": instruction_ids[at], "kernel_kind": kind, "write_back_of_id": copied.get(at)}
        for at, kind in kinds.of_kernels.items()
    )
    writer.update_many(s.instruction, rows)


def _write_wrapped(writer: Writer, method: MethodFacts) -> None:
    """Name what the auto_functionalized nodes wrap, in all the method's stages."""
    stages = sa.select(s.stage.c.id).where(s.stage.c.method_id == method.id)
    wrapped = read_wrapped(writer.connection, s.operator.c.stage_id.in_(stages))
    writer.update_many(s.operator, ({"id": id_, "wrapped_op": op} for id_, op in wrapped.items()))


def _reset(writer: Writer, method: MethodFacts) -> None:
    """Clear the method's links, and mark the stage that is about to be linked."""
    execute = writer.connection.execute
    stages = s.stage.c.method_id == method.id
    linked = sa.select(s.stage.c.id).where(stages, s.stage.c.is_linked)
    execute(s.operator.update().where(s.operator.c.stage_id.in_(linked)).values(_NO_PLACEMENT))
    stage_id = method.stage.id if method.stage else 0
    execute(s.stage.update().where(stages).values(is_linked=s.stage.c.id == stage_id, note=None))
    if method.rewritten_handles & method.listed_handles:
        writer.update(s.stage, stage_id, note="a pass changed the graph after it was recorded")
    instructions = sa.select(s.instruction.c.id).where(s.instruction.c.method_id == method.id)
    writer.delete(s.instruction_operator, s.instruction_operator.c.instruction_id.in_(instructions))
    for table in (s.instruction, s.delegate):
        writer.delete(table, table.c.method_id == method.id, table.c.program_id.is_(None))


def _delegates_of(method: MethodFacts, placements: dict[Op, OpPlacement]) -> list[_Delegate]:
    """Return the delegates in order of execution, from the instructions and a lowered graph."""
    found = {
        step.position: _Delegate(step.backend or "", step)
        for step in method.steps.values()
        if step.kind == "delegate"
    }
    calls = {placement.call: placement.steps for placement in placements.values() if placement.call}
    delegates = []
    for call in (op for op in method.root.all_ops() if op in calls):
        backend = call.scopes[0].backend or ""
        delegates.append(found.pop(calls[call][0]) if calls[call] else _Delegate(backend, None))
        delegates[-1].call = call
    return delegates + list(found.values())


def _assign_ids(writer: Writer, method: MethodFacts, delegates: list[_Delegate]) -> dict[int, int]:
    """Set each delegate's id, and return the instructions' ids. Add the rows if no program did."""
    query = sa.select(*s.instruction.c["id", "position", "delegate_id"]).where(
        s.instruction.c.method_id == method.id
    )
    stored = {row.position: row for row in quick_rows(writer.connection, query)}
    for position, delegate in enumerate(delegates):
        if delegate.step and stored:
            delegate.id = stored[delegate.step.position].delegate_id
        else:
            delegate.id = writer.add(
                s.delegate, method_id=method.id, position=position, backend=delegate.backend
            )
    if stored:
        return {position: row.id for position, row in stored.items()}
    called = {delegate.step: delegate.id for delegate in delegates}
    return {
        position: writer.add(
            s.instruction,
            method_id=method.id,
            position=position,
            kind=step.kind,
            delegate_id=called.get(step),
        )
        for position, step in method.steps.items()
    }


def _operator_row(
    op: Op, placement: OpPlacement, delegates: list[_Delegate], kinds: Kinds
) -> dict[str, object]:
    backends = {delegate.backend for delegate in delegates}
    tie_group, tie_delegated_count = placement.tie or (None, None)
    return {
        "id": op.id,
        "is_delegated": placement.is_delegated,
        "backend": backends.pop() if placement.is_delegated and len(backends) == 1 else None,
        "delegate_id": delegates[0].id if placement.is_delegated and len(delegates) == 1 else None,
        "tie_group": tie_group,
        "tie_delegated_count": tie_delegated_count,
        "op_kind": kinds.of_operator(op, placement),
    }


def _delegate_rows(
    method: MethodFacts,
    delegates: list[_Delegate],
    placements: dict[Op, OpPlacement],
    candidates_of: dict[Op, list[_Delegate]],
) -> list[dict[str, object]]:
    """Return each delegate's node and output counts, from the most reliable source available."""
    members: dict[_Delegate, list[Op]] = defaultdict(list)
    unsure: set[_Delegate] = set()
    for op, candidates in candidates_of.items():
        if placements[op].is_delegated and len(candidates) == 1:
            members[candidates[0]].append(op)
        else:
            unsure.update(candidates)
    outputs = _output_values(method, {op: d for d, ops in members.items() for op in ops})
    rows: list[dict[str, object]] = []
    for delegate in delegates:
        step, ops = delegate.step, members[delegate]
        is_known = bool(ops) and delegate not in unsure
        node_count = sum(1 + op.getitem_count for op in ops) if is_known else None
        output_count = len(outputs[delegate]) if is_known else None
        if delegate.call:
            output_count = delegate.call.getitem_count
        elif step and step.output_count is not None:
            output_count = step.output_count
        elif step and step.writes and output_count is None:
            output_count = len(step.writes)
        if step and step.handles and not delegate.call and not any(op.scopes for op in ops):
            node_count = len(step.handles)
        rows.append({"id": delegate.id, "node_count": node_count, "output_count": output_count})
    return rows


def _output_values(
    method: MethodFacts, delegate_of: dict[Op, _Delegate]
) -> dict[_Delegate, set[int]]:
    """Return, for each delegate, the ids of its values that are read or returned outside it."""
    ops = method.root.all_ops()
    reads = [(delegate_of.get(op), *read) for op in ops for read in op.inputs]
    reads += [(None, *read) for read in method.root.returned]
    for op in ops:
        reads += [(delegate_of.get(op), *read) for scope in op.scopes for read in scope.returned]
    outputs = defaultdict(set)
    for reader, producer, value_id in reads:
        if producer in delegate_of and delegate_of[producer] is not reader:
            outputs[delegate_of[producer]].add(value_id)
    return outputs
