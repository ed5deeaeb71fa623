"""Time `etdb load` against ExecuTorch's Inspector, whole process against whole process.

Give a record, its program and a dump, or leave them out to have workload.py make them. Run it in
the environment that `make test` creates.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
INSPECTOR = """
import sys
from executorch.devtools import Inspector
Inspector(etdump_path=sys.argv[1], etrecord=sys.argv[2]).to_dataframe()
"""
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def measure(*command: str | Path) -> Cost:
    """Run a command. Its peak memory is that of its largest process."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command[0]} failed:\n{output.read()}")
    return Cost(seconds, usage.ru_maxrss * MAXRSS_UNIT_BYTES)


def report(name: str, costs: list[Cost]) -> float:
    """Print a line about the costs, and return their median time."""
    times = [cost.seconds for cost in costs]
    median = statistics.median(times)
    peak = max(cost.peak_bytes for cost in costs)
    print(
        f"{name:10} median {median:.2f} s ({min(times):.2f} to {max(times):.2f}), "
        f"peak {peak / 1e6:,.0f} MB"
    )
    return median


def generate(folder: Path, events: int) -> list[Path]:
    script = Path(__file__).with_name("workload.py")
    measure(sys.executable, script, folder, f"--events={events}")
    return [folder / name for name in ("model.etrecord", "model.pte", "run.etdp")]


def compare(record: Path, program: Path, dump: Path, database: Path, repeats: int) -> None:
    ours, theirs = [], []
    # Taking turns spreads any other load on the machine over both.
    for _ in range(repeats):
        database.unlink(missing_ok=True)
        ours.append(measure(BIN / "etdb", "load", database, record, program, dump))
        theirs.append(measure(sys.executable, "-c", INSPECTOR, dump, record))
    ratio = report("Inspector", theirs) / report("etdb load", ours)
    print(f"etdb is {ratio:.1f} times as fast, over {repeats} repeats")
    print(
        f"dump {dump.stat().st_size / 1e6:.1f} MB, database {database.stat().st_size / 1e6:.1f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="RECORD PROGRAM DUMP")
    parser.add_argument("--events", type=int, default=100_000, help="the size to generate")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if len(args.files) not in (0, 3):
        parser.error("give a record, a program and a dump, or no file")

    # The Inspector looks for flatc on PATH.
    os.environ["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as scratch:
        record, program, dump = args.files or generate(Path(scratch), args.events)
        compare(record, program, dump, Path(scratch, "benchmark.etdb"), args.repeats)


if __name__ == "__main__":
    main()
