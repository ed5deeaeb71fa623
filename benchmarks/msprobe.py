"""Time loading and comparing two dumps of 10,000 nodes, against `msprobe graph_visualize`.

The target is held against one process that does it all through the Python API, as msprobe's
command is one process. The three separate commands, which start up three times, are timed too.

    python -m benchmarks.msprobe FOLDER

The first run installs msprobe in an environment of its own in FOLDER, and records the dumps there.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Cost, compile_etdb, etdb_in, measure, typical
from benchmarks.targets import Targets

BLOCKS = 500
FAULT = f"{BLOCKS // 2}.fc2"
MIN_SPEEDUP = 8
#: Installed in this order, or pip may fetch a newer torch for msprobe.
PACKAGES = ("torch==2.13.0", "mindstudio-probe==26.2.0")
ONE_PROCESS = """
import sys
import etdb

path, target, reference, fault = sys.argv[1:]
with etdb.connect(path) as db:
    db.load(target)
    db.load(reference)
    rows = db.accuracy("target", "reference")
causes = rows.module[rows.cause].tolist()
if causes != [fault]:
    sys.exit(f"etdb names {causes} as the cause, not {fault}")
"""


def install_msprobe(environment: Path) -> Path:
    """Create msprobe's environment, unless it has these packages already. Return its command."""
    installed, wanted = environment / "installed.txt", " ".join(PACKAGES)
    if not installed.exists() or installed.read_text() != wanted:
        print(f"installing {wanted} in {environment}", flush=True)
        measure(sys.executable, "-m", "venv", environment)
        for package in PACKAGES:
            measure(environment / "bin" / "python", "-m", "pip", "install", package)
        installed.write_text(wanted)
    return environment / "bin" / "msprobe"


def record(msprobe: Path, folder: Path) -> int:
    """Write the two dumps if they are missing, and count the nodes of one."""
    script = Path(__file__).parent / "inputs" / "msprobe_dumps.py"
    for side, factor in (("target", 3), ("reference", 1)):
        if not (folder / side).exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                dump = Path(scratch, side)
                # Isolated, so that it imports nothing from this checkout.
                measure(msprobe.with_name("python"), "-I", script, dump, BLOCKS, factor)
                dump.rename(folder / side)
    [dump] = folder.glob("target/*/*/dump.json")
    return len(json.loads(dump.read_bytes())["data"])


def time_one_process(folder: Path, out: Path) -> Cost:
    arguments = (out / "api.etdb", folder / "target", folder / "reference", FAULT)
    return measure(sys.executable, "-c", ONE_PROCESS, *arguments)


def time_commands(folder: Path, out: Path) -> Cost:
    etdb, db, answer = etdb_in(), out / "dumps.etdb", out / "accuracy.json"
    costs = [measure(*etdb, "load", db, folder / side) for side in ("target", "reference")]
    costs.append(measure(*etdb, "accuracy", db, "target", "reference", "-o", answer))
    causes = [row["module"] for row in json.loads(answer.read_bytes()) if row["cause"]]
    if causes != [FAULT]:
        sys.exit(f"etdb names {causes} as the cause, not {FAULT}")
    seconds, peaks, cpu_seconds = zip(*costs, strict=True)
    return Cost(sum(seconds), max(peaks), sum(cpu_seconds))


def time_msprobe(msprobe: Path, folder: Path, out: Path) -> Cost:
    target, reference = (next(folder.glob(f"{side}/*/*")) for side in ("target", "reference"))
    cost = measure(msprobe, "graph_visualize", "-tp", target, "-gp", reference, "-o", out, "-oc")
    if not list(out.glob("*.vis*")):
        sys.exit("msprobe wrote no result")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    folder = options.folder.resolve() / "msprobe"
    msprobe = install_msprobe(folder / "environment")
    print(f"{record(msprobe, folder):,} nodes in each dump", flush=True)
    compile_etdb()
    rounds = []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            out = Path(scratch)
            ours = time_one_process(folder, out), time_commands(folder, out)
            rounds.append((time_msprobe(msprobe, folder, out), *ours))
    theirs, process, commands = map(typical, zip(*rounds, strict=True))
    print(f"  msprobe: {theirs}, {theirs.cpu_seconds:.2f} s of CPU")
    for how, cost in (("one process", process), ("three commands", commands)):
        ratios = theirs.seconds / cost.seconds, theirs.cpu_seconds / cost.cpu_seconds
        print(f"  {how}: {cost}; {ratios[0]:.2f} times as fast, and {ratios[1]:.2f} in CPU time")
    targets = Targets()
    targets.hold("one process, times as fast", theirs.seconds / process.seconds, least=MIN_SPEEDUP)
    targets.exit()


if __name__ == "__main__":
    main()
