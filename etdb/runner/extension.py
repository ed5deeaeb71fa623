"""In the child process: import the runtime's extension and its optional kernel libraries.

ExecuTorch's own wrappers of these import the whole exporter, which takes longer than torch does.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch

_BINDINGS = "executorch.extension.pybindings"
#: The kernels that the wheel has, but registers only when their library is loaded.
_LIBRARIES = (
    "kernels/quantized/**/*quantized_ops_aot_lib.*",
    "extension/llm/custom_ops/**/*custom_ops_aot_lib.*",
)


def import_runtime(backends: Sequence[str], kernels: Sequence[str]) -> ModuleType:
    """Return the runtime's module, with as many of `kernels` registered as the wheel has."""
    runtime = _import_extension(backends)
    packages = [Path(folder) for folder in import_module("executorch").__path__]
    for pattern in _LIBRARIES:
        library = next((file for folder in packages for file in folder.glob(pattern)), None)
        if library and not set(kernels) <= set(runtime._get_operator_names()):
            torch.ops.load_library(library)  # type: ignore[no-untyped-call]
    return runtime


def _import_extension(backends: Sequence[str]) -> ModuleType:
    # The wrapper tells Windows where its DLLs are, and OpenVINO's backend where its library is.
    if sys.platform != "win32" and "OpenvinoBackend" not in backends:
        with suppress(ImportError):  # Another release may name it otherwise.
            return import_module(f"{_BINDINGS}._C")
    return import_module(f"{_BINDINGS}.portable_lib")
