"""Measure what the report's graph costs: the time to build and lay it out, and its size.

With no database, it uses a synthetic record of 20,000 operators.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import etdb
from benchmarks.graph_size import write_record
from etdb.diagram.build import diagrams
from etdb.findings.answer import findings
from etdb.gc_pause import collector_paused
from etdb.notes import collect_notes
from etdb.overview import Overview
from etdb.report.colours import Palette
from etdb.report.graph.encoding import encode, packed

OPERATORS = 20_000


def cpu_seconds() -> float:
    """Return the CPU time of this process and of its children, such as Graphviz's."""
    return sum(os.times()[:4])


def measure(db: etdb.Database, name: str | None, repeats: int) -> str:
    building, encoding = [], []
    with db._store.reading() as connection, collect_notes():
        overview = Overview(connection, name, None)
        found = findings(overview)  # The report has these anyway.
        for _ in range(repeats):
            with collector_paused():
                start = cpu_seconds()
                built = diagrams(overview, found)
                middle = cpu_seconds()
                methods = [encode(diagram, Palette()) for diagram in built]
                size = sum(len(packed(method)) for method in methods)
                building.append(middle - start)
                encoding.append(cpu_seconds() - middle)
    nodes, layouts = (sum(len(m[key]) for m in methods) for key in ("nodes", "layouts"))
    return (
        f"{nodes:,} nodes, {layouts:,} layouts: {statistics.median(building):.2f} s to build, "
        f"{statistics.median(encoding):.2f} s to lay out and pack, {size / 1e3:,.0f} kB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", nargs="?")
    parser.add_argument("name", nargs="?")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        etdb.connect(given.database or Path(folder, "graph.etdb")) as db,
    ):
        if given.database is None:
            write_record(Path(folder, "large.etrecord"), OPERATORS)
            db.load(Path(folder, "large.etrecord"))
        print(measure(db, given.name, given.repeats))


if __name__ == "__main__":
    main()
