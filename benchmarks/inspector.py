"""Run etdb and ExecuTorch's Inspector side by side on real dumps, and hold etdb to its targets.

`make bench` runs this. The files are made on the first run, and kept in FOLDER.
"""

import argparse
import sqlite3
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.measuring import (
    BIN,
    MIB,
    Cost,
    compile_etdb,
    etdb_in,
    first_release,
    measure,
    typical,
)
from benchmarks.targets import Targets
from etdb.queries.latency import LATENCY_BY

SIZES = {"100k": 100_000, "1m": 1_000_000, "10m": 10_000_000}
PARTS = (*SIZES, "release", "help", "record")
INSPECTOR = """
import sys
from executorch.devtools import Inspector
Inspector(etdump_path=sys.argv[1], etrecord=sys.argv[2]).to_dataframe()
"""


class Bench(Targets):
    def __init__(self, folder: Path, repeats: int) -> None:
        super().__init__()
        self.folder = folder
        self.repeats = repeats
        self.database = folder / "bench.etdb"

    def files(self, size: str) -> list[Path]:
        dump = self.folder / f"{size}.etdp"
        if not dump.exists():
            made = self.folder / "made"
            measure(
                sys.executable, "-m", "benchmarks.inputs.workload", made, f"--events={SIZES[size]}"
            )
            for name in ("model.etrecord", "model.pte"):
                (made / name).replace(self.folder / name)
            (made / "run.etdp").replace(dump)
        return [self.folder / "model.etrecord", self.folder / "model.pte", dump]

    def load(self, *files: Path, command: Sequence[object] = (BIN / "etdb",)) -> Cost:
        self.database.unlink(missing_ok=True)
        return measure(*command, "load", self.database, *files)

    def side_by_side(self, size: str) -> tuple[Cost, Cost]:
        """Time both alternately, so that other load on the machine affects them alike."""
        record, program, dump = self.files(size)
        ours, theirs = [], []
        for _ in range(self.repeats):
            theirs.append(measure(sys.executable, "-c", INSPECTOR, dump, record))
            ours += [self.load(record, program, dump) for _ in range(3)]
        print(f"{size} events: Inspector {typical(theirs)}; etdb load {typical(ours)}")
        return typical(ours), typical(theirs)

    def part_100k(self) -> None:
        ours, theirs = self.side_by_side("100k")
        self.hold("times as fast, 100k", theirs.seconds / ours.seconds, least=15)

    def part_1m(self) -> None:
        ours, theirs = self.side_by_side("1m")
        self.hold("times as fast, 1m", theirs.seconds / ours.seconds, least=30)
        self.hold("peak MiB, 1m", ours.peak_bytes / MIB, most=250)
        with closing(sqlite3.connect(self.database)) as connection:
            [(samples,)] = connection.execute("select count(*) from sample")
        self.hold("bytes a sample, whole file", self.database.stat().st_size / samples, most=25)
        for by in (by for by in LATENCY_BY if by != "iteration"):
            command = (BIN / "etdb", "latency", self.database, "--by", by)
            asking = typical([measure(*command) for _ in range(3)])
            what = f"latency by {by} ({asking.seconds:.2f} s), times as fast"
            self.hold(what, theirs.seconds / asking.seconds, least=40)

    def part_10m(self) -> None:
        turns = [[self.load(*self.files(n)) for n in ("1m", "10m")] for _ in range(self.repeats)]
        small, large = map(typical, zip(*turns, strict=True))
        print(f"10m events: etdb load {large}")
        self.hold("times as long as 1m", large.seconds / small.seconds, most=12)
        self.hold("peak MiB, 10m, mapped pages included", large.peak_bytes / MIB, most=600)

    def part_release(self) -> None:
        """Hold a load to the first release's time. Each pair is taken back to back."""
        commands = etdb_in(), first_release(self.folder)
        for size in ("100k", "1m"):
            files = self.files(size)
            turns = [
                [self.load(*files, command=command) for command in commands]
                for _ in range(3 * self.repeats)
            ]
            now, then = map(typical, zip(*turns, strict=True))
            print(f"{size} events: the first release {then}; etdb load {now}")
            ratio = statistics.median(new.seconds / old.seconds for new, old in turns)
            self.hold(f"times as long as the first release, {size}", ratio, most=1)

    def part_help(self) -> None:
        command = [sys.executable, "-X", "importtime", BIN / "etdb", "--help"]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in lines.splitlines()}
        print(f"etdb --help: {measure(BIN / 'etdb', '--help')}")
        heavy = imported & {"pandas", "sqlalchemy", "alembic"}
        self.hold("of pandas, SQLAlchemy and Alembic, it imports", len(heavy), most=0)

    def part_record(self) -> None:
        record = self.folder / "large.etrecord"
        if not record.exists():
            measure(sys.executable, "-m", "benchmarks.inputs.large_record", record)
        cost = self.load(record)
        print(f"a record of {record.stat().st_size / 1e9:.1f} GB: etdb load {cost}")
        self.hold("peak MiB, large record", cost.peak_bytes / MIB, most=300)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are, or are to be made")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    compile_etdb()
    bench = Bench(options.folder, options.repeats)
    for part in options.only:
        getattr(bench, f"part_{part}")()
    bench.exit()


if __name__ == "__main__":
    main()
