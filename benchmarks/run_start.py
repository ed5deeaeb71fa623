"""Time `etdb run` of a small program, against `python -c "import torch"`.

    python -m benchmarks.run_start FOLDER

The program is a one-layer transformer, partly delegated to XNNPACK, loaded with its record. Its ten
iterations take a few milliseconds, so nearly all the time goes to starting etdb and the runtime.
The times are CPU times, with that of the child process in which the program runs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import compile_etdb, etdb_in, measure, typical
from benchmarks.targets import Targets

MAX_RATIO = 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    folder = options.folder / "run_start"
    if not (folder / "run.etdp").exists():
        measure(
            sys.executable, "-m", "benchmarks.inputs.workload", folder, "--layers=1", "--events=1"
        )
    compile_etdb()
    etdb, runs, imports = etdb_in(), [], []
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "small.etdb")
        measure(*etdb, "load", database, folder / "model.etrecord", folder / "model.pte")
        for _ in range(options.repeats):
            imports.append(measure(sys.executable, "-c", "import torch"))
            runs.append(measure(*etdb, "run", database))
    run, torch = typical(runs).cpu_seconds, typical(imports).cpu_seconds
    print(f"etdb run takes {run:.2f} s of CPU, and importing torch {torch:.2f} s")
    targets = Targets()
    targets.hold("etdb run, times as long", run / torch, most=MAX_RATIO)
    targets.exit()


if __name__ == "__main__":
    main()
