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
FIRST_RELEASE = "bdbba69"
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_START = """
import runpy, sys
sys.path[0] = sys.argv.pop(1)
runpy.run_module("etdb", run_name="__main__")
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    #: With that of the children that it waited for.
    cpu_seconds: float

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
    return Cost(seconds, usage.ru_maxrss * _MAXRSS_UNIT_BYTES, usage.ru_utime + usage.ru_stime)


def typical(costs: Sequence[Cost]) -> Cost:
    """Return the median times, and the highest peak."""
    seconds, peaks, cpu_seconds = zip(*costs, strict=True)
    return Cost(statistics.median(seconds), max(peaks), statistics.median(cpu_seconds))


def compile_etdb(package: Path = Path(etdb.__file__).parent) -> None:
    """Compile a checkout to bytecode, as pip did for the tools that it is compared with."""
    for folder in (package, package / "ingest", package / "queries"):  # Links are not followed.
        compileall.compile_dir(folder, quiet=1)


def first_release(folder: Path) -> list[object]:
    """Unpack the first release from git into `folder`, and return the command that starts it."""
    checkout = folder / FIRST_RELEASE
    if not checkout.exists():
        checkout.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE])
        subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        compile_etdb(checkout / "etdb")
    return etdb_in(checkout)


def etdb_in(checkout: Path = Path(etdb.__file__).parents[1]) -> list[object]:
    """Return the command that starts a checkout's etdb, whichever one is installed."""
    return [sys.executable, "-c", _START, checkout.resolve()]
