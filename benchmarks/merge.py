"""Time `etdb merge` as a whole process: into a new file, with linking, and with nothing new."""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.measuring import BIN, measure, typical


def compare(record: Path, program: Path, dump: Path, folder: Path, repeats: int) -> None:
    contents = {"all": [record, program, dump], "build": [record, program], "dump": [dump]}
    for name, files in contents.items():
        measure(BIN / "etdb", "load", folder / name, *files, "--model=m")
    print(f"the database that is merged takes {(folder / 'all').stat().st_size / 1e6:.1f} MB")
    target = folder / "target"
    merges = {"new file": (None, "all"), "linked": ("build", "dump"), "again": ("all", "all")}
    for label, (start, other) in merges.items():
        costs = []
        for _ in range(repeats):
            target.unlink(missing_ok=True)
            if start:
                shutil.copy(folder / start, target)
            costs.append(measure(BIN / "etdb", "merge", target, folder / other))
        print(f"{label}: {typical(costs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=3, type=Path, metavar="FILE", help="record, program, dump")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(*args.files, Path(scratch), args.repeats)


if __name__ == "__main__":
    main()
