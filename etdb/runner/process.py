"""Run a program in a child process, and read what it returned or how it failed."""

import json
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from etdb.errors import RunError
from etdb.extras import missing
from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.records.dump import Logged
from etdb.ingest.records.program import Method
from etdb.runner import job
from etdb.runner.cases import Case
from etdb.runner.failure import RunFailed, instruction_after, last_line, signal_name
from etdb.runner.files import read_result
from etdb.runner.intermediates import plan_logging
from etdb.runner.peak import Peak, largest_cases
from etdb.text.arguments import option
from etdb.values.dtypes import Scalar
from etdb.values.failures import FailureKind

_LOOP_GROWTH, _MAX_DEBUG_BYTES = 8, 8 << 30
_SPARE_SECONDS = 10  # For repeating a job that crashed, beyond twice the time that it took.


@dataclass
class ChildResult:
    outputs: list[list[Tensor | Scalar | None]]  # For each case.
    dump: Span  # Empty if it did not run on the runtime.
    buffer: Span
    logged: list[Logged]  # By call, the intermediate values that the dump could not hold.
    tokens: Sequence[int]  # An LLM's prompt, and then the token that each later call chose.
    nan_case: int | None  # The first case in which an LLM's logits held a NaN.
    peak: Peak


class _BufferFull(RunError):
    """The debug buffer was too small."""


class _Exit(NamedTuple):
    """How the child process ended."""

    status: int | None  # None if it ran out of time; minus the signal's number if one ended it.
    words: str
    stderr: str
    seconds: float
    step: job.JobStep | None  # Set if it ended while the runtime had the user's program.

    @property
    def signal(self) -> str | None:
        return signal_name(self.status or 0)


def host_tags(methods: dict[str, Method]) -> dict[str, str]:
    """Return the tags that say where these methods run. Raise if a package for that is missing."""
    is_tosa = job.TOSA in _backends(methods)
    if is_tosa and find_spec("tosa_reference_model") is None:
        raise missing("tosa_reference_model", "tosa")
    packages = ["executorch", "torch", *["tosa-tools"] * is_tosa]
    host = {"device": "host", "host": platform.node(), "machine": platform.machine()}
    return host | {package: version(package) for package in packages}


def condition_tags(folder: Path) -> dict[str, str]:
    """Return the threads and the CPU that the child used, or nothing if the runtime did not run."""
    tags: dict[str, str] = json.loads(read_result(folder / job.CONDITIONS).read() or "{}")
    return tags


def _backends(methods: dict[str, Method]) -> list[str]:
    return sorted({each.backend for method in methods.values() for each in method.delegates})


def execute(
    folder: Path,
    methods: dict[str, Method],
    cases: Sequence[Case],
    calls: Sequence[int],
    intermediates: bool,
    timeout: float,
    feed: dict[str, Any] | None,
    threads: int | None,
) -> ChildResult:
    """Run the program in `folder`. `calls` are indices into `cases`.

    For an LLM, `feed` has the arguments of the `TokenFeed` that sets each call's token ids.

    Raises:
        RunFailed: If the runtime failed while it loaded or ran the program.
        RunError: If the job failed before that, or in etdb's own part of it.
    """
    kernels = {step.kernel for method in methods.values() for step in method.instructions}
    spec = job.Job(
        _backends(methods),
        sorted(kernel for kernel in kernels if kernel),
        [_write_case(folder, i, case, methods[case.method]) for i, case in enumerate(cases)],
        list(calls),
        largest_cases(cases),
        feed,
        threads=threads,
    )
    if intermediates:
        plan_logging(spec, methods, cases)
    while True:
        try:
            return _read_job(folder, spec, _run_child(folder, spec, timeout))
        except _BufferFull:
            # A program does not say how often its loops run, or how its shapes grow.
            spec.debug_bytes *= _LOOP_GROWTH
            if not 0 < spec.debug_bytes <= _MAX_DEBUG_BYTES:
                raise


def _write_case(folder: Path, index: int, case: Case, method: Method) -> job.JobCase:
    inputs: list[Any] = []
    for position, (value, value_index) in enumerate(zip(case.inputs, method.inputs, strict=True)):
        if isinstance(value, Tensor):
            file = folder / f"input-{index}-{position}"
            file.write_bytes(value.data.read())
            layout = {"shape": value.shape, "dim_order": method.tensors[value_index].dim_order}
            inputs.append({"file": file.name, "dtype": value.dtype, **layout})
        else:
            inputs.append(value)
    return job.JobCase(case.method, inputs)


def _run_child(folder: Path, spec: job.Job, timeout: float) -> _Exit:
    (folder / job.SPEC).write_text(json.dumps(msgspec.to_builtins(spec)), encoding="utf-8")
    (folder / job.STEPS).unlink(missing_ok=True)
    command = [sys.executable, "-m", "etdb.runner.child", str(timeout), str(folder)]
    start = time.monotonic()
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, cwd=folder
        )
        status, words, stderr = done.returncode, _describe_exit(done.returncode), done.stderr
    except subprocess.TimeoutExpired as expired:
        status, words = None, f"it did not finish within {timeout:g} s"
        stderr = expired.stderr or b""
    seconds = time.monotonic() - start
    return _Exit(status, words, stderr.decode("utf-8", "replace"), seconds, _last_step(folder))


def _last_step(folder: Path) -> job.JobStep | None:
    steps = read_result(folder / job.STEPS).read().splitlines()
    return msgspec.json.decode(steps[-1], type=job.JobStep) if steps else None


def _read_job(folder: Path, spec: job.Job, ended: _Exit) -> ChildResult:
    if not (folder / job.RESULT).exists():
        raise _early_end(folder, spec, ended)
    result = json.loads((folder / job.RESULT).read_text(encoding="utf-8"))
    if "error" in result:
        raise RunError(result["error"])
    if "exception" in result:
        if ended.step is None:
            raise RunError(f"its values could not be read or logged: {result['exception']}")
        kind, ending = FailureKind.ERROR, result["exception"]
        if result["is_out_of_memory"]:
            kind, ending = FailureKind.OUT_OF_MEMORY, f"the runtime ran out of memory ({ending})"
        raise RunFailed(kind, ending, ended.stderr, ended.step, lacks=result["lacks"])
    dump, buffer, tensors = (read_result(folder / f) for f in (job.DUMP, job.BUFFER, job.TENSORS))
    if not dump.size and not spec.is_tosa:
        raise RunError(job.NO_TRACER)
    outputs = [[_read_value(tensors, value) for value in values] for values in result["outputs"]]
    logged = [
        Logged(call, instruction, pass_number, position, None, value)
        for call, instruction, pass_number, position, saved in result["logged"]
        if (value := _read_value(tensors, saved)) is not None
    ]
    tokens, nan_case = result.get("tokens", []), result.get("nan_case")
    peak = _read_peak(folder, spec, ended)
    return ChildResult(outputs, dump, buffer, logged, tokens, nan_case, peak)


def _early_end(folder: Path, spec: job.Job, ended: _Exit) -> Exception:
    """Return the error for a child that wrote no result."""
    if "Ran out of space to store" in ended.stderr:
        return _BufferFull(f"{ended.words}{last_line(ended.stderr)}")
    if ended.step is None or ended.status == 1:  # Python exits so at an error of etdb's own.
        advice = f"; {option('timeout')} allows more"
        return RunError(ended.words + (last_line(ended.stderr) if ended.status else advice))
    if ended.status is None:
        return RunFailed(FailureKind.TIMEOUT, ended.words, ended.stderr, ended.step)
    kind = FailureKind.OUT_OF_MEMORY if ended.signal == "SIGKILL" else FailureKind.CRASH
    instruction = _crashing_instruction(folder, spec, ended)
    return RunFailed(kind, ended.words, ended.stderr, ended.step, instruction)


def _crashing_instruction(folder: Path, spec: job.Job, ended: _Exit) -> int | None:
    """Repeat a job that crashed in a call, and return the instruction if it crashes alike."""
    step = ended.step
    if not step or step.call is None or step.is_loading or ended.signal not in job.CRASH_SIGNALS:
        return None
    repeat = msgspec.structs.replace(
        spec, calls=spec.calls[: step.call + 1], debug_bytes=0, copies=False, dumps_at_crash=True
    )
    again = _run_child(folder, repeat, 2 * ended.seconds + _SPARE_SECONDS)
    if (again.status, again.step) != (ended.status, step):
        return None
    return instruction_after(read_result(folder / job.DUMP), step.call)


def _read_peak(folder: Path, spec: job.Job, ended: _Exit) -> Peak:
    if spec.is_tosa:
        return Peak(None, "it ran on TOSA's reference model")
    if not (folder / job.PEAK).exists():
        return Peak(None, f"in the pass that measures it, {ended.words}")
    peak = json.loads((folder / job.PEAK).read_text(encoding="utf-8"))
    return Peak(peak.get("bytes"), peak.get("error"))


def _describe_exit(status: int) -> str:
    name = signal_name(status)
    if name == "SIGKILL":
        return "the runtime was killed (SIGKILL), which the system does when memory runs out"
    return f"the runtime aborted ({name})" if name else f"the runtime ended with status {status}"


def _read_value(tensors: Span, value: Any) -> Tensor | Scalar | None:
    if not isinstance(value, dict):
        scalar: Scalar | None = value
        return scalar
    data = tensors.part(value["offset"], value["size"])
    return Tensor(value["dtype"], tuple(value["shape"]), data)
