"""In the child process: measure by how much a piece of work raises the peak resident memory."""

import ctypes
import gc
import mmap
import re
import sys
from pathlib import Path

_PROCESS = Path("/proc/self")
_RESET_PEAK = "5"  # What `clear_refs` takes to set the peak to the present size.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _DEFAULT_THRESHOLD = -1, -3, 128 << 10
_PR_SET_THP_DISABLE = 41


class CannotMeasure(Exception):
    """This system does not let a process measure its peak. The message says why."""


class PeakMeter:
    """Measures from the moment that it is made. It changes how the process allocates, for good."""

    def __init__(self) -> None:
        _return_free_memory()
        try:
            (_PROCESS / "clear_refs").write_text(_RESET_PEAK)
            self._start = _status_bytes("VmRSS")
        except OSError as error:
            reason = f"this system does not let a process reset its peak ({error})"
            raise CannotMeasure(reason) from error

    def rise(self) -> int:
        return max(_status_bytes("VmHWM") - self._start, 0)


def _return_free_memory() -> None:
    """Give the heap's free pages back, so that using them again counts, and keep doing so."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):
        raise CannotMeasure("it can be measured only on Linux with glibc")
    gc.collect()
    # glibc raises both thresholds as large blocks are freed, and then holds on to such blocks.
    libc.mallopt(_M_TRIM_THRESHOLD, _DEFAULT_THRESHOLD)
    libc.mallopt(_M_MMAP_THRESHOLD, _DEFAULT_THRESHOLD)
    libc.prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # Huge pages round up.
    libc.malloc_trim(ctypes.c_size_t(0))


def _status_bytes(field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB".encode(), (_PROCESS / "status").read_bytes(), re.M)
    if found is None:
        raise CannotMeasure(f"this system does not report a process's {field}")
    return int(found[1]) << 10


def read_mapped_files(folder: Path) -> None:
    """Make resident all that is mapped from the files in `folder`.

    The runtime locks what it maps, which does the same, but only within the user's limit.
    """
    with (_PROCESS / "maps").open("rb") as mappings:
        for line in mappings:
            if bytes(folder) + b"/" in line:
                start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
                pages = (ctypes.c_char * (end - start)).from_address(start)
                memoryview(pages)[:: mmap.PAGESIZE].tobytes()
