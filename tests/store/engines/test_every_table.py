"""Every table of the schema survives a merge, a removal and the exports, on both engines.

The rows are those of the newest database in `tests/releases`, which a new table has to join.
"""

import csv
import shutil

import pyarrow.dataset as ds
import pytest

from etdb.export.parquet.stored_rows import OF_BUILD, OF_RUN
from etdb.store.schema import metadata
from etdb.store.views import view_names
from tests.docs.pages import ROOT, read
from tests.releases.sample import released
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

#: The tables whose rows a Parquet data set holds in another shape, and under which name.
RESHAPED = {
    "build": ["model"],
    "run": ["run", "tag"],
    "iteration": ["iteration", "pattern"],
    "event": ["event", "event_operator"],
    "sample": ["sample"],
    "tensor": ["tensor", "logged_value"],
    "failure": ["run_failure"],
    "comparison": ["comparison"],
    "operator": ["operator", "source", "stage", "method"],
    "weight": ["byte_range", "byte_use", "named_data"],
    "planned_tensor": ["program_tensor"],
}
#: Those that it leaves out, by the reason.
LEFT_OUT = {
    "bytes, which are for etdb or a backend to decode": [
        *("blob", "blob_piece", "piece", "sample_metadata", "compile_spec", "attachment"),
    ],
    "which file a row came from": ["artifact", "artifact_part", "program", "data_file"],
    "the wiring of a graph, for which there is Model Explorer": [
        *("graph", "subgraph", "value", "edge", "symbol", "operator_text", "operator_origin"),
    ],
    "what the link step reads or ties together, whose results are in other tables": [
        *("mapped_instruction", "mapped_handle", "instruction_operator", "instruction_tensor"),
        *("backend_op", "test_case", "iteration_case"),
    ],
}
AS_STORED = [path[0].name for path in (*OF_BUILD, *OF_RUN)]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return shutil.copy(released()[-1], tmp_path_factory.mktemp("full"))


@pytest.fixture(scope="module")
def wanted(full):
    rows = canonical_rows(full)
    assert [name for name in metadata.tables if not rows[name]] == []
    return rows


def test_parquet_holds_each_table_or_has_a_reason_not_to():
    groups = [AS_STORED, *RESHAPED.values(), *LEFT_OUT.values()]
    assert sorted(name for names in groups for name in names) == sorted(metadata.tables)
    page = read(ROOT / "docs" / "export.md")
    assert [name for name in (*AS_STORED, *RESHAPED) if f"`{name}`" not in page] == []


def assert_csv_is_whole(db, folder, wanted):
    counts = {}
    for path in db.export(folder):
        with path.open(encoding="utf-8-sig", newline="") as file:
            counts[path.stem] = len(list(csv.DictReader(file)))
    assert [view for view in view_names() if not counts.pop(view)] == []
    assert counts == {name: len(rows) for name, rows in wanted.items()}


def assert_parquet_is_whole(db, folder, wanted):
    db.export(folder, to="parquet")
    tables = {
        path.name: ds.dataset(path, partitioning="hive").to_table() for path in folder.iterdir()
    }
    assert tables.keys() == {*AS_STORED, *RESHAPED}
    assert [name for name, table in tables.items() if not len(table)] == []
    for name in (*AS_STORED, "comparison"):
        assert len(tables[name]) == len(wanted[name]), name
        own = [c.name for c in metadata.tables[name].c if c.name != "id" and not c.foreign_keys]
        stored = [{column: row[column] for column in own} for row in wanted[name]]
        assert sorted(tables[name].select(own).to_pylist(), key=repr) == sorted(stored, key=repr)


@pytest.mark.slow
def test_every_row_is_merged_exported_and_removed(full, wanted, db, db_path, tmp_path):
    db.merge(full)
    assert_same_rows(canonical_rows(db_path), wanted)
    assert_csv_is_whole(db, tmp_path / "tables", wanted)
    assert_parquet_is_whole(db, tmp_path / "set", wanted)

    # A run takes its own rows and no others, so merging it back restores everything.
    db.remove("*@*", older_than="0d")
    left = snapshot(db_path)
    assert not left["run"] and len(left["model"]) == len(wanted["model"])
    db.merge(full)
    assert_same_rows(canonical_rows(db_path), wanted)

    db.remove("*", older_than="0d")
    assert [name for name, rows in snapshot(db_path).items() if rows] == []
