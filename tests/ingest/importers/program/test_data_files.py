"""Weights outside the program: .ptd files in both layouts."""

import numpy as np
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted

import etdb
from etdb.ingest.importers.program.data_file import read_data_file
from tests.support.cases import DATA, files
from tests.support.damage import assert_cuts_are_refused, read_mutants
from tests.support.old_files import ptd_of
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

PROGRAM, WEIGHTS = files("external_weights", "model.pte", "model.ptd")
BIAS, OTHER_BIAS = {"0.bias": np.ones(64)}, {"2.bias": np.ones(8)}


def test_weights_are_what_torch_saved(db):
    db.load(PROGRAM, WEIGHTS)
    weights = torch.export.load(DATA / "external_weights/model.pt2").state_dict
    entries = db.sql("select name, offset_bytes, size_bytes from named_data")
    assert set(entries["name"]) == set(weights)
    for name, offset, size in entries.itertuples(index=False):
        array = weights[name].detach().numpy()
        np.testing.assert_array_equal(db.tensor(name), array)
        assert WEIGHTS.read_bytes()[offset : offset + size] == array.tobytes()


@pytest.mark.parametrize("is_old", [True, False])
def test_both_layouts_follow_the_dim_order_and_keep_opaque_data(db, is_old):
    arrays = {"a": np.arange(6).reshape(2, 3), "b": np.arange(20).reshape(5, 4)}
    db.load(ptd_of(arrays, {"key": b"12345"}, is_old, dim_order=(1, 0)))
    for name, array in arrays.items():
        np.testing.assert_array_equal(db.tensor(name), array)
    rows = db.sql("select name, size_bytes, dtype is null from named_data order by 1")
    assert rows.values.tolist() == [["a", 24, 0], ["b", 80, 0], ["key", 5, 1]]


def test_several_files_in_any_order(tmp_path):
    given = [PROGRAM, ptd_of(BIAS), ptd_of(OTHER_BIAS)]
    for order in (1, -1):
        with etdb.connect(tmp_path / f"{order}.etdb") as db:
            for item in given[::order] * 2:
                db.load(item, model="m")
    rows = canonical_rows(tmp_path / "1.etdb")
    assert len(rows["data_file"]) == 2
    assert_same_rows(canonical_rows(tmp_path / "-1.etdb"), rows)


def test_a_name_cannot_be_defined_twice(db):
    db.load(PROGRAM, WEIGHTS, model="m")
    with pytest.raises(etdb.ConflictError, match=r"data named '2\.bias', from the ptd model\.ptd"):
        db.load(ptd_of(OTHER_BIAS), model="m")
    db.load(ptd_of(OTHER_BIAS), model="m", replace=True)
    assert db.sql("select name from named_data")["name"].tolist() == ["2.bias"]
    assert db.tensor("2.bias").tolist() == [1] * 8


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "name, cause", [("0.bias", r"\[64\] in the program, but float32 \[3\]"), ("x", "uses none")]
)
def test_that_of_another_program_is_refused(db, db_path, name, cause, order):
    first, second = [PROGRAM, ptd_of({name: np.ones(3)})][::order]
    db.load(first, model="m")
    before = snapshot(db_path)
    with pytest.raises(etdb.MismatchError, match=cause):
        db.load(second, model="m")
    assert snapshot(db_path) == before


def test_a_bundle_whose_program_needs_one(db, tmp_path):
    module, inputs = torch.nn.Linear(3, 2), (torch.ones(3),)
    config = ExecutorchBackendConfig(external_constants=True)
    manager = to_edge(torch.export.export(module, inputs)).to_executorch(config)
    suite = MethodTestSuite("forward", [MethodTestCase(inputs, module(*inputs).detach())])
    bundle = serialize_from_bundled_program_to_flatbuffer(BundledProgram(manager, [suite]))
    manager.write_tensor_data_to_file(str(tmp_path))
    db.load(bundle, *tmp_path.glob("*.ptd"), model="m")
    np.testing.assert_array_equal(db.tensor("weight"), module.weight.detach())
    with pytest.raises(etdb.MismatchError, match="uses none"):
        db.load(WEIGHTS, model="m")


def test_a_backend_keeps_its_weights_under_keys_of_its_own(db, tmp_path):
    inputs = (torch.ones(1, 3),)
    module = torch.export.export(torch.nn.Linear(3, 2), inputs).module()
    delegate_external_constants_pass_unlifted(module, lambda node: "weights")
    exported = torch.export.export(module, inputs)
    edge = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    manager = edge.to_executorch()
    manager.write_tensor_data_to_file(str(tmp_path))
    db.load(manager.buffer, tmp_path / "weights.ptd")
    assert sorted(db.sql("select size_bytes from named_data")["size_bytes"]) == [8, 24]


@pytest.mark.parametrize("is_old", [True, False])
def test_damage_is_refused(is_old):
    data = ptd_of(BIAS | OTHER_BIAS, {"key": b"1234"}, True) if is_old else WEIGHTS.read_bytes()
    assert_cuts_are_refused(read_data_file, data)
    for file in read_mutants(read_data_file, data):
        assert all(entry.span.offset + entry.span.size <= len(data) for entry in file.entries)
