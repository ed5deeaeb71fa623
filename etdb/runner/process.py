"""Run a program in a child process, and turn its failures into clear errors."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from etdb.errors import RunError
from etdb.extras import missing
from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.importers.program.lifetimes import size_of
from etdb.ingest.records.dump import Logged
from etdb.ingest.records.program import Method, ProgramTensor
from etdb.runner import job
from etdb.runner.cases import Case
from etdb.runner.llm.decoder import most_tokens
from etdb.runner.peak import Peak, largest_cases
from etdb.text.arguments import option
from etdb.values.dtypes import Scalar

_ALIGNMENT = 64  # Of each tensor in the debug buffer.
_LOOP_GROWTH, _MAX_DEBUG_BYTES = 8, 8 << 30
#: The dtypes that the runtime's dump can hold.
_LOGGABLE = {"bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"}


@dataclass
class ChildResult:
    outputs: list[list[Tensor | Scalar | None]]  # For each case.
    logged: list[Logged]  # By call, the intermediate values that the dump could not hold.
    versions: dict[str, str]
    tokens: Sequence[int]  # An LLM's prompt, and then the token that each later call chose.
    nan_case: int | None  # The first case in which an LLM's logits held a NaN.
    peak: Peak


class _BufferFull(RunError):
    """The debug buffer was too small."""


def execute(
    folder: Path,
    methods: dict[str, Method],
    cases: Sequence[Case],
    calls: Sequence[int],
    intermediates: bool,
    timeout: float,
    feed: dict[str, Any] | None,
) -> ChildResult:
    """Run the program in `folder`, and leave the dump there. `calls` are indices into `cases`.

    For an LLM, `feed` has the arguments of the `TokenFeed` that sets each call's token ids.
    """
    backends = sorted({d.backend for method in methods.values() for d in method.delegates})
    if job.TOSA in backends and find_spec("tosa_reference_model") is None:
        raise missing("tosa_reference_model", "tosa")
    kernels = {step.kernel for method in methods.values() for step in method.instructions}
    spec: dict[str, Any] = {
        "backends": backends,
        "kernels": sorted(kernel for kernel in kernels if kernel),
        "tosa": job.TOSA in backends,
        "cases": [_write_case(folder, i, c, methods[c.method]) for i, c in enumerate(cases)],
        "calls": list(calls),
        "measured": largest_cases(cases),
        "feed": feed,
        "debug_bytes": 0,
        "copies": False,
    }
    if intermediates:
        tensors = {name: _logged_tensors(method) for name, method in methods.items()}
        spec["copies"] = any(t.dtype not in _LOGGABLE for own in tensors.values() for t in own)
        if not spec["copies"]:
            sizes = [
                _buffer_bytes(tensors[c.method], _fullness(c, methods[c.method]) if feed else 1)
                for c in cases
            ]
            spec["debug_bytes"] = sum(sizes[index] for index in calls)
    while True:
        try:
            return _run_child(folder, spec, timeout)
        except (
            _BufferFull
        ):  # A program does not say how often its loops run, or how its shapes grow.
            spec["debug_bytes"] *= _LOOP_GROWTH
            if not 0 < spec["debug_bytes"] <= _MAX_DEBUG_BYTES:
                raise


def _logged_tensors(method: Method) -> list[ProgramTensor]:
    """Return the most that one pass over the instructions can log."""
    indices = [index for index in method.outputs if index in method.tensors]
    for step in method.instructions:
        indices += [*step.writes, *(step.reads if step.kind == "delegate" else ())]
    return [method.tensors[index] for index in indices]


def _fullness(case: Case, method: Method) -> float:
    """Return an LLM call's tokens as a share of the most that it could take."""
    ids = case.inputs[0]
    return ids.shape[1] / most_tokens(method) if isinstance(ids, Tensor) else 1


def _buffer_bytes(tensors: Sequence[ProgramTensor], fullness: float) -> int:
    """Estimate what one call logs, if its dynamic tensors have that share of their bounds."""
    sizes = ((size_of(t) or 0) * (fullness if t.is_dynamic else 1) for t in tensors)
    return _ALIGNMENT + sum(math.ceil(size) + _ALIGNMENT for size in sizes)


def _write_case(folder: Path, index: int, case: Case, method: Method) -> dict[str, Any]:
    inputs: list[Any] = []
    for position, (value, value_index) in enumerate(zip(case.inputs, method.inputs, strict=True)):
        if isinstance(value, Tensor):
            file = folder / f"input-{index}-{position}"
            file.write_bytes(value.data.read())
            layout = {"shape": value.shape, "dim_order": method.tensors[value_index].dim_order}
            inputs.append({"file": file.name, "dtype": value.dtype, **layout})
        else:
            inputs.append(value)
    return {"method": case.method, "position": case.position, "inputs": inputs}


def _run_child(folder: Path, spec: dict[str, Any], timeout: float) -> ChildResult:
    (folder / job.SPEC).write_text(json.dumps(spec), encoding="utf-8")
    command = [sys.executable, "-m", "etdb.runner.child", str(timeout), str(folder)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, cwd=folder
        )
        ending, messages = f"the runtime {_describe_exit(done.returncode)}", done.stderr
    except subprocess.TimeoutExpired as expired:
        ending = f"it did not finish within {timeout:g} s; {option('timeout')} allows more"
        messages = expired.stderr or b""
    stderr = messages.decode("utf-8", "replace")
    if not (folder / job.RESULT).exists():
        kind = _BufferFull if "Ran out of space to store" in stderr else RunError
        raise kind(f"{ending}{_last_line(stderr)}")
    result = json.loads((folder / job.RESULT).read_text(encoding="utf-8"))
    if "error" in result:
        raise RunError(result["error"])
    tensors = read_result(folder / job.TENSORS)
    outputs = [[_read_value(tensors, value) for value in values] for values in result["outputs"]]
    logged = [
        Logged(call, instruction, pass_number, position, None, value)
        for call, instruction, pass_number, position, saved in result["logged"]
        if (value := _read_value(tensors, saved)) is not None
    ]
    tokens, nan_case = result.get("tokens", []), result.get("nan_case")
    peak = _read_peak(folder, spec, ending)
    return ChildResult(outputs, logged, result["versions"], tokens, nan_case, peak)


def _read_peak(folder: Path, spec: dict[str, Any], ending: str) -> Peak:
    if spec["tosa"]:
        return Peak(None, "it ran on TOSA's reference model")
    if not (folder / job.PEAK).exists():
        return Peak(None, f"in the pass that measures it, {ending}")
    peak = json.loads((folder / job.PEAK).read_text(encoding="utf-8"))
    return Peak(peak.get("bytes"), peak.get("error"))


def _describe_exit(status: int) -> str:
    if status < 0 and -status in list(signal.Signals):
        name = signal.Signals(-status).name
        if name == "SIGKILL":
            return "was killed (SIGKILL), which the system does when memory runs out"
        return f"aborted ({name})"
    return f"ended with status {status}"


def _last_line(stderr: str) -> str:
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    return f": {lines[-1][:500]}" if lines else ""


def _read_value(tensors: Span, value: Any) -> Tensor | Scalar | None:
    if not isinstance(value, dict):
        scalar: Scalar | None = value
        return scalar
    data = tensors.part(value["offset"], value["size"])
    return Tensor(value["dtype"], tuple(value["shape"]), data)


def read_result(file: Path) -> Span:
    """Return what the child wrote, if anything. It stays readable once the file is removed."""
    if not file.exists():
        return Span.of_bytes(b"")
    if os.name == "nt":  # A mapped file could not be removed.
        return Span.of_bytes(file.read_bytes())
    return replace(Span.of_file(file), path=None)  # With a path, large content would stay there.
