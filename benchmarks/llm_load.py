"""Load a real LLM's record, program and dump with etdb and with ExecuTorch's Inspector, in turns.

The model is the first layers of SmolLM2, and the dump holds a prefill and 900 decode steps.
`make bench` runs this. The files are made on the first run, and kept in FOLDER.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.inspector import INSPECTOR
from benchmarks.measuring import compile_etdb, etdb_in, measure, typical
from benchmarks.targets import Targets

LAYERS, DECODE_STEPS = 4, 900
#: In a process of its own, since torch would add to the peak memory of every later one.
_MAKE = f"""
import sys
from pathlib import Path
from benchmarks.evidence.llm import record_dump
record_dump(Path(sys.argv[1]), layers={LAYERS}, steps={DECODE_STEPS})
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are, or are to be made")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    folder = options.folder / f"smollm2-{LAYERS}"
    record, program, dump = (folder / name for name in ("model.etrecord", "model.pte", "run.etdp"))
    if not all(file.exists() for file in (record, program, dump)):
        measure(sys.executable, "-c", _MAKE, folder)
    compile_etdb()

    database = options.folder / "llm_load.etdb"
    loads, inspections = [], []
    for _ in range(options.repeats):
        inspections.append(measure(sys.executable, "-c", INSPECTOR, dump, record))
        for _ in range(3):
            database.unlink(missing_ok=True)
            loads.append(measure(*etdb_in(), "load", database, record, program, dump))
    ours, theirs = typical(loads), typical(inspections)
    print(f"{LAYERS} layers, {DECODE_STEPS} steps: Inspector {theirs}; etdb load {ours}")
    print(f"  CPU time: Inspector {theirs.cpu_seconds:.2f} s; etdb load {ours.cpu_seconds:.2f} s")
    targets = Targets()
    targets.hold("times as fast", theirs.seconds / ours.seconds, least=25)
    targets.hold("share of its peak memory", ours.peak_bytes / theirs.peak_bytes, most=0.2)
    targets.exit()


if __name__ == "__main__":
    main()
