"""Write the rows of a program (instructions, delegates, tensors, memory plan) and of a .ptd."""

from etdb.ingest.importers.program.byte_ranges import write_data_ranges, write_program_ranges
from etdb.ingest.importers.program.constants import constant_outputs
from etdb.ingest.importers.program.delegates import overused_backends, write_delegate
from etdb.ingest.importers.program.lifetimes import lifetimes, size_of
from etdb.ingest.importers.program.needs import memory_columns, write_needs
from etdb.ingest.records.program import DataFile, Method, Program
from etdb.ingest.rows.methods import Methods
from etdb.ingest.rows.tensors import write_blob, write_tensor
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.literals import shape_text


def write_program(
    writer: Writer, model_id: int, methods: Methods, program: Program, artifact_id: int
) -> None:
    blob_id = write_blob(writer, program.data, in_pieces=True)
    program_id = writer.add(s.program, model_id=model_id, artifact_id=artifact_id, blob_id=blob_id)
    unread = overused_backends(program)
    method_ids = {method.name: methods.id_of(method.name) for method in program.methods}
    for method in program.methods:
        method_id = method_ids[method.name]
        writer.update(s.method, method_id, program_id=program_id)
        # These stood in for the program while only a record was known.
        for table in (s.instruction, s.delegate):
            writer.delete(table, table.c.method_id == method_id)
        owners = {"program_id": program_id, "method_id": method_id}
        tensor_ids = _write_tensors(writer, owners, method)
        _write_instructions(writer, owners, method, tensor_ids, unread)
        _write_signature(writer, owners, method)
        _write_plan(writer, owners, method, tensor_ids)
    write_needs(writer, program_id, program, method_ids)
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
            is_read = called.backend not in unread
            delegate_id = write_delegate(writer, owners, calls, called, is_read)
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
        for number, index in enumerate((*step.reads, *step.writes)):
            writer.add_keyed(
                s.instruction_tensor,
                instruction_id=instruction_id,
                position=number,
                program_tensor_id=tensor_ids[index],
                is_written=number >= len(step.reads),
            )


def _write_signature(writer: Writer, owners: dict[str, int], method: Method) -> None:
    literals = constant_outputs(method)
    for kind, indices in (("input", method.inputs), ("output", method.outputs)):
        for position, index in enumerate(indices):
            tensor = method.tensors.get(index)
            writer.add(
                s.signature,
                **owners,
                kind=kind,
                position=position,
                dtype=tensor.dtype if tensor else method.scalar_types.get(index, "unknown"),
                shape=shape_text(tensor.shape) if tensor else None,
                is_dynamic=bool(tensor and tensor.is_dynamic),
                literal=literals.get(position),
                **memory_columns(method, index, kind),
            )


def _write_plan(
    writer: Writer, owners: dict[str, int], method: Method, tensor_ids: dict[int, int]
) -> None:
    arena_ids: dict[int | None, int] = {
        number: writer.add(s.arena, **owners, position=number, size_bytes=size)
        for number, size in enumerate(method.arena_sizes)
        if number or size  # Arena 0 is reserved, and empty.
    }
    for index, lifetime in lifetimes(method).items():
        tensor = method.tensors[index]
        if tensor.arena in arena_ids:
            writer.add_keyed(
                s.planned_tensor,
                arena_id=arena_ids[tensor.arena],
                program_tensor_id=tensor_ids[index],
                kind=lifetime.kind,
                offset_bytes=tensor.arena_offset,
                size_bytes=size_of(tensor),
                first_instruction=lifetime.first,
                last_instruction=lifetime.last,
            )


def write_data_file(writer: Writer, file: DataFile, artifact_id: int) -> None:
    blob_id = write_blob(writer, file.data, in_pieces=True)
    file_id = writer.add(s.data_file, artifact_id=artifact_id, blob_id=blob_id)
    write_data_ranges(writer, file_id, file)
    for entry in file.entries:
        tensor = entry.tensor
        writer.add(
            s.named_data,
            data_file_id=file_id,
            name=entry.name,
            offset_bytes=entry.span.offset - file.data.offset,
            size_bytes=entry.span.size,
            dtype=tensor.dtype if tensor else None,
            shape=shape_text(tensor.shape) if tensor else None,
        )
        if tensor:
            write_tensor(writer, tensor, artifact_id=artifact_id, name=entry.name, kind="weight")
