"""Tying a run's events to methods, instructions and operators."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from etdb.ingest.link import kernels
from etdb.ingest.link.facts import Method, Step
from etdb.ingest.link.method_names import name_patterns
from etdb.ingest.link.recognition import Observed, recognise
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer


def link_run(
    writer: Writer, run: Row, methods: Sequence[Method], stated: Sequence[str]
) -> str | None:
    """Derive the run's links; or, if it cannot be this model's, change nothing and say why."""
    connection = writer.connection
    patterns = connection.execute(
        sa.select(s.pattern).where(s.pattern.c.run_id == run.id).order_by(s.pattern.c.id)
    ).all()
    events: dict[int, list[Row]] = defaultdict(list)
    query = sa.select(s.event).where(s.event.c.run_id == run.id)
    for event in connection.execute(query.order_by(s.event.c.id)):
        events[event.pattern_id].append(event)
    observed = {p.id: Observed.of(events[p.id]) for p in patterns if p.kind == "execute"}
    verdicts = dict(zip(observed, recognise(list(observed.values()), methods), strict=True))
    if misfit := next((verdict.misfit for verdict in verdicts.values() if verdict.misfit), None):
        return misfit

    rows = name_patterns(patterns, verdicts, methods, stated)
    writer.update_many(s.pattern, rows)
    own_events = sa.select(s.event.c.id).where(s.event.c.run_id == run.id)
    writer.delete(s.event_operator, s.event_operator.c.event_id.in_(own_events))
    for row in rows:
        if row["id"] in observed:
            _link_events(writer, events[row["id"]], observed[row["id"]], row["method_id"])
            if row["note"] and verdicts[row["id"]].candidates and observed[row["id"]].steps:
                warn(f"in the run {run.name}, {row['note']}")
    return None


def _link_events(
    writer: Writer, events: list[Row], observed: Observed, method_id: int | None
) -> None:
    instructions, operators = _read_instructions(writer.connection, method_id)
    updates = []
    for event in events:
        step = observed.steps.get(event.instruction_position)
        instruction = instructions.get(event.instruction_position)
        updates.append({"id": event.id} | _columns(event, step, instruction))
        if step and step.kind != "delegate" and event.kind in ("instruction", "kernel"):
            for operator in _fitting(operators[step.position], step.kernel):
                writer.add_keyed(s.event_operator, event_id=event.id, operator_id=operator.id)
    writer.update_many(s.event, updates)


def _read_instructions(
    connection: sa.Connection, method_id: int | None
) -> tuple[dict[int, Row], dict[int, list[Row]]]:
    """A method's instructions, and the operators of each, by position."""
    mine = s.instruction.c.method_id == method_id
    query = sa.select(s.instruction, s.delegate.c.backend).outerjoin(s.delegate).where(mine)
    instructions = {row.position: row for row in connection.execute(query)}
    operators = defaultdict(list)
    for row in connection.execute(
        sa.select(s.instruction.c.position, s.operator.c.id, s.operator.c.op)
        .select_from(s.instruction.join(s.instruction_operator))
        .join(s.operator, s.operator.c.id == s.instruction_operator.c.operator_id)
        .where(mine)
    ):
        operators[row.position].append(row)
    return instructions, operators


def _fitting(candidates: list[Row], kernel: str | None) -> list[Row]:
    """Without a program, the kernel's name in the dump is what narrows a shared handle down."""
    family = kernel and kernels.kernel_family(kernel)
    return [row for row in candidates if kernels.op_family(row.op) == family] or candidates


def _columns(event: Row, step: Step | None, instruction: Row | None) -> dict[str, Any]:
    kernel = backend = part_name = None
    if event.kind == "method":
        part_name = "(runtime overhead)"
    elif step is not None and step.kind == "delegate":
        backend = (instruction and instruction.backend) or "(unknown backend)"
        part_name = f"({(instruction and instruction.backend) or 'delegate'} unattributed)"
    elif step is not None:
        backend = "CPU"
        kernel = (instruction and instruction.kernel) or step.kernel
        part_name = {"kernel": None, "free": "(runtime overhead)"}.get(step.kind, "(control flow)")
    is_part = event.kind in ("method", "instruction")
    return {
        "instruction_id": instruction and instruction.id,
        "kernel": kernel,
        "backend": backend,
        "is_part": is_part,
        "part_name": part_name if is_part else None,
    }
