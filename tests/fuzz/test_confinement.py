"""An input cannot make etdb read or write outside its folder, nor run anything."""

import json
import shutil

import pytest

import etdb
from tests.fuzz import bad_files as bad
from tests.fuzz.mutators import zipped
from tests.support.cases import files

TENSORS = "step0/rank0/dump_tensor_data"
TENSOR = bad.saved(bad.tensor_pickle((1,), (1,)))


def dump_naming(data_name):
    return bad.msprobe_output(bad.tensor_entry(data_name=data_name)) | {f"{TENSORS}/a.pt": TENSOR}


def test_a_tensor_inside_the_folder_is_read(db, write):
    db.load(write(dump_naming("a.pt")))
    assert len(db.sql("select 1 from tensor where blob_id is not null")) == 1


@pytest.mark.parametrize("way", ["relative", "absolute", "linked file", "linked folder"])
def test_a_data_name_cannot_lead_outside(db, write, way):
    outside = write(TENSOR, "private/a.pt")
    names = {"relative": "../../../../private/a.pt", "absolute": str(outside)}
    folder = write(dump_naming(names.get(way, "a.pt")))
    if way == "linked file":
        (folder / TENSORS / "a.pt").unlink()
        (folder / TENSORS / "a.pt").symlink_to(outside)
    if way == "linked folder":
        shutil.rmtree(folder / TENSORS)
        (folder / TENSORS).symlink_to(outside.parent)
    with pytest.raises(etdb.InputError, match="leads outside"):
        db.load(folder)


def test_a_debug_buffer_that_links_outside_is_read_only_if_it_is_named(db, write):
    dump, buffer = files("multi_output", "run.etdp", "run.debug.bin")
    folder = write({"run.etdp": dump.read_bytes()})
    (folder / "run.debug.bin").symlink_to(buffer)
    db.load(folder, model="found")
    assert db.sql("select 1 from logged_value").empty
    db.load(folder / "run.etdp", model="named", debug_buffer=folder / "run.debug.bin")
    assert not db.sql("select 1 from logged_value").empty


def test_the_names_of_members_are_never_paths(db, write, tmp_path, monkeypatch):
    graph = bad.members("addmul_demo/model.etrecord")[bad.EDGE]
    file = write(bad.record({"../up/f": graph, f"{tmp_path}/absolute/f": graph}), "in/a.etrecord")
    monkeypatch.chdir(file.parent)
    db.load(file)
    assert {path.name for path in tmp_path.rglob("*")} == {"in", "a.etrecord", "test.etdb"}


def test_a_weight_of_a_pt2_is_looked_for_only_in_the_zip(db, write):
    held = bad.members("external_weights/model.pt2")
    [table] = (name for name in held if name.endswith("weights_config.json"))
    outside = str(write(bytes(1 << 16), "private"))
    entries = json.loads(held[table])["config"]
    config = {name: entry | {"path_name": outside} for name, entry in entries.items()}
    with pytest.raises(etdb.InputError, match="has no member"):
        db.load(write(zipped(held | {table: json.dumps({"config": config})})))


@pytest.mark.parametrize("place", ["weights", "inputs", "msprobe"])
def test_a_pickle_that_names_a_function_does_not_run_it(load, tmp_path, place):
    mark = str(tmp_path / "ran").encode()
    call = b"cos\nmkdir\n(X" + len(mark).to_bytes(4, "little") + mark + b"tR"
    content = {
        "weights": bad.record({bad.WEIGHTS: bad.saved_dict(call)}),
        "inputs": bad.record({"representative_inputs": bad.saved(call)}),
        "msprobe": dump_naming("b.pt") | {f"{TENSORS}/b.pt": bad.saved(call)},
    }
    assert "the pickle names 'os.mkdir'" in load(content[place])
    assert not (tmp_path / "ran").exists()
