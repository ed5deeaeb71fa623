"""Import the runtime's extension and its optional kernel libraries, and load programs with it.

ExecuTorch's own wrappers of these import the whole exporter, which takes longer than torch does.
"""

import platform
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from etdb.runner import job

_BINDINGS = "executorch.extension.pybindings"
#: The kernels that the wheel has, but registers only when their library is loaded.
_LIBRARIES = (
    "kernels/quantized/**/*quantized_ops_aot_lib.*",
    "extension/llm/custom_ops/**/*custom_ops_aot_lib.*",
)


class CannotRun(Exception):
    """etdb cannot run the job here, and the program is not at fault."""


def cpu_name() -> str:
    """Return the processor's name, or else its architecture."""
    is_known = hasattr(torch.cpu, "get_capabilities")  # Older releases lack it.
    capabilities = torch.cpu.get_capabilities() if is_known else {}
    return str(capabilities.get("cpu_name") or platform.processor() or platform.machine())


class HostRuntime:
    """The installed runtime, with as many of a job's kernels registered as the wheel has."""

    def __init__(self, folder: Path, spec: job.Job) -> None:
        self._folder, self._spec = folder, spec
        self._module = _import_extension(spec.backends)
        self._options = {"program_verification": self._module.Verification.InternalConsistency}
        packages = [Path(package) for package in import_module("executorch").__path__]
        for pattern in _LIBRARIES:
            library = next((file for each in packages for file in each.glob(pattern)), None)
            if library and self.lacks()["kernel"]:
                torch.ops.load_library(library)  # type: ignore[no-untyped-call]

    def lacks(self) -> dict[str, list[str]]:
        """Return the job's backends and kernels that are not registered."""
        backends = set(self._spec.backends) - set(self._module._get_registered_backend_names())
        kernels = set(self._spec.kernels) - set(self._module._get_operator_names())
        return {"backend": sorted(backends), "kernel": sorted(kernels)}

    def size_thread_pool(self) -> int:
        """Give the pool of kernels and delegates the job's threads, and return how many it has.

        Call it before a method is loaded, as XNNPACK keeps the pool that it finds then.
        """
        if self._spec.threads:
            self._module._unsafe_reset_threadpool(self._spec.threads)
            torch.set_num_threads(self._spec.threads)  # Some wheels' kernels use torch's BLAS.
        if not (count := int(self._module._threadpool_get_thread_count())):
            raise CannotRun("the runtime could not start its threads")
        return count

    def join_data(self) -> None:
        """Have every later load read the job's .ptd files, as one."""
        files = sorted(self._folder.glob(job.DATA_PARTS))
        if len(files) > 1:
            from etdb.runner.child.data_files import join_data_files

            join_data_files(files, self._folder / job.DATA)
            files = [self._folder / job.DATA]
        if files:
            self._options["data_path"] = str(files[0])

    def load(self, **options: Any) -> Any:
        path = str(self._folder / job.PROGRAM)
        return self._module._load_program(path, **self._options, **options)

    def load_traced(self, debug_bytes: int) -> Any:
        try:
            return self.load(enable_etdump=True, debug_buffer_size=debug_bytes)
        except TypeError as error:
            raise CannotRun(job.NO_TRACER) from error

    def load_from(self, program: bytes) -> Any:
        """Load another program. The caller must keep its bytes for as long as it runs."""
        return self._module._load_program_from_buffer(program, **self._options)


def _import_extension(backends: list[str]) -> ModuleType:
    # The wrapper tells Windows where its DLLs are, and OpenVINO's backend where its library is.
    if sys.platform != "win32" and "OpenvinoBackend" not in backends:
        with suppress(ImportError):  # Another release may name it otherwise.
            return import_module(f"{_BINDINGS}._C")
    return import_module(f"{_BINDINGS}.portable_lib")
