"""Check that a model's graphs, program and weights come from the same build."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.link.structure import agreement
from etdb.ingest.records.graph import is_quantized
from etdb.ingest.records.kernels import is_added_by_emitter, kernel_family, op_family
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.values.literals import parse_shape

#: Later passes may rename and reshape what a graph takes, and a user's own stage can be anything.
_EARLY_STAGES = ("aten", "quantized", "edge")


class FileMismatch(NamedTuple):
    artifact_ids: tuple[int, int]
    cause: str


def find_disagreement(
    connection: sa.Connection, model_id: int, methods: Sequence[MethodFacts]
) -> FileMismatch | None:
    return next(_disagreements(connection, model_id, methods), None)


def _disagreements(
    connection: sa.Connection, model_id: int, methods: Sequence[MethodFacts]
) -> Iterator[FileMismatch]:
    program = connection.scalar(
        sa.select(s.program.c.artifact_id).where(s.program.c.model_id == model_id)
    )
    if program is not None:
        yield from _against_program(connection, model_id, methods, program)
        for file in connection.execute(
            sa.select(s.data_file).join(s.artifact).where(s.artifact.c.model_id == model_id)
        ).all():
            if cause := _data_differs(connection, model_id, file.id):
                yield FileMismatch((program, file.artifact_id), cause)
    for method in methods:
        yield from _between_stages(connection, method, program)


def _against_program(
    connection: sa.Connection, model_id: int, methods: Sequence[MethodFacts], program: int
) -> Iterator[FileMismatch]:
    record = connection.scalar(
        sa.select(s.mapped_instruction.c.artifact_id)
        .join(s.method)
        .where(s.method.c.model_id == model_id)
        .limit(1)
    )
    for method in methods if record is not None else ():
        if (cause := _maps_differ(method)) and not _has_own_final_graph(connection, method):
            yield FileMismatch((program, record), cause)
    for method in methods:
        if method.stage and (cause := _inputs_differ(connection, method, method.stage.id)):
            yield FileMismatch((program, method.stage.artifact_id), cause)


def _has_own_final_graph(connection: sa.Connection, method: MethodFacts) -> bool:
    """Return whether a stored final graph matches the program. It overrides an older record."""
    query = (
        sa.select(s.operator.c.op)
        .select_from(s.operator.join(s.stage))
        .join(s.graph, s.graph.c.id == s.operator.c.scope_id)
        .where(s.stage.c.method_id == method.id, s.stage.c.name == "final")
        .where(s.graph.c.kind != "delegate")
    )
    emitted = Counter(map(op_family, connection.scalars(query)))
    called = Counter(
        "executorch_call_delegate" if step.kernel is None else kernel_family(step.kernel)
        for step in method.program or ()
        if step.kind == "delegate" or (step.kernel and not is_added_by_emitter(step.kernel))
    )
    return bool(called) and called <= emitted


def _between_stages(
    connection: sa.Connection, method: MethodFacts, program: int | None
) -> Iterator[FileMismatch]:
    """Check each .pt2 or live graph, which no maps cover, against the program and other stages."""
    stages = connection.execute(
        sa.select(s.stage, s.artifact.c.kind.label("file_kind"))
        .join(s.artifact)
        .where(s.stage.c.method_id == method.id, s.stage.c.name.in_(_EARLY_STAGES))
        .order_by(s.stage.c.name)
    ).all()
    for own in (stage for stage in stages if stage.file_kind in ("pt2", "live")):
        if program is not None and (cause := _inputs_differ(connection, method, own.id)):
            yield FileMismatch((program, own.artifact_id), cause)
        for other in (stage for stage in stages if stage.artifact_id != own.artifact_id):
            if sides := _graphs_differ(connection, own, other):
                where = f"in the {own.name} graph, but {sides[1]} in the {other.name} graph"
                files = (own.artifact_id, other.artifact_id)
                yield FileMismatch(files, f"in {method.name}, {sides[0]} {where}")


def _graphs_differ(connection: sa.Connection, one: Row, other: Row) -> tuple[str, str] | None:
    """Describe each side of a difference between two stages that no export pass could cause."""
    inputs, other_inputs = (_root_values(connection, stage.id, "input") for stage in (one, other))
    if len(inputs) != len(other_inputs):
        return f"the tensor inputs number {len(inputs)}", str(len(other_inputs))
    for number, (a, b) in enumerate(zip(inputs, other_inputs, strict=True)):
        if _sizes_differ(a.shape, b.shape):
            return f"input {number} has the shape {a.shape}", b.shape
    first, second = (
        {row.qualified_name: row for row in _root_values(connection, stage.id, "parameter")}
        for stage in (one, other)
    )
    for name in sorted(first.keys() & second.keys()):
        a, b = first[name], second[name]
        if a.dtype == b.dtype and _element_count(a.shape) != _element_count(b.shape):
            return f"{name} has the shape {a.shape}", b.shape
    if not first or not second or first.keys() & second.keys():
        return None
    # A wrapper renames every parameter, and so can quantization, which also folds them.
    shapes = [sorted(row.shape for row in rows.values()) for rows in (first, second)]
    ops = sa.select(s.operator.c.op).distinct().where(s.operator.c.stage_id.in_([one.id, other.id]))
    if shapes[0] == shapes[1] or is_quantized(connection.scalars(ops).all()):
        return None
    return f"the parameters are {min(first)} and the like", f"others, such as {min(second)},"


def _root_values(connection: sa.Connection, stage_id: int, kind: str) -> Sequence[Row]:
    """Return a stage's tensors of one kind, such as its inputs, in order."""
    value = s.value.c
    return connection.execute(
        sa.select(value.qualified_name, value.dtype, value.shape)
        .join(s.graph, s.graph.c.id == value.scope_id)
        .where(value.stage_id == stage_id, s.graph.c.kind == "root")
        .where(value.kind == kind, value.shape.is_not(None))
        .order_by(value.position)
    ).all()


def _sizes_differ(one: str, other: str) -> bool:
    """Compare two fixed shapes in any order of dimensions, as a pass may move the channels."""
    a, b = parse_shape(one) or (), parse_shape(other) or ()
    return all(isinstance(size, int) for size in (*a, *b)) and sorted(a) != sorted(b)


def _element_count(shape: str) -> int:
    return math.prod(size for size in parse_shape(shape) or () if isinstance(size, int))


def _data_differs(connection: sa.Connection, model_id: int, file_id: int) -> str | None:
    """Return why a .ptd does not belong to the program, or None."""
    query = sa.select(s.named_data).where(s.named_data.c.data_file_id == file_id)
    entries = {row.name: row for row in connection.execute(query)}
    in_model = s.program.c.model_id == model_id
    external = (
        sa.select(s.program_tensor).join(s.program).where(in_model).order_by(s.program_tensor.c.id)
    )
    tensors = connection.execute(external.where(s.program_tensor.c.is_external)).all()
    wanted = [tensor for tensor in tensors if tensor.qualified_name in entries]
    for tensor in wanted:
        entry = entries[tensor.qualified_name]
        if entry.shape is not None and (entry.dtype, entry.shape) != (tensor.dtype, tensor.shape):
            return (
                f"{entry.name} is {tensor.dtype} {tensor.shape} in the program, "
                f"but {entry.dtype} {entry.shape} in the .ptd"
            )
    # A backend keeps the keys that it asks for inside its own blob.
    has_delegate = connection.scalar(sa.select(s.delegate.c.id).join(s.program).where(in_model))
    if entries and not wanted and has_delegate is None:
        return f"the program uses none of the .ptd's entries, such as {min(entries)}"
    return None


def _maps_differ(method: MethodFacts) -> str | None:
    if method.program is None:
        return f"the record's method {method.name} is not in the program" if method.mapped else None
    if not method.mapped and method.stage is None:
        return (
            f"the program's method {method.name} is not in the record" if method.program else None
        )
    steps = {step.position: step for step in method.program if step.kind != "unknown"}
    # For an instruction that etdb cannot read, trust the record.
    unknown = {step.position for step in method.program} - steps.keys()
    steps |= {step.position: step for step in method.mapped if step.position in unknown}
    difference = agreement.against_record(steps, method)
    return difference and f"in {method.name}, {difference.describe('the program', 'the record')}"


def _inputs_differ(connection: sa.Connection, method: MethodFacts, stage_id: int) -> str | None:
    """Return how the program's inputs differ from a graph's. The instructions may not show it."""
    tensor = s.program_tensor.c
    taken = connection.execute(
        sa.select(tensor.dtype, tensor.shape, tensor.is_dynamic)
        .where(tensor.method_id == method.id, tensor.input_position.is_not(None))
        .order_by(tensor.input_position)
    ).all()
    declared = _root_values(connection, stage_id, "input")
    if len(declared) != len(taken):
        return None  # Lowering can turn weights into inputs.
    for number, (value, given) in enumerate(zip(declared, taken, strict=True)):
        # A pass can quantize an input, but none turns one float type into another.
        if value.dtype != given.dtype and "float" in (value.dtype or "") and "float" in given.dtype:
            found, wanted = f"is {given.dtype}", value.dtype
        elif not given.is_dynamic and _sizes_differ(value.shape, given.shape):
            found, wanted = f"has the shape {given.shape}", value.shape
        else:
            continue
        return f"input {number} of {method.name} {found} in the program, but {wanted} in the graph"
    return None
