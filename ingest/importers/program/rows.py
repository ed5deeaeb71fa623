"""Rows for a program: its instructions, delegates and tensors."""

from __future__ import annotations

from etdb.ingest.importers.program.byte_ranges import write_program_ranges
from etdb.ingest.importers.program.delegates import overused_backends, write_delegate
from etdb.ingest.importers.program.memory_plans import write_plan, write_signature
from etdb.ingest.records.program import Method, Program
from etdb.ingest.rows.methods import Methods
from etdb.ingest.rows.tensors import write_blob
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.literals import shape_text


def write_program(
    writer: Writer, model_id: int, methods: Methods, program: Program, artifact_id: int
) -> None:
    blob_id = write_blob(writer, program.data, in_pieces=True)
    program_id = writer.add(s.program, model_id=model_id, artifact_id=artifact_id, blob_id=blob_id)
    unread = overused_backends(program)
    for method in program.methods:
        method_id = methods.id_of(method.name)
        writer.update(s.method, method_id, program_id=program_id)
        # These stood in for the program while only a record was known.
        for table in (s.instruction, s.delegate):
            writer.delete(table, table.c.method_id == method_id)
        owners = {"program_id": program_id, "method_id": method_id}
        tensor_ids = _write_tensors(writer, owners, method)
        _write_instructions(writer, owners, method, tensor_ids, unread)
        write_signature(writer, owners, method)
        write_plan(writer, owners, method, tensor_ids)
    write_program_ranges(writer, program_id, program, unread)


def _write_tensors(writer: Writer, owners: dict[str, int], method: Method) -> dict[int, int]:
    inputs = {index: position for position, index in enumerate(method.inputs)}
    outputs = {index: position for position, index in enumerate(method.outputs)}
    return {
        index: writer.add(
            s.program_tensor,
            **owners,
            position=index,
            dtype=tensor.dtype,
            shape=shape_text(tensor.shape),
            is_dynamic=tensor.is_dynamic,
            qualified_name=tensor.qualified_name,
            is_external=tensor.is_external,
            input_position=inputs.get(index),
            output_position=outputs.get(index),
        )
        for index, tensor in method.tensors.items()
    }


def _write_instructions(
    writer: Writer,
    owners: dict[str, int],
    method: Method,
    tensor_ids: dict[int, int],
    unread: set[str],
) -> None:
    calls = 0
    for position, step in enumerate(method.instructions):
        delegate_id = None
        if step.delegate is not None:
            # A row for each call: the file keeps one entry for partitions that compile alike.
            called = method.delegates[step.delegate]
            delegate_id = write_delegate(
                writer, owners, calls, called, called.backend not in unread
            )
            calls += 1
        instruction_id = writer.add(
            s.instruction,
            **owners,
            position=position,
            kind=step.kind,
            kernel=step.kernel,
            delegate_id=delegate_id,
            jump_target=step.jump_target,
        )
        for place, index in enumerate((*step.reads, *step.writes)):
            writer.add_keyed(
                s.instruction_tensor,
                instruction_id=instruction_id,
                position=place,
                program_tensor_id=tensor_ids[index],
                is_written=place >= len(step.reads),
            )
