"""A database of format 0001 with the files that an upgrade cannot complete from their rows.

`0001.gaps.gz` was written by this module with the first release on the path, from any other folder:
PYTHONPATH=FIRST_RELEASE python tests/releases/gaps.py
"""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import etdb

STORED = Path(__file__).with_name("0001.gaps.gz")
DATA = Path(__file__).parents[1] / "data"


def files(folder):
    """Each model's files. The last is the one to load again."""
    steps, vulkan = DATA / "backends" / "method_step", DATA / "reasons" / "vulkan"
    logs = (DATA / "backends" / "arm_runner" / "1.4.1-u85.log", DATA / "console_log/console.log")
    (folder / "board.log").write_bytes(b"".join(log.read_bytes() for log in logs))
    (folder / "partitioner.log").write_text(
        "WhyNoPartition: Node add was not partitioned because invalid dtype.\n"
        + (vulkan / "partitioner.log").read_text()
    )
    return {
        "steps": [steps / "stepped.etdp"],
        "reasons": [vulkan / "model.etrecord", folder / "partitioner.log"],
        "counters": [folder / "board.log"],
        "program": [DATA / "cnn_xnnpack" / name for name in ("run.etdp", "model.pte")],
    }


def fill(db, folder, tensors_module):
    """The program counts as large, so that only its path is stored."""
    for model, own in files(folder).items():
        limit = 0 if model == "program" else 1 << 30
        with mock.patch(f"{tensors_module}.STORED_FILE_BYTES", limit):
            db.load(*own, model=model, tags={"kept": "yes"})
    # Neither release stores anything of its values, but only a later one notes that it has them.
    db.load((DATA / "cnn_xnnpack" / "run.etdp").read_bytes(), model="no_buffer", time_unit="us")


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gaps.etdb")
        fill(etdb.connect(path), Path(folder), "etdb.ingest.tensors")
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            for table in ("artifact", "blob"):
                statement = f"update {table} set path = replace(path, ?, '/gone')"
                connection.executemany(statement, [[folder], [str(DATA)]])
            connection.execute("vacuum")
        STORED.write_bytes(gzip.compress(path.read_bytes()))


if __name__ == "__main__":
    main()
