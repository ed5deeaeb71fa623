"""Measure the time and memory of whole processes."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import etdb

BIN = Path(sys.executable).parent
MIB = 2**20
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes / MIB:,.0f} MiB"


def measure(*command: object) -> Cost:
    """Run a command. Its peak memory starts from this process's, so keep torch out of that."""
    env = os.environ | {"PATH": os.pathsep.join([str(BIN), os.environ["PATH"]])}  # For flatc.
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-4000:]}")
    return Cost(seconds, usage.ru_maxrss * _MAXRSS_UNIT_BYTES)


def typical(costs: Sequence[Cost]) -> Cost:
    """Return the median time, and the highest peak."""
    seconds, peaks = zip(*costs, strict=True)
    return Cost(statistics.median(seconds), max(peaks))


def compile_etdb() -> None:
    """Compile a checkout to bytecode, as pip did for the tools that it is compared with."""
    package = Path(etdb.__file__).parent
    for folder in (package, package / "ingest", package / "queries"):  # Links are not followed.
        compileall.compile_dir(folder, quiet=1)
