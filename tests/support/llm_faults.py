"""Faults planted in real LLM programs, and recordings of chosen calls, cached on disk."""

import tempfile
from pathlib import Path

from tests.support.cache import on_disk
from tests.support.llm import VARIANTS, _run_exporter, in_child


@on_disk
def planted(program, fault, *arguments):
    """The program after `fault(plan, *arguments)` has changed its `forward` in place."""
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    file = deserialize_pte_binary(program)
    fault(next(p for p in file.program.execution_plan if p.name == "forward"), *arguments)
    return bytes(serialize_pte_binary(file, extract_delegate_segments=True))


def clear_causal_flag(plan, layer):
    _calls(plan, "sdpa")[layer].args[6] = _constant(plan, "Bool", False)


def write_at_position_zero(plan, index):
    """One cache update ignores the position, which is right only for a prefill."""
    _calls(plan, "update_cache")[index].args[2] = _constant(plan, "Int", 0)


def overlap_caches(plan):
    """Plan the last layer's keys where the first layer's are, which spoils the next call."""
    first, *_, last = (plan.values[call.args[1]].val for call in _calls(plan, "sdpa"))
    last.allocation_info = first.allocation_info


def write_back_nothing(plan, index):
    """One write-back copies the buffer onto itself, so the cache stays stale."""
    arguments = _calls(plan, "copy_")[index].args
    arguments[1] = arguments[0]


def drop_last_write_back(plan):
    last = _calls(plan, "copy_")[-1]
    assert plan.chains[0].instructions.pop().instr_args is last


def _calls(plan, ending):
    calls = (instruction.instr_args for instruction in plan.chains[0].instructions)
    kernels = (call for call in calls if hasattr(call, "op_index"))
    return [call for call in kernels if plan.operators[call.op_index].name.endswith(ending)]


def _constant(plan, kind, value):
    from executorch.exir import schema

    plan.values.append(schema.EValue(getattr(schema, kind)(value)))
    return len(plan.values) - 1


@on_disk
def from_block(dump, first):
    """The dump without its earlier blocks, as if it had been restarted."""
    return _with_blocks(dump, lambda blocks: blocks[first:])


@on_disk
def without_values(dump, block):
    """The dump with only the times of one block, as if logging had been off for it."""

    def change(blocks):
        blocks[block].events = [each for each in blocks[block].events if not each.debug_event]
        return blocks

    return _with_blocks(dump, change)


def _with_blocks(dump, change):
    from executorch.devtools.etdump import serialize

    parsed = serialize.deserialize_from_etdump_flatcc(dump)
    parsed.run_data = change(parsed.run_data)
    return serialize.serialize_to_etdump_flatcc(parsed)


@on_disk
def record_calls(program, calls):
    """Make calls, each (method, inputs as lists), and return the dump and its debug buffer."""
    return in_child(_record_calls, program, calls)


def _record_calls(program, calls):
    import torch
    from executorch.runtime import Runtime

    loaded = Runtime.get().load_program(program, enable_etdump=True, debug_buffer_size=1 << 23)
    methods = {name: loaded.load_method(name) for name in dict(calls)}
    for name, inputs in calls:
        methods[name].execute(list(map(torch.tensor, inputs)))
    with tempfile.TemporaryDirectory() as folder:
        dump, buffer = Path(folder, "run.etdp"), Path(folder, "debug.bin")
        loaded.write_etdump_result_to_file(str(dump), str(buffer))
        used = len(buffer.read_bytes().rstrip(b"\0"))
        return dump.read_bytes(), buffer.read_bytes()[: used + (1 << 16)]


@on_disk
def ring_cache():
    """The record and program of a Llama whose first layer keeps a sliding window in a ring."""
    flags = [*VARIANTS["custom_attention"], "--local_global_attention", "[16, 0]"]
    return in_child(_run_exporter, flags, 0)
