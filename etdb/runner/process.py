"""Having a program executed in a child process, and saying plainly what went wrong there."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from etdb.errors import RunError
from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.importers.program.lifetimes import size_of
from etdb.ingest.records.program import Method
from etdb.runner import job
from etdb.runner.cases import Case
from etdb.values.dtypes import Scalar

_ALIGNMENT = 64  # Of each tensor in the debug buffer.
_LOOP_GROWTH, _MAX_DEBUG_BYTES = 8, 8 << 30
_UNLOGGABLE = ("float16", "bfloat16")


@dataclass
class Outcome:
    outputs: list[list[Tensor | Scalar | None]]  # For each case.
    versions: dict[str, str]


class _BufferFull(RunError):
    pass


def execute(
    folder: Path,
    methods: dict[str, Method],
    cases: Sequence[Case],
    calls: Sequence[int],
    intermediates: bool,
    timeout: float,
) -> Outcome:
    """`folder` holds the program, and gets the dump. `calls` are indices into `cases`."""
    backends = sorted({d.backend for method in methods.values() for d in method.delegates})
    kernels = {step.kernel for method in methods.values() for step in method.instructions}
    order: dict[str, Any] = {
        "backends": backends,
        "kernels": sorted(kernel for kernel in kernels if kernel),
        "tosa": job.TOSA in backends,
        "cases": [_write_case(folder, i, c, methods[c.method]) for i, c in enumerate(cases)],
        "calls": list(calls),
        "debug_bytes": 0,
    }
    if intermediates:
        sizes = {name: _logged_bytes(method) for name, method in methods.items()}
        order["debug_bytes"] = sum(sizes[cases[index].method] for index in calls)
    while True:
        try:
            return _attempt(folder, order, timeout)
        except _BufferFull:  # A program does not say how often its loops run.
            order["debug_bytes"] *= _LOOP_GROWTH
            if not 0 < order["debug_bytes"] <= _MAX_DEBUG_BYTES:
                raise


def _logged_bytes(method: Method) -> int:
    """What one pass over the instructions logs, at the upper bounds of its shapes."""
    indices = [index for index in method.outputs if index in method.tensors]
    for step in method.instructions:
        indices += [*step.writes, *(step.reads if step.kind == "delegate" else ())]
    tensors = [method.tensors[index] for index in indices]
    if half := next((tensor.dtype for tensor in tensors if tensor.dtype in _UNLOGGABLE), None):
        raise RunError(
            f"the runtime writes a damaged dump when it logs {half} values, which {method.name} "
            "has. Run it without --intermediates; its outputs are still checked"
        )
    return _ALIGNMENT + sum((size_of(tensor) or 0) + _ALIGNMENT for tensor in tensors)


def _write_case(folder: Path, index: int, case: Case, method: Method) -> dict[str, Any]:
    inputs: list[Any] = []
    for position, (value, slot) in enumerate(zip(case.inputs, method.inputs, strict=True)):
        if isinstance(value, Tensor):
            file = folder / f"input-{index}-{position}"
            file.write_bytes(value.data.read())
            layout = {"shape": value.shape, "dim_order": method.tensors[slot].dim_order}
            inputs.append({"file": file.name, "dtype": value.dtype, **layout})
        else:
            inputs.append(value)
    return {"method": case.method, "position": case.position, "inputs": inputs}


def _attempt(folder: Path, order: dict[str, Any], timeout: float) -> Outcome:
    (folder / job.ORDER).write_text(json.dumps(order), encoding="utf-8")
    command = [sys.executable, "-m", "etdb.runner.child", str(folder)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, cwd=folder
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"it did not finish within {timeout:g} s; --timeout allows more") from None
    said = done.stderr.decode("utf-8", "replace")
    if done.returncode or not (folder / job.RESULT).exists():
        kind = _BufferFull if "Ran out of space to store" in said else RunError
        raise kind(f"the runtime {_ending(done.returncode)}{_last_words(said)}")
    result = json.loads((folder / job.RESULT).read_text(encoding="utf-8"))
    if "error" in result:
        raise RunError(result["error"])
    outputs = [[_read_value(folder, value) for value in values] for values in result["outputs"]]
    return Outcome(outputs, result["versions"])


def _ending(status: int) -> str:
    if status < 0 and -status in list(signal.Signals):
        return f"aborted ({signal.Signals(-status).name})"
    return f"ended with status {status}"


def _last_words(said: str) -> str:
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    return f": {lines[-1][:500]}" if lines else ""


def _read_value(folder: Path, value: Any) -> Tensor | Scalar | None:
    if not isinstance(value, dict):
        scalar: Scalar | None = value
        return scalar
    data = Span.of_bytes((folder / value["file"]).read_bytes())
    return Tensor(value["dtype"], tuple(value["shape"]), data)
