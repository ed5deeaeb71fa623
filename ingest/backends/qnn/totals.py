"""The figures that QNN reports for a whole graph."""

from collections.abc import Sequence

from etdb.ingest.records.counters import Counter

CYCLES, MICROSECONDS = "Accelerator (execute) time (cycles)", "Accelerator (execute) time (us)"
_THREADS = "Number of HVX threads used (count)"
_WHOLE = "QNN (execute) time (us)"
_MEANINGS = {
    _WHOLE: "Time in QNN",
    "RPC (execute) time (us)": "Time in the call from the CPU to the accelerator",
    MICROSECONDS: "Time on the accelerator",
    CYCLES: "Cycles on the accelerator",
    _THREADS: "The most vector threads in one call",
}


def as_counter(name: str, unit: str, values: Sequence[int]) -> Counter:
    """Sum a total over the iterations. A size or a number of threads is a level instead."""
    if name == _THREADS or unit == "bytes":
        return Counter(name, max(values), unit, meaning=_MEANINGS.get(name, "The most in one call"))
    is_main = name in (_WHOLE, MICROSECONDS)
    return Counter(name, sum(values), unit, len(values), _MEANINGS.get(name), is_main=is_main)
