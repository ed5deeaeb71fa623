"""The child process of `etdb run`: executes a job's program, and leaves the results beside it.

    python -m etdb.runner.child FOLDER

It is a process of its own because the runtime aborts on some inputs.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from etdb.runner import job

Execute = Callable[[Sequence[Any]], Sequence[Any]]


class Refusal(Exception):
    """The program cannot run here, for a reason that the user can act on."""


def main(folder: Path) -> None:
    order = json.loads((folder / job.ORDER).read_text(encoding="utf-8"))
    result: dict[str, Any] = {}
    try:
        result["outputs"] = _on_tosa(folder, order) if order["tosa"] else _on_runtime(folder, order)
        packages = ["executorch", "torch", *["tosa-tools"] * order["tosa"]]
        result["versions"] = {package: version(package) for package in packages}
    except Refusal as refusal:
        result["error"] = str(refusal)
    (folder / job.RESULT).write_text(json.dumps(result), encoding="utf-8")


def _on_runtime(folder: Path, order: dict[str, Any]) -> list[list[Any]]:
    from executorch.runtime import Runtime

    _register_optional_kernels(order["kernels"])
    runtime = Runtime.get()
    _require("backend", order["backends"], runtime.backend_registry.registered_backend_names)
    _require("kernel", order["kernels"], runtime.operator_registry.operator_names)
    data = {"data_path": folder / job.DATA} if (folder / job.DATA).exists() else {}
    try:
        program = runtime.load_program(
            folder / job.PROGRAM, enable_etdump=True, debug_buffer_size=order["debug_bytes"], **data
        )
    except TypeError as error:
        raise Refusal(job.NO_TRACER) from error
    except RuntimeError as error:
        raise Refusal(f"the runtime refuses it; another release may not ({error})") from error
    outputs = _execute(folder, order, lambda name: program.load_method(name).execute)
    program.write_etdump_result_to_file(str(folder / job.DUMP), str(folder / job.BUFFER))
    return outputs


def _on_tosa(folder: Path, order: dict[str, Any]) -> list[list[Any]]:
    from etdb.runner.tosa_interpreter import interpreter

    _register_optional_kernels(order["kernels"])
    _require("backend", order["backends"], [job.TOSA])
    program = (folder / job.PROGRAM).read_bytes()
    return _execute(folder, order, lambda name: interpreter(program, name))


def _register_optional_kernels(kernels: Sequence[str]) -> None:
    """The wheel has these kernels, but registers them only when they are imported."""
    import_module("executorch.extension.pybindings.portable_lib")
    libraries = {
        "quantized_decomposed::": "executorch.kernels.quantized",
        "llama::": "executorch.extension.llm.custom_ops.custom_ops",
    }
    for prefix, library in libraries.items():
        if any(kernel.startswith(prefix) for kernel in kernels):
            import_module(library)


def _require(what: str, needed: Sequence[str], present: Sequence[str]) -> None:
    if missing := sorted(set(needed) - set(present)):
        raise Refusal(
            f"it needs the {what} {', '.join(missing)}, which the installed runtime lacks. "
            "Run it on its device, and load the dump"
        )


def _execute(
    folder: Path, order: dict[str, Any], load: Callable[[str], Execute]
) -> list[list[Any]]:
    """The outputs of each case's first execution."""
    methods: dict[str, Execute] = {}
    outputs: dict[int, list[Any]] = {}
    for index in order["calls"]:
        case = order["cases"][index]
        name = case["method"]
        try:
            if name not in methods:
                methods[name] = load(name)
            results = methods[name]([_read(folder, value) for value in case["inputs"]])
        except (RuntimeError, NotImplementedError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise Refusal(
                f"the runtime failed on case {case['position']} of {name}: {cause}"
            ) from error
        if index not in outputs:
            files = (folder / f"output-{index}-{place}" for place in range(len(results)))
            outputs[index] = list(map(_write, files, results))
    return [outputs[index] for index in range(len(order["cases"]))]


def _read(folder: Path, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    tensor = torch.empty(value["shape"], dtype=getattr(torch, value["dtype"]))
    if data := bytearray((folder / value["file"]).read_bytes()):
        tensor = torch.frombuffer(data, dtype=tensor.dtype).reshape(value["shape"])
    # The runtime takes a tensor only in the memory layout that it was exported with.
    order = value["dim_order"] or list(range(tensor.dim()))
    return tensor.permute(order).contiguous().permute([order.index(d) for d in range(len(order))])


def _write(path: Path, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, bool | int | float | str) else None
    flat = value.detach().reshape(-1).clone(memory_format=torch.contiguous_format)
    path.write_bytes(flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b"")
    dtype = str(value.dtype).removeprefix("torch.")
    return {"file": path.name, "dtype": dtype, "shape": list(value.shape)}


if __name__ == "__main__":
    main(Path(sys.argv[1]))
