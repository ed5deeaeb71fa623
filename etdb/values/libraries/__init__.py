"""ExecuTorch's libraries, by their CMake targets, and the kernels that each one registers.

`kernels.txt` lists the kernels of one release, and `scripts/kernel_list.py` writes it.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

KERNEL_LIST = Path(__file__).with_name("kernels.txt")

#: The runtime itself, which has the primitives: arithmetic on sizes, and views.
RUNTIME = "executorch"
PORTABLE = "portable_ops_lib"
#: It registers every portable kernel too, so an application links it in place of `PORTABLE`.
OPTIMIZED = "optimized_native_cpu_ops_lib"
QUANTIZED = "quantized_ops_lib"
LLM = "custom_ops"
TORCHAO = "torchao_ops_executorch"
CORTEX_M = "cortex_m_ops_lib"
CADENCE = "cadence_ops_lib"
#: These register their kernels in C++, so a selective build's list has no say in them.
SELF_REGISTERING = (LLM, TORCHAO)

#: The CMake option that builds each library of kernels.
BUILD_OPTIONS = {
    PORTABLE: "EXECUTORCH_BUILD_PORTABLE_OPS",
    OPTIMIZED: "EXECUTORCH_BUILD_KERNELS_OPTIMIZED",
    QUANTIZED: "EXECUTORCH_BUILD_KERNELS_QUANTIZED",
    LLM: "EXECUTORCH_BUILD_KERNELS_LLM",
    TORCHAO: "EXECUTORCH_BUILD_KERNELS_TORCHAO",
    CORTEX_M: "EXECUTORCH_BUILD_CORTEX_M",
    CADENCE: "EXECUTORCH_BUILD_CADENCE",
}

#: One of the libraries has it.
STANDARD = "standard"
#: One of PyTorch's operators that has no kernel, or a backend that has no runtime.
MISSING = "missing"
#: A kernel named like a library's, or a backend, that the release lacks. Another may have it.
UNLISTED = "unlisted"
#: An operator in a namespace of its author's own, who supplies the kernel.
CUSTOM = "custom"


@cache
def listed_release() -> str:
    """Return the release of ExecuTorch whose kernels are listed, such as `1.5.1`."""
    return _lines()[0][1]


@cache
def kernel_libraries() -> dict[str, str]:
    """Return each kernel's library, by a name such as `aten::add.out`."""
    return {
        f"{namespace}::{name}": library
        for library, namespace, *names in _lines()[1:]
        for name in names
    }


def libraries_to_link(kernels: Iterable[str]) -> dict[str, str | None]:
    """Return each kernel's library, such that one application can link them all."""
    found = {kernel: kernel_libraries().get(kernel) for kernel in kernels}
    if OPTIMIZED in found.values():
        return {kernel: OPTIMIZED if lib == PORTABLE else lib for kernel, lib in found.items()}
    return found


def kernel_availability(kernel: str) -> str:
    """Return `STANDARD`, `MISSING`, `UNLISTED` or `CUSTOM`."""
    if kernel in kernel_libraries():
        return STANDARD
    namespace = kernel.partition("::")[0]
    if namespace == "aten":  # Export accepts any that has an out variant, with a kernel or not.
        return MISSING
    return UNLISTED if any(line[1] == namespace for line in _lines()[1:]) else CUSTOM


@cache
def _lines() -> list[list[str]]:
    lines = KERNEL_LIST.read_text(encoding="utf-8").splitlines()
    return [line.split() for line in lines if not line.startswith("#")]
