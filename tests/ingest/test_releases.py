"""Files of every age load, and say what they can."""

import json
import struct

import pytest

import etdb
from etdb.ingest.decoding.flatbuffer import root_table
from etdb.ingest.decoding.span import Span
from tests.support.cases import DATA, files
from tests.support.old_files import record_of_0_7
from tests.support.record_files import EDGE, members, zipped
from tests.support.rows import snapshot

RELEASES = sorted(path.name for path in [*DATA.glob("et[01].*"), *DATA.glob("legacy_*")])
MAPS = ("debug_handle_map", "delegate_map", "instruction_id_to_num_outs_map")


def record(case, without=(), **more):
    kept = {name: item for name, item in members(case).items() if not name.startswith(without)}
    return zipped(kept | more).read()


def delegation(db, name):
    return db.delegation(name).values.tolist()


@pytest.mark.parametrize("case", RELEASES)
def test_a_release_loads_twice_without_change(db, db_path, case):
    db.load(DATA / case)
    before = snapshot(db_path)
    db.load(DATA / case)
    assert snapshot(db_path) == before
    assert len(db.tests())


@pytest.mark.parametrize("others", [(), ("model.pte", "model.pt2", "run.etdp")])
def test_a_record_of_0_7(db, others):
    db.load(DATA / "et1.0.1_cnn/model.etrecord", model="new")
    db.load(record_of_0_7(), [DATA / "et1.0.1_cnn" / name for name in others], model="old")
    assert delegation(db, "old") == delegation(db, "new")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "others",
    [(), ("model.pte",), ("model.etrecord",), ("model.etrecord", "model.pte", "model.pt2")],
)
def test_a_record_written_after_lowering(db, others, order):
    db.load(DATA / "lowered_record/model.etrecord", model="before")
    for file in files("lowered_record", "extra/after_lowering.etrecord", *others)[::order]:
        db.load(file, model="after")
    assert delegation(db, "after") == delegation(db, "before")


def test_an_extra_graph_is_a_stage(db):
    graph = members("addmul_demo")[EDGE]
    db.load(record("addmul_demo", **{"mine/forward": graph}))
    stages = db.sql("select name, is_linked from stage order by 1").values.tolist()
    assert stages == [["aten", 0], ["edge", 1], ["mine", 0]]


def test_an_extra_graph_among_several_methods_waits_for_its_name(db, caplog):
    graph = members("multi_method")["edge_dialect_exported_program/encode"]
    data = record("multi_method", **{"mine/forward": graph})
    query = "select m.name from stage s join method m on m.id = method_id where s.name = 'mine'"
    db.load(data, model="m")
    assert "left out the mine graph" in caplog.text
    assert db.sql(query).empty
    db.load(data, model="m", method="encode")
    assert db.sql(query)["name"].tolist() == ["encode"]


def test_without_maps_delegation_is_unknown(db, caplog):
    db.load(record("addmul_demo", without=MAPS))
    assert db.delegation(by="method")["delegated_nodes"].isna().all()
    assert "saved before lowering; load the .pte" in caplog.text


def test_without_a_graph_the_maps_still_count(db, caplog):
    db.load(record("addmul_demo", without=("exported_program", "edge_")), model="bare")
    assert "holds no graph" in caplog.text
    db.load(DATA / "addmul_demo/model.etrecord", model="whole")
    bare, whole = (db.delegation(name, by="method").iloc[0] for name in ("bare", "whole"))
    assert bare["delegated_subgraphs"] == whole["delegated_subgraphs"] == 2
    assert bare["delegated_nodes"] == whole["delegated_nodes"]


def test_an_unknown_kind_of_argument_is_kept_as_text(db):
    graph = json.loads(members("addmul_demo")[EDGE])
    node = graph["graph_module"]["graph"]["nodes"][0]
    node["inputs"].append({"name": "novel", "arg": {"as_quaternion": [1, 2]}})
    db.load(record("addmul_demo", **{EDGE: graph}), DATA / "addmul_demo/model.pte")
    query = "select arguments from operator_detail where arguments like '%novel%'"
    [arguments] = db.sql(query).arguments
    assert json.loads(arguments)["novel"] == {"text": '{"as_quaternion": [1, 2]}'}


def retagged(tag):
    """The program, with another tag on its one kernel call and on an integer that it takes."""
    data = bytearray((DATA / "addmul_demo/model.pte").read_bytes())
    (plan,) = root_table(Span.of_bytes(bytes(data))).tables(1)
    for tables, old in ((plan.tables(5)[0].tables(2), 1), (plan.tables(2), 2)):
        table = next(table for table in tables if table.union(0, "it")[0] == old)
        struct.pack_into("B", data, table._field(0), tag)
    return bytes(data)


def test_unknown_kinds_in_a_program_are_shown_as_unknown(db, caplog):
    db.load(DATA / "addmul_demo/model.etrecord", model="known")
    db.load(retagged(99), DATA / "addmul_demo/model.etrecord", model="m")
    assert "1 instruction and 1 value of unknown kind" in caplog.text
    kinds = db.sql("select kind from instruction where program_id is not null order by position")
    assert kinds["kind"].tolist() == ["delegate", "unknown", "delegate"]
    assert delegation(db, "m") == delegation(db, "known")
    with pytest.raises(etdb.InputError, match="of no kind"):
        db.load(retagged(0), model="damaged")
