"""Hold `load`, `findings` and `report` of 20,000 operators to 3 times the first release's speed.

The record and the program repeat one really exported transformer layer, which mixes XNNPACK's
delegates with portable kernels, and the dump is of ten real executions of that program: see
`inputs/large_graph.py`. Each version answers from a database that it loaded itself. Times are CPU
times of whole processes.
"""

import argparse
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from benchmarks.measuring import MIB, Cost, compile_etdb, etdb_in, first_release, measure, typical
from benchmarks.targets import Targets

COMMANDS = ("load", "findings", "report")
FILES = ("model.etrecord", "model.pte", "run.etdp")
EVENTS = """
    select count(*), count(*) filter (where id in (select event_id from event_operator))
    from event where kind in ('kernel', 'backend')
"""


class Version:
    """One version of etdb, with its own database."""

    def __init__(self, name: str, start: list[object], folder: Path) -> None:
        self.name, self.start, self.folder = name, start, folder
        self.database = folder / f"{name}.etdb"

    def run(self, command: str) -> Cost:
        if command == "load":
            self.database.unlink(missing_ok=True)
        rest = {
            "load": [self.folder / name for name in FILES],
            "findings": [],
            "report": ["-o", self.database.with_suffix(".html")],
        }
        return measure(*self.start, command, self.database, *rest[command])

    def check_links(self) -> None:
        with closing(sqlite3.connect(self.database)) as connection:
            [(events, linked)] = connection.execute(EVENTS)
        if not events or linked != events:
            sys.exit(f"{self.name} linked {linked:,} of {events:,} events to their operators")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are, or are to be made")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    folder = options.folder / "large_graph"
    if not all((folder / name).exists() for name in FILES):
        measure(sys.executable, "-m", "benchmarks.inputs.large_graph", folder)
    compile_etdb()
    versions = (
        Version("now", etdb_in(), folder),
        Version("first_release", first_release(options.folder), folder),
    )
    for version in versions:
        if "load" not in options.only and not version.database.exists():
            version.run("load")
    targets = Targets()
    for command in options.only:
        turns = [[version.run(command) for version in versions] for _ in range(options.repeats)]
        now, before = map(typical, zip(*turns, strict=True))
        for version, cost in zip(versions, (now, before), strict=True):
            version.check_links()
            peak = cost.peak_bytes / MIB
            print(f"{command}, {version.name}: {cost.cpu_seconds:.2f} s of CPU, {peak:,.0f} MiB")
        targets.hold(f"{command}, times as fast", before.cpu_seconds / now.cpu_seconds, least=3)
    targets.exit()


if __name__ == "__main__":
    main()
