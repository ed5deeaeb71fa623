"""The RAM of the runtime itself: arenas, what it loads from the files, and its tables."""

from collections.abc import Iterator, Sequence

from etdb.ingest.link.derived.ram.parts import RamPartRow, StoredProgram, own_part, tensor_bytes
from etdb.store import ram
from etdb.store.rows import Row
from etdb.text.numbers import counted

#: From the runtime's structures on a 64-bit processor: an EValue; a TensorImpl with four strides;
#: an instruction's function and list of arguments; and a pointer to an argument.
_VALUE_BYTES, _TENSOR_BYTES, _CALL_BYTES, _POINTER_BYTES = 16, 80, 24, 8

_ARENAS = "SELECT method_id, size_bytes, is_shared FROM arena WHERE program_id = :id {}"
_RANGES = """
SELECT kind, offset_bytes, size_bytes FROM byte_range
WHERE program_id = :id AND kind IN ('header', 'tables', 'constants', 'named data', 'delegate')
"""
_EXTERNAL = """
SELECT DISTINCT method_id, qualified_name, dtype, shape FROM program_tensor
WHERE program_id = :id AND is_external {}
    AND NOT EXISTS (SELECT 1 FROM planned_tensor WHERE program_tensor_id = program_tensor.id)
"""
_COUNTS = """
SELECT count(*) AS tensors, max(position) + 1 AS all_values FROM program_tensor
WHERE program_id = :id {} GROUP BY method_id
"""
_UNPLANNED = """
SELECT input_position, output_position, dtype, shape FROM program_tensor AS t
WHERE program_id = :id {} AND NOT is_external
    AND (input_position IS NOT NULL OR output_position IS NOT NULL OR qualified_name IS NOT NULL)
    AND NOT EXISTS (SELECT 1 FROM planned_tensor WHERE program_tensor_id = t.id)
    AND NOT EXISTS (SELECT 1 FROM byte_use WHERE program_tensor_id = t.id)
    AND (input_position IS NOT NULL OR NOT EXISTS (
        SELECT 1 FROM instruction_tensor JOIN instruction ON instruction.id = instruction_id
        WHERE program_tensor_id = t.id AND is_written
            AND (instruction.kind = 'move' OR kernel LIKE 'executorch_prim::et_view%')
    ))
"""


def loaded_parts(program: StoredProgram, is_in_flash: bool) -> Iterator[RamPartRow]:
    """Yield what is in RAM from the load on."""
    yield _arenas(program.rows(_ARENAS, "arena"))
    ranges = program.rows(_RANGES)
    # The flatbuffer is loaded whole, with any constants and blobs that are inside it.
    tables = max((r.offset_bytes + r.size_bytes for r in ranges if r.kind == "tables"), default=0)
    after = [r for r in ranges if r.offset_bytes >= tables]
    if is_in_flash:
        size = tables + sum(r.size_bytes for r in after)
        reason = f"on a microcontroller the program's {size:,} bytes are assumed to stay in flash"
        yield own_part(ram.WEIGHTS, 0, ram.ESTIMATED, reason)
    else:
        constants = sum(r.size_bytes for r in after if r.kind == "constants")
        yield from _weights(constants, program.rows(_EXTERNAL, "program_tensor"))
        reason = "the .pte's instructions and values, and any data that is stored among them"
        yield own_part("program", tables, ram.STATED, reason)
    yield _tables(program)


def _arenas(arenas: Sequence[Row]) -> RamPartRow:
    shared = max((arena.size_bytes for arena in arenas if arena.is_shared), default=0)
    size = shared + sum(arena.size_bytes for arena in arenas if not arena.is_shared)
    methods = len({arena.method_id for arena in arenas})
    reason = "the memory plan" + f" of {methods} methods, each with its own" * (methods > 1)
    reason += ", and their shared state once" * bool(shared and methods > 1)
    return own_part(ram.ARENAS, size, ram.STATED, reason)


def _weights(constants: int, external: Sequence[Row]) -> Iterator[RamPartRow]:
    """Yield the weights of kernels. Every method loads its own copy of those in a .ptd."""
    if constants:
        reason = "those that kernels read, assumed to be read into RAM and not mapped or in flash"
        yield own_part(ram.WEIGHTS, constants, ram.STATED, reason)
    reason = "those that kernels read from a .ptd, assumed to be read into RAM by each method"
    yield from _sized("external weights", external, reason)


def _tables(program: StoredProgram) -> RamPartRow:
    counts = program.rows(_COUNTS, "program_tensor")
    values, tensors = sum(row.all_values for row in counts), sum(row.tensors for row in counts)
    calls = len(program.calls)
    # About every value is an argument once, and every tensor twice more: as a result and an input.
    size = _VALUE_BYTES * values + _TENSOR_BYTES * tensors + _CALL_BYTES * calls
    size += _POINTER_BYTES * (values + 2 * tensors)
    reason = f"for {counted(values, 'value')} and {counted(calls, 'instruction')}"
    return own_part("runtime's tables", size, ram.ESTIMATED, reason)


def caller_parts(program: StoredProgram) -> Iterator[RamPartRow]:
    """Yield the tensors that the plan leaves to the application."""
    tensors = program.rows(_UNPLANNED, "t")
    inputs = [t for t in tensors if t.input_position is not None]
    others = [t for t in tensors if t.input_position is None]
    outputs = [t for t in others if t.output_position is not None]
    buffers = [t for t in others if t.output_position is None]
    for kind, own in (("inputs", inputs), ("outputs", outputs), ("buffers", buffers)):
        reason = f"{counted(len(own), 'tensor')} that the application provides"
        yield from _sized(f"unplanned {kind}", own, reason)


def _sized(kind: str, tensors: Sequence[Row], reason: str) -> Iterator[RamPartRow]:
    sizes = list(map(tensor_bytes, tensors))
    if None in sizes:
        yield own_part(kind, None, ram.UNKNOWN, "one is of a type that etdb does not know")
    elif size := sum(filter(None, sizes)):
        yield own_part(kind, size, ram.STATED, reason)
