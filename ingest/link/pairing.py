"""Whether a model's graphs and its program come from one build."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.link import agreement
from etdb.ingest.link.facts import Method
from etdb.store import schema as s
from etdb.store.literals import parse_shape


class Disagreement(NamedTuple):
    artifact_ids: tuple[int, int]
    cause: str


def find_disagreement(
    connection: sa.Connection, model_id: int, methods: Sequence[Method]
) -> Disagreement | None:
    program = connection.scalar(
        sa.select(s.program.c.artifact_id).where(s.program.c.model_id == model_id)
    )
    if program is None:
        return None
    record = connection.scalar(
        sa.select(s.mapped_instruction.c.artifact_id)
        .join(s.method)
        .where(s.method.c.model_id == model_id)
        .limit(1)
    )
    for method in methods if record is not None else ():
        if cause := _maps_differ(method):
            return Disagreement((program, record), cause)
    for method in methods:
        if method.stage and (cause := _inputs_differ(connection, method, method.stage.id)):
            return Disagreement((program, method.stage.artifact_id), cause)
    return None


def _maps_differ(method: Method) -> str | None:
    if method.program is None:
        return f"the record's method {method.name} is not in the program" if method.mapped else None
    if not method.mapped and method.stage is None:
        return (
            f"the program's method {method.name} is not in the record" if method.program else None
        )
    steps = {step.position: step for step in method.program}
    difference = agreement.against_record(steps, method)
    return difference and f"in {method.name}, {difference.told('the program', 'the record')}"


def _inputs_differ(connection: sa.Connection, method: Method, stage_id: int) -> str | None:
    """Builds for two sizes of input can have the very same instructions."""
    tensor, value = s.program_tensor.c, s.value.c
    taken = connection.execute(
        sa.select(tensor.shape, tensor.is_dynamic)
        .where(tensor.method_id == method.id, tensor.input_position.is_not(None))
        .order_by(tensor.input_position)
    ).all()
    shapes = connection.scalars(
        sa.select(value.shape)
        .join(s.graph, s.graph.c.id == value.scope_id)
        .where(value.stage_id == stage_id, s.graph.c.kind == "root")
        .where(value.kind == "input", value.shape.is_not(None))
        .order_by(value.position)
    ).all()
    if len(shapes) != len(taken):
        return None  # Lowering can turn weights into inputs.
    for number, (shape, given) in enumerate(zip(shapes, taken, strict=True)):
        sizes = parse_shape(shape) or ()
        is_fixed = not given.is_dynamic and all(isinstance(size, int) for size in sizes)
        if is_fixed and sorted(sizes) != sorted(parse_shape(given.shape) or ()):
            return (
                f"input {number} of {method.name} has the shape {given.shape} in the program, "
                f"but {shape} in the graph"
            )
    return None
