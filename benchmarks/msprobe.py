"""Time loading and comparing two dumps of 10,000 nodes, against `msprobe graph_visualize`.

The target is held against one process that does it all through the Python API, as msprobe's
command is one process. The three separate commands, which start up three times, are timed too.

Install torch and mindstudio-probe in an environment of their own, which also records the dumps.
From the top of the checkout: python -m benchmarks.msprobe THAT_ENVIRONMENT/bin/msprobe
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import compile_etdb, measure

BLOCKS = 500
FAULT = f"{BLOCKS // 2}.fc2"
TARGET_RATIO = 5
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


def timed(*command: object) -> float:
    return measure(*command).seconds


def record(msprobe: Path, folder: Path) -> int:
    """Write the two dumps, and count the nodes of one."""
    script = Path(__file__).with_name("msprobe_model.py")
    for side, factor in (("target", 3), ("reference", 1)):
        # Isolated, or this file would be imported in place of msprobe.
        timed(msprobe.with_name("python"), "-I", script, folder / side, BLOCKS, factor)
    [dump] = folder.glob("target/*/*/dump.json")
    return len(json.loads(dump.read_bytes())["data"])


def time_one_process(folder: Path, out: Path) -> float:
    arguments = (out / "api.etdb", folder / "target", folder / "reference", FAULT)
    return timed(sys.executable, "-c", ONE_PROCESS, *arguments)


def time_commands(folder: Path, out: Path) -> list[float]:
    cli, db, answer = (sys.executable, "-m", "etdb"), out / "dumps.etdb", out / "accuracy.json"
    seconds = [timed(*cli, "load", db, folder / side) for side in ("target", "reference")]
    options = ("--format", "json", "-o", answer)
    seconds.append(timed(*cli, "accuracy", db, "target", "reference", *options))
    causes = [row["module"] for row in json.loads(answer.read_bytes()) if row["cause"]]
    if causes != [FAULT]:
        sys.exit(f"etdb names {causes} as the cause, not {FAULT}")
    return seconds


def time_msprobe(msprobe: Path, folder: Path, out: Path) -> float:
    target, reference = (next(folder.glob(f"{side}/*/*")) for side in ("target", "reference"))
    seconds = timed(msprobe, "graph_visualize", "-tp", target, "-gp", reference, "-o", out, "-oc")
    if not list(out.glob("*.vis*")):
        sys.exit("msprobe wrote no result")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("msprobe", type=Path, help="the path of msprobe's executable")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    compile_etdb()
    ours, commands, theirs = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(f"{record(options.msprobe, folder):,} nodes in each dump")
        for _ in range(options.repeats):
            out = Path(tempfile.mkdtemp(dir=folder))
            ours.append(time_one_process(folder, out))
            steps = time_commands(folder, out)
            commands.append(sum(steps))
            theirs.append(time_msprobe(options.msprobe, folder, out))
            print(
                f"one process {ours[-1]:.2f} s, "
                f"three commands {' + '.join(f'{step:.2f}' for step in steps)} s, "
                f"msprobe {theirs[-1]:.2f} s, load average {os.getloadavg()[0]:.1f}"
            )
    ratio, ratio_of_commands = (
        statistics.median(theirs) / statistics.median(times) for times in (ours, commands)
    )
    print(f"as three commands, etdb is {ratio_of_commands:.2f} times as fast")
    print(f"as one process, etdb is {ratio:.2f} times as fast; the target is {TARGET_RATIO}")
    sys.exit(ratio < TARGET_RATIO)


if __name__ == "__main__":
    main()
