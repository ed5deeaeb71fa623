"""The child process of `etdb run`: run a job's program, and write the results to its folder.

It is a separate process because the runtime aborts on some inputs.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from etdb.errors import is_out_of_memory
from etdb.runner import job
from etdb.runner.child.calls import Caller, Write, write_value
from etdb.runner.child.crash import dump_at_crash
from etdb.runner.child.peak_ram import CannotMeasure, peak_bytes
from etdb.runner.child.runtime import CannotRun, HostRuntime, cpu_name


def main(folder: Path, measures_peak: bool = False) -> None:
    """Run the job. Measuring the peak RAM changes how the process allocates, for good."""
    spec = msgspec.convert(
        json.loads((folder / job.SPEC).read_bytes()), job.Job
    )  # It may hold NaN.
    runtime, caller = HostRuntime(folder, spec), Caller(folder, spec)
    result: dict[str, Any]
    try:
        with (folder / job.TENSORS).open("wb") as tensors:
            run = _on_tosa if spec.is_tosa else _on_runtime
            result = run(runtime, caller, partial(write_value, tensors))
    except CannotRun as error:
        result = {"error": str(error)}
    except (RuntimeError, MemoryError) as error:
        result = {"exception": str(error).strip() or type(error).__name__}
        result |= {"is_out_of_memory": is_out_of_memory(error), "lacks": runtime.lacks()}
    else:
        if feed := caller.feed:
            result |= {"tokens": feed.tokens, "nan_case": feed.nan_case}
    _write_json(folder / job.RESULT, result)
    if measures_peak and "outputs" in result and not spec.is_tosa:
        try:
            _write_json(folder / job.PEAK, {"bytes": peak_bytes(runtime, caller)})
        except (CannotMeasure, RuntimeError, MemoryError) as error:
            _write_json(folder / job.PEAK, {"error": str(error)})


def _on_runtime(runtime: HostRuntime, caller: Caller, write: Write) -> dict[str, Any]:
    folder, spec = caller.folder, caller.spec
    conditions = {"threads": str(runtime.size_thread_pool()), "cpu": cpu_name()}
    _write_json(folder / job.CONDITIONS, conditions)
    runtime.join_data()
    with caller.recording_steps():
        program = runtime.load_traced(spec.debug_bytes)
        save_dump = partial(
            program.write_etdump_result_to_file, str(folder / job.DUMP), str(folder / job.BUFFER)
        )
        if spec.dumps_at_crash:
            dump_at_crash(save_dump)
        outputs = caller.outputs(program.load_method, write)
    save_dump()
    logged = list(_copied_values(runtime, caller, write)) if spec.copies else []
    return {"outputs": outputs, "logged": logged}


def _copied_values(runtime: HostRuntime, caller: Caller, write: Write) -> Iterator[list[Any]]:
    """Make the calls again, and yield each intermediate value with its call and its place."""
    from etdb.runner.child.copies import CopyingProgram

    copying = CopyingProgram((caller.folder / job.PROGRAM).read_bytes())
    program = runtime.load_from(copying.program)
    for call, (index, results) in enumerate(caller.execute(program.load_method)):
        for *place, value in copying.logged(caller.spec.cases[index].method, results):
            yield [call, *place, write(value)]


def _on_tosa(runtime: HostRuntime, caller: Caller, write: Write) -> dict[str, Any]:
    """Run the program on an interpreter, whose failures say nothing about it on a device."""
    from etdb.runner.child.tosa_interpreter import interpreter

    if others := [backend for backend in caller.spec.backends if backend != job.TOSA]:
        raise CannotRun(f"the backend {', '.join(others)} cannot run beside TOSA delegates")
    program = (caller.folder / job.PROGRAM).read_bytes()
    try:
        return {"outputs": caller.outputs(partial(interpreter, program), write), "logged": []}
    except RuntimeError as error:
        raise CannotRun(str(error).strip().partition("\n")[0]) from error


def _write_json(file: Path, content: dict[str, Any]) -> None:
    """Write a file so that it is whole or missing, if this process is killed."""
    unfinished = file.with_suffix(".part")
    unfinished.write_text(json.dumps(content), encoding="utf-8")
    unfinished.replace(file)
