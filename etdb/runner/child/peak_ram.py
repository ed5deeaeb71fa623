"""Measure by how much loading and running the program raises the peak resident memory."""

import ctypes
import gc
import mmap
import re
import sys
from pathlib import Path
from typing import Any

import torch

from etdb.runner.child.calls import Caller
from etdb.runner.child.runtime import HostRuntime

_PROCESS = Path("/proc/self")
_RESET_PEAK = "5"  # What `clear_refs` takes to set the peak to the present size.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _DEFAULT_THRESHOLD = -1, -3, 128 << 10
_PR_SET_THP_DISABLE = 41


class CannotMeasure(Exception):
    """This system does not let a process measure its peak. The message says why."""


def peak_bytes(runtime: HostRuntime, caller: Caller) -> int:
    """Load the program again, with no tracer, and measure one call of each method.

    The profiled calls came first, so the libraries' code and the threads are resident already.
    """
    inputs = {caller.spec.cases[case].method: caller.inputs(case) for case in caller.spec.measured}
    start = _reset_peak()
    program = runtime.load()
    _read_mapped_files(caller.folder)
    methods = {name: program.load_method(name) for name in inputs}
    _read_mapped_files(caller.folder)
    for name, method in methods.items():
        method.set_inputs(inputs[name])
        method.execute()  # Calling the method would also copy its outputs.
    rise = max(_status_bytes("VmHWM") - start, 0)
    return rise + sum(_unplanned_bytes(methods[name], own) for name, own in inputs.items())


def _unplanned_bytes(method: Any, inputs: list[Any]) -> int:
    """Return the size of the inputs that the runtime reads in place. It copies the others."""
    return sum(
        value.nbytes
        for position, value in enumerate(inputs)
        if isinstance(value, torch.Tensor)
        and not method.method_meta().input_tensor_meta(position).is_memory_planned()
    )


def _reset_peak() -> int:
    """Lower the process's peak resident memory to what is in use, and return that."""
    _return_free_memory()
    try:
        (_PROCESS / "clear_refs").write_text(_RESET_PEAK)
    except OSError as error:
        raise CannotMeasure(f"this system lets no process reset its peak ({error})") from error
    return _status_bytes("VmRSS")


def _return_free_memory() -> None:
    """Give the heap's free pages back, so that using them again counts, and keep doing so."""
    libc = _glibc()
    gc.collect()
    # glibc raises both thresholds as large blocks are freed, and then holds on to such blocks.
    libc.mallopt(_M_TRIM_THRESHOLD, _DEFAULT_THRESHOLD)
    libc.mallopt(_M_MMAP_THRESHOLD, _DEFAULT_THRESHOLD)
    libc.prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # Huge pages round up.
    libc.malloc_trim(ctypes.c_size_t(0))


def _glibc() -> ctypes.CDLL:
    """Return glibc, if it is the allocator. Another would hide the reuse of what it has kept."""
    process = ctypes.CDLL(None) if sys.platform == "linux" else None
    if process is None or not hasattr(process, "gnu_get_libc_version"):
        raise CannotMeasure("it can be measured only on Linux with glibc")
    libc = ctypes.CDLL("libc.so.6")
    if len({ctypes.cast(each.malloc, ctypes.c_void_p).value for each in (libc, process)}) > 1:
        raise CannotMeasure("another allocator replaces glibc's; unset LD_PRELOAD to measure it")
    return libc


def _status_bytes(field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB".encode(), (_PROCESS / "status").read_bytes(), re.M)
    if found is None:
        raise CannotMeasure(f"this system does not report a process's {field}")
    return int(found[1]) << 10


def _read_mapped_files(folder: Path) -> None:
    """Make resident all that is mapped from the files in `folder`.

    The runtime locks what it maps, which does the same, but only within the user's limit.
    """
    with (_PROCESS / "maps").open("rb") as mappings:
        for line in mappings:
            if bytes(folder) + b"/" in line:
                start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
                pages = (ctypes.c_char * (end - start)).from_address(start)
                memoryview(pages)[:: mmap.PAGESIZE].tobytes()
