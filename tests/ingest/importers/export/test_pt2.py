"""A .pt2 in each layout, alone and beside the other files of its build."""

import io
import json
import logging

import numpy as np
import pytest
import torch
from executorch import exir
from torch import nn
from torch.export.pt2_archive._package import package_pt2

import etdb
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.export.pt2 import read_pt2
from tests.support.cases import DATA, files
from tests.support.old_files import as_torch_2_8, pt2_archive, pt2_of, unzipped
from tests.support.record_files import saved
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

CASES = sorted(path.parent.name for path in DATA.glob("*/model.pt2"))


def stages(db):
    query = "select m.name, s.name from stage s join method m on m.id = s.method_id order by 1, 2"
    return list(db.sql(query).itertuples(index=False, name=None))


class Views(nn.Module):
    def __init__(self):
        super().__init__()
        whole = torch.randn(4, 6)
        self.turned = nn.Parameter(whole.t())
        self.row = nn.Parameter(whole[2])
        self.register_buffer("narrow", torch.randn(4).bfloat16())
        self.constant = torch.arange(4)

    def forward(self, x):
        return (x * self.row) @ self.turned + self.narrow + self.constant


@pytest.mark.parametrize("layout", ["storages", "pickles"])
def test_weights_are_those_of_the_module(db, layout):
    module = Views()
    data = pt2_of(module, torch.ones(6))
    weights = module.state_dict() | {"constant": module.constant}
    db.load(data if layout == "storages" else as_torch_2_8(data, weights))
    assert stages(db) == [("forward", "aten")]
    for name, weight in weights.items():
        np.testing.assert_array_equal(db.tensor(name), weight.float().numpy())


@pytest.mark.parametrize("case", ["et0.4.0_cnn", "et1.0.1_cnn", "et1.6.0_cnn"])
def test_each_release_has_the_weights_of_its_record(db, case):
    query = (
        "select distinct t.name, t.blob_id from tensor t join artifact a on a.id = t.artifact_id "
        "where a.kind = :kind and t.kind = 'weight' order by 1"
    )
    for file in files(case, "model.pt2", "model.etrecord"):
        db.load(file, model=file.suffix)
    weights = db.sql(query, {"kind": "pt2"})
    assert len(weights) >= 10
    assert weights.equals(db.sql(query, {"kind": "etrecord"}))


@pytest.mark.parametrize("case", CASES)
def test_any_order_gives_the_same_rows(tmp_path, case):
    paths = files(case, "model.pt2", "model.etrecord", "model.pte")
    rows = []
    for number, loads in enumerate([[paths], paths, paths[::-1]]):
        with etdb.connect(tmp_path / f"{number}.etdb") as db:
            for given in loads:
                db.load(given, model="m")
        rows.append(canonical_rows(tmp_path / f"{number}.etdb"))
    assert len(rows[0]["method"]) == 1
    assert_same_rows(rows[1], rows[0])
    assert_same_rows(rows[2], rows[0])


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    "case, file",
    [
        ("cnn_xnnpack", "model.etrecord"),
        ("et0.4.0_cnn", "model.etrecord"),
        ("renamed_method", "model.etrecord"),
        ("renamed_method", "model.pte"),
        ("arm_select_tosa_int", "model.etrecord"),
    ],
)
def test_that_of_another_model_is_refused(db, db_path, case, file, is_first):
    first, second = [DATA / case / file, DATA / "external_weights/model.pt2"][:: 1 - 2 * is_first]
    db.load(first, model="m")
    before = snapshot(db_path)
    with pytest.raises((etdb.MismatchError, etdb.ConflictError)):
        db.load(second, model="m")
    assert snapshot(db_path) == before


def test_other_parameters_are_refused_though_the_inputs_agree(db):
    db.load(DATA / "et0.4.0_cnn/model.etrecord", model="m")
    shape = json.loads(db.sql("select shape from value where kind = 'input'")["shape"][0])
    with pytest.raises(etdb.MismatchError, match="the parameters are"):
        db.load(pt2_of(nn.Linear(shape[-1], 2), torch.ones(shape)), model="m")


def test_stages_go_by_content(db):
    db.load(DATA / "arm_select_tosa_int/model.pt2", model="int")
    edge = exir.to_edge(torch.export.export(nn.Linear(2, 2), (torch.ones(2),)))
    exir.save(edge.exported_program(), buffer := io.BytesIO())
    db.load(buffer.getvalue(), model="edge")
    assert stages(db) == [("forward", "edge"), ("forward", "quantized")]
    assert db.tensor("weight", "edge").shape == (2, 2)


def test_several_programs_are_methods(db):
    programs = {
        name: torch.export.export(nn.Linear(size, 2), (torch.ones(size),))
        for name, size in (("encode", 3), ("decode", 4))
    }
    package_pt2(buffer := io.BytesIO(), exported_programs=programs)
    db.load(buffer.getvalue())
    assert stages(db) == [("decode", "aten"), ("encode", "aten")]


@pytest.mark.parametrize("order", [1, -1])
def test_an_unnamed_graph_among_several_methods_needs_its_name(db, tmp_path, order):
    with etdb.connect(tmp_path / "other.etdb") as other:
        other.load(DATA / "multi_method/model.pte")
        query = (
            "select shape from program_tensor t join method m on m.id = t.method_id "
            "where m.name = 'encode' and input_position = 0"
        )
        shape = json.loads(other.sql(query)["shape"][0])
    graph, program = pt2_of(nn.ReLU(), torch.ones(shape)), DATA / "multi_method/model.pte"
    first, second = [graph, program][::order]
    db.load(first, model="m")
    with pytest.raises(etdb.UsageError, match=r"has several: decode, encode.*method="):
        db.load(second, model="m")
    db.load(graph, model="m", method="encode")
    db.load(program, model="m")
    assert stages(db) == [("encode", "aten")]


def test_a_pickled_weight_is_read_or_left_out(db, caplog):
    module = nn.Linear(2, 2)
    contents = unzipped(pt2_of(module, torch.ones(2)))
    table = json.loads(contents["data/weights/model_weights_config.json"])
    for name, item in (("weight", module.weight), ("bias", io.BytesIO)):
        table["config"][name]["use_pickle"] = True
        contents[f"data/weights/{table['config'][name]['path_name']}"] = saved(item).read()
    db.load(pt2_archive(contents | {"data/weights/model_weights_config.json": table}))
    np.testing.assert_array_equal(db.tensor("weight"), module.weight.detach())
    assert "left out: 'bias' (the pickle names '_io.BytesIO'" in caplog.text


def test_compiled_code_alone_is_no_graph(db, caplog):
    package = pt2_archive({"data/aotinductor/model/c.wrapper.so": b"\0", "archive_format": b"pt2"})
    with caplog.at_level(logging.WARNING):
        db.load(package)
    assert read_pt2(Span.of_bytes(package)).exports == []
    assert "holds no graph; AOTInductor" in caplog.text


@pytest.mark.parametrize("case", ["et0.4.0_cnn", "et1.0.1_cnn", "addmul_demo", "cnn_xnnpack"])
def test_a_cut_file_is_refused_as_such(db, case):
    data = (DATA / case / "model.pt2").read_bytes()
    for length in [*range(200, len(data), len(data) // 25), len(data) - 1]:
        with pytest.raises(etdb.InputError, match=r"a \.pt2 that is cut short"):
            db.load(data[:length])
