"""The child process of `etdb run`: run a job's program, and write the results to its folder.

    python -m etdb.runner.child TIMEOUT FOLDER

It is a separate process because the runtime aborts on some inputs.
"""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import torch

from etdb.runner import job
from etdb.runner.extension import import_runtime
from etdb.runner.llm.feed import TokenFeed
from etdb.runner.resident import CannotMeasure, PeakMeter, read_mapped_files

Execute = Callable[[Sequence[Any]], Sequence[Any]]
Calls = Iterator[tuple[int, Sequence[Any]]]  # The case and the results of each.
Write = Callable[[Any], Any]  # Saves a value, and returns what stands for it in the result.

_GRACE_SECONDS = 10
_CASES_WITH_LOGITS = 8  # An LLM returns up to a megabyte for each token.


class CannotRun(Exception):
    """The program cannot run here, for a reason that the user can act on."""


def main(folder: Path, measures_peak: bool = False) -> None:
    """Run the job. Measuring the peak RAM changes the process, so it must be the last work."""
    spec = json.loads((folder / job.SPEC).read_text(encoding="utf-8"))
    feed = spec["feed"] = spec["feed"] and TokenFeed(**spec["feed"])
    result: dict[str, Any]
    try:
        with (folder / job.TENSORS).open("wb") as tensors:
            run = _on_tosa if spec["tosa"] else _on_runtime
            result = run(folder, spec, partial(_write, tensors))
        packages = ["executorch", "torch", *["tosa-tools"] * spec["tosa"]]
        result["versions"] = {package: version(package) for package in packages}
        result |= {"tokens": feed.tokens, "nan_case": feed.nan_case} if feed else {}
    except CannotRun as error:
        result = {"error": str(error)}
    (folder / job.RESULT).write_text(json.dumps(result), encoding="utf-8")
    if measures_peak and not spec["tosa"] and "error" not in result:
        try:
            peak: dict[str, Any] = {"bytes": _peak_bytes(folder, spec)}
        except (CannotMeasure, RuntimeError) as error:
            peak = {"error": str(error)}
        (folder / job.PEAK).write_text(json.dumps(peak), encoding="utf-8")


def _on_runtime(folder: Path, spec: dict[str, Any], write: Write) -> dict[str, Any]:
    runtime = import_runtime(spec["backends"], spec["kernels"])
    _require("backend", spec["backends"], runtime._get_registered_backend_names())
    _require("kernel", spec["kernels"], runtime._get_operator_names())
    options = _load_options(folder, runtime)
    try:
        program = runtime._load_program(
            str(folder / job.PROGRAM),
            enable_etdump=True,
            debug_buffer_size=spec["debug_bytes"],
            **options,
        )
    except TypeError as error:
        raise CannotRun(job.NO_TRACER) from error
    except RuntimeError as error:
        raise CannotRun(f"the runtime refuses it; another release may not ({error})") from error
    outputs = _outputs(spec, _execute(folder, spec, program.load_method), write)
    program.write_etdump_result_to_file(str(folder / job.DUMP), str(folder / job.BUFFER))
    load = partial(runtime._load_program_from_buffer, **options)
    logged = list(_copied_values(folder, spec, load, write)) if spec["copies"] else []
    return {"outputs": outputs, "logged": logged}


def _load_options(folder: Path, runtime: ModuleType) -> dict[str, Any]:
    files = sorted(folder.glob(job.DATA_PARTS))
    if len(files) > 1:
        from etdb.runner.data_files import join_data_files

        if not (folder / job.DATA).exists():
            join_data_files(files, folder / job.DATA)
        files = [folder / job.DATA]
    options = {"program_verification": runtime.Verification.InternalConsistency}
    return options | ({"data_path": str(files[0])} if files else {})


def _copied_values(
    folder: Path, spec: dict[str, Any], load: Callable[[bytes], Any], write: Write
) -> Iterator[list[Any]]:
    """Make the calls again, and yield each intermediate value with its call and its place."""
    from etdb.runner.copies import CopyingProgram

    copying = CopyingProgram((folder / job.PROGRAM).read_bytes())
    program = load(copying.program)
    calls = _execute(folder, spec, program.load_method)
    for call, (index, results) in enumerate(calls):
        for *place, value in copying.logged(spec["cases"][index]["method"], results):
            yield [call, *place, write(value)]


def _peak_bytes(folder: Path, spec: dict[str, Any]) -> int:
    """Load the program again, with no tracer, and measure one call of each method.

    The profiled calls came first, so the libraries' code and the threads are resident already.
    """
    runtime = import_runtime(spec["backends"], spec["kernels"])
    options = _load_options(folder, runtime)
    inputs = {spec["cases"][i]["method"]: _inputs(folder, spec, i) for i in spec["measured"]}
    meter = PeakMeter()
    program = runtime._load_program(str(folder / job.PROGRAM), **options)
    read_mapped_files(folder)
    methods = {name: program.load_method(name) for name in inputs}
    read_mapped_files(folder)
    unplanned_bytes = 0  # The runtime reads such inputs in place, and copies the others.
    for name, method in methods.items():
        method.set_inputs(inputs[name])
        method.execute()
        unplanned_bytes += sum(
            value.nbytes
            for position, value in enumerate(inputs[name])
            if isinstance(value, torch.Tensor)
            and not method.method_meta().input_tensor_meta(position).is_memory_planned()
        )
    return meter.rise() + unplanned_bytes


def _on_tosa(folder: Path, spec: dict[str, Any], write: Write) -> dict[str, Any]:
    from etdb.runner.tosa_interpreter import interpreter

    import_runtime(spec["backends"], spec["kernels"])  # Its libraries add operators to torch too.
    _require("backend", spec["backends"], [job.TOSA])
    program = (folder / job.PROGRAM).read_bytes()
    calls = _execute(folder, spec, lambda name: interpreter(program, name))
    return {"outputs": _outputs(spec, calls, write), "logged": []}


def _require(what: str, needed: Sequence[str], present: Sequence[str]) -> None:
    if missing := sorted(set(needed) - set(present)):
        raise CannotRun(
            f"it needs the {what} {', '.join(missing)}, which the installed runtime lacks. "
            "Run it on its device, and load the dump"
        )


def _execute(folder: Path, spec: dict[str, Any], load: Callable[[str], Execute]) -> Calls:
    """Make the job's calls, one at a time."""
    methods: dict[str, Execute] = {}
    feed: TokenFeed | None = spec["feed"]
    for index in spec["calls"]:
        case = spec["cases"][index]
        name = case["method"]
        try:
            if name not in methods:
                methods[name] = load(name)
            results = methods[name](_inputs(folder, spec, index))
        except (RuntimeError, NotImplementedError) as error:
            cause = str(error).strip().partition("\n")[0]
            where = f"case {case['position']} of {name}"
            if feed:
                where += f", with {feed.context_needed(index):,} tokens in its context"
                cause += "" if feed.context_length else ". Its context may be too short for that"
            raise CannotRun(f"the runtime failed on {where}: {cause}") from error
        if feed:
            feed.observe(index, results[0])
        yield index, results


def _outputs(spec: dict[str, Any], calls: Calls, write: Write) -> list[list[Any]]:
    """Return the outputs of each case's first call. An LLM's later cases have None for each."""
    outputs: dict[int, list[Any]] = {}
    for index, results in calls:
        if index not in outputs:
            is_kept = not spec["feed"] or index < _CASES_WITH_LOGITS
            outputs[index] = [write(value) if is_kept else None for value in results]
    return [outputs[index] for index in sorted(outputs)]


def _inputs(folder: Path, spec: dict[str, Any], case: int) -> list[Any]:
    inputs = [_read(folder, value) for value in spec["cases"][case]["inputs"]]
    if spec["feed"]:
        spec["feed"].fill(case, inputs[0])
    return inputs


def _read(folder: Path, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    tensor = torch.empty(value["shape"], dtype=getattr(torch, value["dtype"]))
    if data := bytearray((folder / value["file"]).read_bytes()):
        tensor = torch.frombuffer(data, dtype=tensor.dtype).reshape(value["shape"])
    # The runtime takes a tensor only in the memory layout that it was exported with.
    dims = value["dim_order"] or list(range(tensor.dim()))
    return tensor.permute(dims).contiguous().permute([dims.index(d) for d in range(len(dims))])


def _write(file: BinaryIO, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, bool | int | float | str) else None
    flat = value.detach().contiguous().as_strided([value.numel()], [1])
    offset = file.tell()
    size = file.write(flat.view(torch.uint8).numpy().data if flat.numel() else b"")
    dtype = str(value.dtype).removeprefix("torch.")
    return {"offset": offset, "size": size, "dtype": dtype, "shape": list(value.shape)}


def _end_after(seconds: float) -> None:
    """Have the system end this process, in case the parent is killed and cannot time it out."""
    if hasattr(signal, "alarm"):
        signal.alarm(int(min(seconds + _GRACE_SECONDS, 2**31 - 1)))


if __name__ == "__main__":
    _end_after(float(sys.argv[1]))
    main(Path(sys.argv[2]).resolve(), measures_peak=True)
    sys.stderr.flush()
    os._exit(0)  # Tearing torch down takes a fifth as long as importing it.
