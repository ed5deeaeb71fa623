"""Fill one database with 1,000 runs, and see what has become slower.

Run it from the top of the checkout: python -m benchmarks.farm [POSTGRESQL-URL]
Times are of calls inside one process: a command's start-up would hide any growth.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sqlalchemy as sa

import etdb
from benchmarks.measuring import measure

MAX_GROWTH = 1.5
REPEATS = 15


class Farm:
    """Load one real profile again and again, each time as another run."""

    def __init__(self, folder: Path, events: int, layers: int) -> None:
        options = (f"--events={events}", f"--layers={layers}")
        measure(sys.executable, "-m", "benchmarks.inputs.workload", folder, *options)
        self._build = [folder / "model.etrecord", folder / "model.pte"]
        self._dump = (folder / "run.etdp").read_bytes()

    def start(self, location: str | Path) -> etdb.Database:
        db = etdb.connect(location)
        db.load(self._build, model="net")
        return db

    def load(self, db: etdb.Database, number: int) -> None:
        # Bytes after its end give the dump another hash, and change nothing else.
        dump = self._dump + number.to_bytes(8, "little")
        tags = {"commit": number // 4, "device": f"phone{number % 4}"}
        db.load(dump, model="net", run=f"run{number}", tags=tags)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def growth(what: str, pairs: list[tuple[float, float]]) -> float:
    """Compare paired times. They alternated, so other load on the machine affects both alike."""
    small, large = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"{what}: {small * 1e3:.1f} ms against {large * 1e3:.1f} ms, {large / small:.2f} times")
    return large / small


def reads_samples(call: Callable[[], object]) -> bool:
    statements: list[str] = []

    def keep(connection: object, cursor: object, statement: str, *rest: object) -> None:
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", keep)
    call()
    sa.event.remove(sa.Engine, "before_cursor_execute", keep)
    return any("sample." in statement or "FROM sample" in statement for statement in statements)


def describe(db: etdb.Database, location: str | Path, farm: Farm, runs: int) -> None:
    load = statistics.median(seconds(partial(farm.load, db, n)) for n in range(runs - 5, runs))
    latency = min(seconds(partial(db.latency, "net@run0", by="module")) for _ in range(5))
    history = min(seconds(partial(db.history, by="device")) for _ in range(3))
    size = location.stat().st_size if isinstance(location, Path) else _size_on_server(db)
    remove = seconds(partial(db.remove, f"net@run{runs - 1}"))
    farm.load(db, runs - 1)
    print(
        f"{runs:,} runs, {size / 1e6:,.0f} MB: load {load:.2f} s, latency {latency:.3f} s, "
        f"history {history:.2f} s, remove {remove:.1f} s",
        flush=True,
    )


def _size_on_server(db: etdb.Database) -> int:
    tables = "from pg_class where relkind = 'r' and relnamespace = current_schema()::regnamespace"
    return int(db.sql(f"select sum(pg_total_relation_size(oid)) as bytes {tables}").bytes[0])


def meets_targets(db: etdb.Database, farm: Farm, folder: Path, runs: int) -> bool:
    alone, nine = farm.start(folder / "alone.etdb"), farm.start(folder / "nine.etdb")
    farm.load(alone, 0)
    for number in range(9):
        farm.load(nine, number)
    loads = []
    for number in range(runs, runs + REPEATS):
        tenth = etdb.connect(shutil.copy(folder / "nine.etdb", folder / "ten.etdb"))
        farm.load(tenth, 0)  # It is there already. This only brings the copy to the disk.
        loads.append(tuple(seconds(partial(farm.load, each, number)) for each in (tenth, db)))
    asks = [partial(each.latency, "net@run0", by="module") for each in (alone, db)]
    latencies = [tuple(map(seconds, asks)) for _ in range(REPEATS)]
    ratios = [
        growth("the tenth load and the last", loads),
        growth("latency alone and in all", latencies),
    ]
    is_read = reads_samples(partial(db.history, by="device"))
    print(f"history reads {'the' if is_read else 'no'} samples")
    assert reads_samples(partial(db.latency, "net@run0", warmup=1)), "the check cannot see any"
    return max(ratios) <= MAX_GROWTH and not is_read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", help="an empty PostgreSQL database; by default, a file")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--events", type=int, default=10_000, help="in each run")
    parser.add_argument("--layers", type=int, default=2, help="of the model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        farm, location = (
            Farm(folder, options.events, options.layers),
            options.url or folder / "farm.etdb",
        )
        db, loaded = farm.start(location), 0
        for runs in (options.runs // 100, options.runs // 10, options.runs):
            for number in range(loaded, runs - 5):
                farm.load(db, number)
            describe(db, location, farm, runs)
            loaded = runs
        sys.exit(not options.url and not meets_targets(db, farm, folder, options.runs))


if __name__ == "__main__":
    main()
