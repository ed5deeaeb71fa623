"""Bundled programs: their test values, their tensors and the program inside."""

import json
import math

import numpy as np
import pytest
import torch

import etdb
from tests.support import models
from tests.support.cases import DATA, cases_with, expected, files
from tests.support.exports import build

KEY = ["method", "test_case", "role", "position"]


def recorded_values(case):
    return {
        (test["method"], test["index"], role, position): value
        for test in expected(case)["test_cases"]
        for role in ("input", "expected_output")
        for position, value in enumerate(test[f"{role}s"])
    }


@pytest.mark.parametrize("case", cases_with("test_cases"))
def test_values_come_back_as_they_were_written(db, case):
    db.load(DATA / case / "model.bpte")
    wanted = recorded_values(case)

    rows = db.tests().set_index(KEY).to_dict("index")

    assert rows.keys() == wanted.keys()
    for key, want in wanted.items():
        row = rows[key]
        if want.get("shape") is None:
            scalar = want.get("scalar", want.get("value"))
            assert (row["value"], type(row["value"])) == (scalar, type(scalar))
            continue
        assert (row["dtype"], json.loads(row["shape"])) == (want["dtype"], want["shape"])
        assert list(db.tensor(row["tensor_id"]).shape) == want["shape"]
        if not isinstance(want["sum"], str):
            assert row["mean"] * math.prod(want["shape"]) == pytest.approx(want["sum"], abs=1e-4)


def test_values_are_listed_in_order(db):
    db.load(DATA / "multi_method" / "model.bpte")

    keys = list(db.tests()[KEY].itertuples(index=False, name=None))

    assert keys == list(recorded_values("multi_method"))
    assert set(db.tests(method="encode").method) == {"encode"}


def test_attachments_come_back_as_they_were_written(db):
    db.load(DATA / "legacy_bundle_BP04")
    want = expected("legacy_bundle_BP04")

    table = db.tests(by="attachment").fillna({"method": ""})

    assert {(row.method, row.key): str(row.value).lower() for row in table.itertuples()} == {
        (method, item["key"]): str(item.get("value", item.get("hex"))).lower()
        for method, items in {"": want["attachments"], **want["metadata"]}.items()
        for item in items
    }


def test_a_fresh_bundle_gives_back_its_tensors_and_its_program(db):
    made = build(encode=models.Mlp, decode=models.MultiOutput)
    cases = {name: [x, (x[0] + 1,)] for name, x in made.inputs.items()}
    db.load(made.bundle(cases))

    table = db.tests()

    assert len(table) == 2 * (1 + 1) + 2 * (1 + 3)
    for row in table.itertuples():
        inputs = cases[row.method][row.test_case]
        outputs = made.modules[row.method](*inputs)
        values = inputs if row.role == "input" else torch.utils._pytree.tree_leaves(outputs)
        want = values[row.position].detach().numpy()
        np.testing.assert_array_equal(db.tensor(row.tensor_id), want, strict=True)
    assert db.program() == made.program


@pytest.mark.parametrize("file", ["model.pte", "model.bpte"])
@pytest.mark.parametrize("case", ["cnn_xnnpack", "multi_method", "et1.0.1_cnn"])
def test_the_program_comes_back_byte_for_byte(db, case, file):
    db.load(DATA / case / file, model="m")

    assert db.program("m") == (DATA / case / "model.pte").read_bytes()


def test_a_channels_last_tensor_comes_back_in_logical_order(db):
    db.load(DATA / "multi_output" / "model.bpte")
    inputs = torch.export.load(DATA / "multi_output" / "model.pt2").example_inputs[0]
    assert inputs[1].is_contiguous(memory_format=torch.channels_last)

    np.testing.assert_array_equal(db.tensor("forward/0/input/1"), inputs[1].numpy(), strict=True)


def test_bfloat16_comes_as_float32(db):
    db.load(DATA / "multi_output_half" / "model.bpte")
    wanted = recorded_values("multi_output_half")
    row = next(row for row in db.tests().itertuples() if row.dtype == "bfloat16")

    tensor = db.tensor(row.tensor_id)

    assert tensor.dtype == np.float32
    want = wanted[row.method, row.test_case, row.role, row.position]
    assert tensor.sum() == pytest.approx(want["sum"], abs=1e-4)


def test_a_weight_is_found_by_its_name(db):
    made = build(models.Cnn)
    db.load(made.record, model="cnn")
    db.load(DATA / "cnn_xnnpack" / "model.etrecord", model="other")

    weight = made.modules["forward"].stem.conv.weight.detach().numpy()

    np.testing.assert_array_equal(db.tensor("stem.conv.weight", "cnn"), weight, strict=True)


@pytest.mark.parametrize("tensor", [10**6, "forward/9/input/0"])
def test_an_unknown_tensor_is_refused(db, tensor):
    db.load(DATA / "cnn_xnnpack" / "model.bpte")

    with pytest.raises(etdb.UsageError, match=str(tensor)):
        db.tensor(tensor)


def test_a_model_without_a_program_says_so(db):
    db.load(*files("cnn_xnnpack", "model.etrecord"))

    with pytest.raises(etdb.UsageError, match=r"program|\.pte"):
        db.program()
