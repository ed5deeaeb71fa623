"""msprobe's dump folders, against what msprobe itself made of them."""

import json
import math
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import etdb
from etdb.ingest.rows import tensors
from tests.support.cases import DATA, expected, files
from tests.support.snapshots import stored, values_of

CASES = sorted(path.name for path in (DATA / "msprobe").iterdir())
LINEAR = "Functional.linear.0.forward"
EMBED = "Module.embed.Linear.forward.0"
NAME = "target@target"


def target(case):
    return DATA / "msprobe" / case / "target"


@pytest.fixture
def rank(tmp_path):
    """The one rank of a dump with tensors, to edit."""
    return shutil.copytree(target("tensor_mode"), tmp_path / "target") / "step0" / "rank0"


def edit(path, change):
    document = json.loads(path.read_bytes())
    path.write_text(json.dumps(change(document) or document))


def set_output(rank, **fields):
    edit(rank / "dump.json", lambda dump: dump["data"][LINEAR]["output"][0].update(fields))


@pytest.mark.parametrize("case", [case for case in CASES if case != "level_L1"])
def test_the_hierarchy_is_msprobes(db, db_path, case):
    db.load(target(case))
    runs = expected(f"msprobe/{case}")["runs"].values()
    nodes = next(run["nodes"] for run in runs if "nodes" in run)
    with stored(db_path, NAME) as snapshots:
        found = {(s.iteration, n.name): n.parent.name for s in snapshots for n in s.nodes}
    assert found == {(n["step"], n["name"]): n["parent"] for n in nodes if n["parent"]}
    for snapshot in snapshots:
        places = {node: place for place, node in enumerate([*snapshot.nodes, snapshot.root])}
        assert all(places[node] < places[node.parent] for node in snapshot.nodes)


def test_without_modules_the_apis_are_one_collection(db, db_path):
    db.load(target("level_L1"))
    with stored(db_path, NAME) as [snapshot]:
        assert [node.name for node in snapshot.root.children] == ["Apis_Between_Modules.0"]
    rows = expected("msprobe/level_L1")["runs"]["plain"]["rows"]
    recorded = {row["name"] for row in rows}
    assert set(values_of(snapshot)) <= recorded
    assert {name for name in recorded if ".forward." in name} <= set(values_of(snapshot))


@pytest.mark.parametrize("case", ["overflow", "md5_mode"])
def test_what_was_recorded_comes_back_exactly(db, db_path, case):
    db.load(target(case))
    data = json.loads((target(case) / "step0/rank0/dump.json").read_bytes())["data"]
    with stored(db_path, NAME) as [snapshot]:
        values = values_of(snapshot)
    assert [node.name for node in snapshot.nodes if node.kind != "collection"] == list(data)
    for node, entry in data.items():
        for position, want in enumerate(entry.get("output", [])):
            if want:
                value = values[f"{node}.output.{position}"]
                statistics = [want[key] for key in ("Max", "Min", "Mean", "Norm")]
                np.testing.assert_equal(list(value.statistics), statistics)
                assert (value.checksum, list(value.shape)) == (want.get("md5"), want["shape"])
                assert value.requires_grad == want["requires_grad"]
    assert values["Torch.mul.0.forward.input.1"].statistics == (0.5,) * 4


def test_nan_infinity_and_unknown_stay_apart(db, db_path, rank):
    set_output(rank, Max=math.inf, Min=-math.inf, Mean=math.nan, Norm=None, data_name=None)
    db.load(rank)
    with stored(db_path, NAME) as [snapshot]:
        statistics = values_of(snapshot)[f"{LINEAR}.output.0"].statistics
    assert repr(tuple(statistics)) == "(inf, -inf, nan, None)"
    of_finite = "select max_value, mean_value, nan_count from tensor where name = ?"
    assert db.sql(of_finite, [f"{LINEAR}.output.0"]).isna().all(axis=None)


@pytest.mark.parametrize("limit", [tensors.STORED_FILE_BYTES, 0])
def test_elements_agree_with_their_statistics(db, db_path, monkeypatch, limit):
    monkeypatch.setattr(tensors, "STORED_FILE_BYTES", limit)
    monkeypatch.setattr(tensors, "STORED_PIECE_BYTES", 0)
    db.load(target("tensor_mode"))
    assert db.sql("select path from blob")["path"].notna().any() == (limit == 0)
    with stored(db_path, NAME) as [snapshot]:
        values = values_of(snapshot)
        for want in expected("msprobe/tensor_mode")["runs"]["exact"]["tensors"]:
            value = values[want["name"]]
            if value.shape is not None:
                assert value.read().shape == value.shape
                assert value.read().max() == value.statistics.max


def test_large_tensors_are_followed_when_the_dump_moves(db, rank, tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "STORED_FILE_BYTES", 0)
    monkeypatch.setattr(tensors, "STORED_PIECE_BYTES", 0)
    db.load(tmp_path / "target")
    moved = (tmp_path / "target").rename(tmp_path / "moved")
    with pytest.raises(etdb.InputError, match="load it again"):
        db.tensor(f"{LINEAR}.output.0")
    db.load(moved, model="target")
    assert db.tensor(f"{LINEAR}.output.0").shape == (5, 8)


@pytest.mark.parametrize("part", ["step1", "step1/rank0", "step1/rank0/dump.json"])
def test_a_part_of_a_dump_loads(db, part):
    db.load(target("two_steps") / part)
    assert db.models()[["model", "run", "iterations"]].values.tolist() == [["target", "target", 1]]
    assert db.sql("select step, rank from iteration").values.tolist() == [[1, 0]]


def test_steps_and_ranks_are_in_numeric_order(db, tmp_path):
    for place in ("step10/rank0", "step2/rank10", "step2/rank2"):
        shutil.copytree(target("level_L1") / "step0/rank0", tmp_path / "dump" / place)
    db.load(tmp_path / "dump")
    found = db.sql("select step, rank from iteration order by position").values.tolist()
    assert found == [[2, 2], [2, 10], [10, 0]]


def test_processes_without_ranks_are_not_mixed(db, tmp_path):
    for place in ("proc1", "proc2"):
        shutil.copytree(target("level_L1") / "step0/rank0", tmp_path / "dump/step0" / place)
    with pytest.raises(etdb.InputError, match="proc1, proc2"):
        db.load(tmp_path / "dump")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_copy_saved_on_windows_is_the_same_run(db, db_path, rank, encoding):
    for path in rank.glob("*.json"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    db.load(rank.parents[1])
    db.load(target("tensor_mode"))
    assert len(db.models()) == 1
    assert db.node(EMBED).code == "x = self.embed(x)"


def test_other_elements_make_another_run(db, rank):
    db.load(rank)
    folder = rank / "dump_tensor_data"
    shutil.copy(folder / "Torch.mul.0.forward.output.0.pt", folder / f"{LINEAR}.output.0.pt")
    db.load(rank)
    assert len(db.models()) == 2


@pytest.mark.parametrize("is_grouped", [True, False])
def test_the_source_is_the_users_frame(db, db_path, rank, is_grouped):
    if not is_grouped:
        edit(rank / "stack.json", lambda s: {n: stack for ns, stack in s.values() for n in ns})
    db.load(rank)
    with stored(db_path, NAME) as [snapshot]:
        nodes = {node.name: node for node in snapshot.nodes}
    for name in (LINEAR, EMBED, "Functional.linear.0.backward", "Module.embed.Linear.backward.0"):
        assert (nodes[name].source, nodes[name].module) == (
            "/home/user/project/models.py:32",
            "embed",
        )


@pytest.mark.parametrize("file", ["dump.json", "construct.json", "stack.json"])
def test_a_cut_file_is_refused_by_name(db, rank, file):
    db.load(target("level_L0"), model="kept")
    (rank / file).write_bytes((rank / file).read_bytes()[:500])
    with pytest.raises(etdb.InputError, match=f"{file}: not valid JSON"):
        db.load(rank.parents[1])
    assert list(db.models()["model"]) == ["kept"]


def test_parents_in_a_circle_are_refused(db, rank):
    edit(rank / "construct.json", lambda parents: parents.update({EMBED: EMBED}))
    with pytest.raises(etdb.InputError, match=r"construct\.json.*cycle"):
        db.load(rank)


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "linked folder"])
def test_a_data_name_stays_in_its_folder(db, rank, way):
    folder = rank / "dump_tensor_data"
    outside = (folder / f"{LINEAR}.output.0.pt").rename(rank / "outside.pt")
    if way == "link":
        (folder / f"{LINEAR}.output.0.pt").symlink_to(outside)
    elif way == "linked folder":
        folder.symlink_to(folder.rename(rank / "elsewhere"))
    else:
        set_output(rank, data_name="../outside.pt" if way == "parent" else str(outside))
    with pytest.raises(etdb.InputError, match="leads outside"):
        db.load(rank)


def test_a_file_that_is_no_tensor_is_refused_by_name(db, rank):
    (rank / f"dump_tensor_data/{LINEAR}.output.0.pt").write_bytes(pickle.dumps(os.getcwd, 2))
    with pytest.raises(etdb.InputError, match=r"output\.0\.pt: .*getcwd"):
        db.load(rank)


def test_missing_files_load_with_one_warning(db, db_path, rank, caplog):
    for path in rank.glob(f"dump_tensor_data/{LINEAR}.input.*"):
        path.unlink()
    set_output(rank, shape=[40])
    db.load(rank)
    [warning] = [r.message for r in caplog.records if r.levelname == "WARNING"]
    assert "4 tensors" in warning
    with stored(db_path, NAME) as [snapshot]:
        value = values_of(snapshot)[f"{LINEAR}.input.0"]
    assert value.read is None
    assert f"{LINEAR}.input.0.pt" in value.missing
    with pytest.raises(etdb.UsageError, match=r"holds float32 \[5, 8\], not float32 \[40\]"):
        db.tensor(f"{LINEAR}.output.0")


def test_tensor_files_are_not_held_open(db_path):
    script = (
        "import etdb, resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32));"
        "etdb.connect(sys.argv[1]).load(sys.argv[2])"
    )
    subprocess.run([sys.executable, "-c", script, db_path, target("tensor_mode")], check=True)


def test_the_graph_tables_show_a_step(db):
    db.load(target("two_steps"))
    operators = db.graph(verbose=True, stage="step1/rank0").set_index("Name")
    assert list(operators.index[:2]) == [EMBED, LINEAR]
    assert operators.loc[LINEAR, ["Parent Group", "Output Shapes"]].tolist() == [EMBED, [[5, 8]]]
    assert f"{EMBED}.parameters.weight" in set(db.graph(table="values")["Name"])
    assert "Apis_Between_Modules.0" in set(db.graph(table="graphs")["Name"])
    assert "[Sub Module] Block" in set(db.graph(table="summary").iloc[:, 0])
    node = db.node(LINEAR)
    assert (node.op, node.module, node.shape) == ("Functional.linear", EMBED, (5, 8))
    for name in (None, NAME):
        with pytest.raises(etdb.UsageError, match="no timings"):
            db.latency(name)


def test_a_dump_lives_beside_an_export_and_is_removed_cleanly(db):
    db.load(target("tensor_mode"), model="m")
    db.load(*files("cnn_xnnpack"), model="m")
    db.load(target("level_L0"), model="m", run="later")
    assert len(db.latency("m"))
    assert EMBED not in set(db.graph("m")["Name"])
    assert EMBED in set(db.graph("m@later")["Name"])
    assert db.tensor(f"{LINEAR}.output.0", "m@target").shape == (5, 8)
    db.load(*files("multi_output"), model="m", replace=True)
    assert {"target", "later"} < set(db.models()["run"])
    db.remove("m@target")
    db.remove("m@later")
    assert db.sql("select id from tensor where recorded_max is not null").empty
    db.remove("m")
    for table in ("stage", "graph", "operator", "iteration", "blob", "source"):
        assert db.sql(f"select id from {table}").empty
