"""Add up the RAM that a program needs at its peak, part by part, for the view `memory_part`.

All its methods are taken to be loaded first, and then called one at a time. If it has several that
do work, each is also added up alone.
"""

import sqlalchemy as sa

from etdb.ingest.backends import backend_named
from etdb.ingest.link.derived.ram.delegates import delegate_parts, loading_peak, read_uses
from etdb.ingest.link.derived.ram.kernels import temporary_parts
from etdb.ingest.link.derived.ram.parts import RamPartRow, StoredProgram
from etdb.ingest.link.derived.ram.runtime import caller_parts, loaded_parts
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.operator_kinds import kernel_library


def derive_ram(writer: Writer, model_id: int) -> None:
    query = sa.text("SELECT id FROM program WHERE model_id = :id")
    program_id = writer.connection.scalar(query, {"id": model_id})
    if program_id is None:
        return
    writer.connection.execute(
        sa.text("DELETE FROM ram_part WHERE program_id = :id"), {"id": program_id}
    )
    whole = StoredProgram(writer.connection, program_id, None)
    working = list(dict.fromkeys(call.method_id for call in whole.calls))
    is_in_flash = bool(kernel_library(call.kernel for call in whole.calls)) or any(
        backend_named(name).runs_from_flash for name in {call.backend for call in whole.calls}
    )
    alone = [StoredProgram(writer.connection, program_id, id_) for id_ in working]
    for program in [whole, *alone] if len(alone) > 1 else [whole]:
        for part in map(RamPartRow.checked, _parts(program, is_in_flash)):
            writer.add(
                s.ram_part, program_id=program_id, method_id=program.method_id, **part._asdict()
            )


def _parts(program: StoredProgram, is_in_flash: bool) -> list[RamPartRow]:
    uses = read_uses(program)
    callers, temporary = list(caller_parts(program)), list(temporary_parts(program))
    delegates = list(delegate_parts(uses))
    running = sum(part.size_bytes or 0 for part in (*callers, *temporary, *delegates))
    loading = () if is_in_flash else loading_peak(uses, running)
    return [*loaded_parts(program, is_in_flash), *callers, *temporary, *delegates, *loading]
