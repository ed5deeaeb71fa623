"""The Parquet data set, read by DuckDB."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import etdb
from etdb.export import parquet as parquet_export
from etdb.export.parquet import data_set
from tests.docs.pages import ROOT, SAMPLE, code_blocks, read
from tests.support.cases import DATA

PAGE = read(ROOT / "docs" / "export.md")
VIEWS, DOCUMENTED = code_blocks(PAGE, "sql")


@pytest.fixture
def out(tmp_path, monkeypatch):
    (tmp_path / "set").mkdir()
    monkeypatch.chdir(tmp_path / "set")
    return tmp_path / "set"


def ask(query):
    with duckdb.connect() as connection:
        connection.execute(VIEWS)
        for table in {path.name for path in Path().iterdir()} - {"run", "event", "sample"}:
            connection.execute(VIEWS.splitlines()[0].replace("run", table))
        return connection.execute(query).df()


@pytest.mark.parametrize("case", ["multi_method", "control_flow", "counter_wrap"])
def test_the_documented_query_gives_etdbs_figures(db, out, case):
    db.load(DATA / case, tags={"device": "pixel"})
    db.export(out, to="parquet")
    ours, theirs = db.latency(by="method").sort_values("method"), ask(DOCUMENTED)
    assert list(theirs.method) == list(ours.method)
    assert set(theirs.device) == {"pixel"}
    assert list(theirs.iterations) == list(ours["count"])
    for column in ("mean_ms", "p50_ms"):
        assert list(theirs[column]) == pytest.approx(list(ours[column]))


def test_modules_and_delegation_are_etdbs(db, out):
    db.load(SAMPLE)
    db.export(out, to="parquet")
    table = db.latency(by="module")
    with_own_time = table[(table.max_ms > 0) | table.resolution_ms.notna()]
    ours = with_own_time.set_index("module").p50_ms.to_dict()
    summary = ask("select name, p50_ms from summary where grouped_by = 'module'")
    assert summary.set_index("name").p50_ms.to_dict() == ours
    [median] = ask(
        "select median(duration_ms) as ms from sample join event using (run_key, event)"
        " where module = 'backbone.context.conv'"
    ).ms
    assert median == pytest.approx(ours["backbone.context.conv"])
    left = ask("from operator join run using (build_key) where is_linked and not is_delegated")
    assert list(left.op) == list(db.fallbacks().op)


def test_machines_write_side_by_side_and_a_run_counts_once(out, tmp_path):
    """Each database has the same row ids, model name and run name."""
    cases = [SAMPLE, DATA / "multi_method", DATA / "control_flow", SAMPLE]
    machines = [etdb.connect(tmp_path / f"{number}.etdb") for number in range(len(cases))]
    for machine, case in zip(machines, cases, strict=True):
        machine.load(case, model="m")
    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(lambda machine: machine.export(out, to="parquet"), machines))
    counts = ask(
        "select count(*) as n from sample join event using (run_key, event)"
        " join iteration using (run_key, iteration) join run using (run_key)"
        " join build using (build_key) group by run_key"
    )
    wanted = [machine.sql("select count(*) as n from sample").n[0] for machine in machines[:3]]
    assert sorted(counts.n) == sorted(wanted)
    assert not list(out.rglob(".*"))


def test_every_kind_of_run_has_the_same_types_and_the_documented_columns(db, out):
    db.load(DATA / "console_log", model="007")
    db.load(DATA / "msprobe" / "overflow" / "target", model="../é=1")
    db.load(DATA / "addmul_demo")
    paths = db.export(out, to="parquet")
    assert sorted(paths) == sorted(out.rglob("*.parquet"))
    for table in out.iterdir():
        [schema] = {pq.read_schema(path).remove_metadata() for path in table.glob("*/*")}
        rows = [line.split("|") for line in PAGE.splitlines() if "_key` |" in line]
        [row] = [cells for cells in rows if f"`{table.name}`" in cells[1]]
        assert set(row[4].split("`")[1::2]) <= set(schema.names)
    runs = ask("from run order by model")
    assert list(runs.model) == ["../é=1", "007"]
    assert list(runs.loaded_at) == list(pd.to_datetime(db.models().loaded_at[:2]))
    assert ask("select count(duration_ms) as n from sample").n[0] == 0  # Cycles of no known rate.
    tensors = ask("select count(node) as n from tensor join iteration using (run_key, iteration)")
    recorded = db.sql("select id from tensor where coalesce(graph_id, operator_id) is not null")
    assert tensors.n[0] == len(recorded) > 0


def test_only_a_row_group_is_held_at_a_time(db, out, monkeypatch):
    monkeypatch.setattr(data_set, "_BATCH_ROWS", 50)
    monkeypatch.setattr(parquet_export, "_ROWS_IN_A_GROUP", 100)
    db.load(SAMPLE)
    db.export(out, to="parquet")
    [file] = out.glob("sample/*/*")
    groups = pq.read_metadata(file)
    assert [groups.row_group(n).num_rows for n in range(groups.num_row_groups)] == [100] * 4 + [82]


def test_a_name_narrows_it(db, out):
    db.load(SAMPLE, model="a")
    db.load(SAMPLE, model="b")
    db.export(out, "b@run", to="parquet")
    assert list(ask("from run").model) == ["b"]


def test_a_machine_without_the_record_erases_no_operator(db, out, tmp_path):
    db.load(SAMPLE, model="m")
    db.export(out, to="parquet")
    device = etdb.connect(tmp_path / "device.etdb")
    device.load(SAMPLE / "model.pte", model="m")
    device.export(out, to="parquet")
    assert len(ask("from operator")) == len(db.sql("select id from operator")) > 0


@pytest.mark.parametrize(
    ("files", "options", "lacking"),
    [
        (["run.etdp"], {"clock_hz": 1e6}, "graph and program"),
        (["run.etdp", "model.pte"], {"clock_hz": 1e6}, "graph"),
        (["run.etdp", "model.pte", "model.etrecord"], {}, "clock rate"),
    ],
)
def test_a_run_is_replaced_only_by_one_that_knows_as_much(db, out, caplog, files, options, lacking):
    device = etdb.connect(out.parent / "device.etdb")
    device.load(*(SAMPLE / name for name in files), model="m", time_unit="cycles", **options)
    device.export(out, to="parquet")
    db.load(SAMPLE, model="m", time_unit="cycles", clock_hz=1e6, tags={"device": "pixel"})
    paths = db.export(out, to="parquet")
    assert list(ask(DOCUMENTED).device) == ["pixel"]
    before = {path: path.read_bytes() for path in paths if "run_key" in path.parent.name}
    assert not before.keys() & set(device.export(out, to="parquet"))
    assert before == {path: path.read_bytes() for path in before}
    assert f"m@run (with its {lacking})" in caplog.text


def test_a_damaged_file_is_replaced(db, out):
    db.load(SAMPLE, model="m")
    for path in db.export(out, to="parquet"):
        path.write_bytes(b"PAR1")
    db.export(out, to="parquet")
    assert list(ask("from run").model) == ["m"]


def test_a_logged_value_has_its_instruction(db, out):
    db.load(DATA / "cnn_xnnpack")
    db.export(out, to="parquet")
    ours = db.sql("select instruction_position as i from logged_value order by tensor_id").i
    theirs = ask("select instruction from tensor").instruction
    assert list(theirs.dropna()) == list(ours.dropna()) != []


def test_weights_and_the_memory_plan_are_etdbs(db, out):
    db.load(SAMPLE)
    db.export(out, to="parquet")
    sizes = db.size(by="tensor").set_index("tensor")
    weights = ask("select names[1] as name, size_bytes, dtype from weight where len(names) = 1")
    assert len(weights) > 5
    assert list(sizes.bytes[weights.name]) == list(weights.size_bytes)
    assert list(sizes.dtype[weights.name]) == list(weights.dtype)
    ours = db.memory(by="tensor").sort_values("tensor")
    theirs = ask("from planned_tensor join arena using (build_key, method) order by tensor")
    assert list(theirs.name) == list(ours.name)
    assert list(theirs.size_bytes) == list(ours.bytes)


def test_a_machine_without_the_ptd_erases_no_weight(db, out, tmp_path, caplog):
    db.load(DATA / "external_weights", model="m")
    db.export(out, to="parquet")
    device = etdb.connect(tmp_path / "device.etdb")
    device.load(*(DATA / "external_weights").glob("model.[ep]t[er]*"), model="m")
    device.export(out, to="parquet")
    assert len(ask("from weight where file like '%.ptd'")) > 0
    assert "m (with its .ptd)" in caplog.text


def test_a_comparison_joins_both_of_its_runs(db, out):
    for side in ("reference", "target"):
        db.load(DATA / "msprobe" / "tensor_mode" / side, model=side)
    nodes = db.accuracy("target", "reference", by="node", save=True)
    db.export(out, to="parquet")
    cause = ask(
        "select run.model, reference.model as reference, node from node_result"
        " join comparison using (run_key, comparison) join run using (run_key)"
        " join run as reference on reference.run_key = reference_run_key where is_cause"
    )
    assert cause.to_numpy().tolist() == [["target", "reference", *nodes.node[nodes.cause]]]
