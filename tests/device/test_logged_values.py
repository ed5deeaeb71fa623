"""Loading what a run logged, with the Inspector as the oracle."""

import numpy as np
import pytest
import torch
from executorch.devtools import Inspector, parse_etrecord

import etdb
from tests.device.models import DamagedCnn, Root
from tests.support.cases import files
from tests.support.exports import build
from tests.support.models import Cnn

THREE_CASES = ("extra/three_cases.etdp", "extra/three_cases.debug.bin")
LOGGED = "select * from tensor t join logged_value l on l.tensor_id = t.id order by t.id"


def test_tensors_equal_the_inspectors(db):
    dump, buffer = files("multi_output", "run.etdp", "run.debug.bin")
    db.load(dump, model="m")  # The buffer is found by its name.
    inspector = Inspector(etdump_path=str(dump), debug_buffer_path=str(buffer))
    theirs = [
        value.numpy()
        for block in inspector.event_blocks
        for event in block.events
        for entry in event.debug_data
        for value in (entry if isinstance(entry, list) else [entry])
        if isinstance(value, torch.Tensor)
    ]
    ours = [db.tensor(int(id_)) for id_ in db.sql(LOGGED).dropna(subset="shape").id]
    assert len(theirs) > 5
    # The one with four dimensions is channels-last, which the Inspector reads without its strides.
    for tensor in (tensor for tensor in theirs if tensor.ndim < 4):
        assert any(np.array_equal(tensor, each, equal_nan=True) for each in ours)


def test_errors_equal_the_inspectors_numeric_gap(db, tmp_path):
    good, bad = build(Cnn, "portable"), build(DamagedCnn, "portable")
    inputs = good.inputs["forward"]
    dump, buffer = bad.logged([inputs])
    paths = {name: tmp_path / name for name in ("m.etrecord", "m.etdp", "m.bin")}
    for path, data in zip(paths.values(), (good.record, dump, buffer), strict=True):
        path.write_bytes(data)
    record = parse_etrecord(str(paths["m.etrecord"]))
    record.update_representative_inputs(list(inputs))
    gaps = Inspector(
        str(paths["m.etdp"]), etrecord=record, debug_buffer_path=str(paths["m.bin"])
    ).calculate_numeric_gap("MSE")

    db.load(good.record, bad.bundle({"forward": [inputs]}), dump, debug_buffer=buffer, model="m")
    rows = db.accuracy(by="tensor")
    ours = rows[rows.role == "output"].mse.to_numpy(float)
    theirs = [gap[0] for gap in gaps.gap]
    assert sum(gap > 1e-3 for gap in theirs) >= 3
    for gap in theirs:
        assert np.isclose(ours, gap, rtol=1e-3, atol=1e-10).any()


def test_values_have_statistics_and_an_operator(db):
    made = build(Root, "portable")
    dump, buffer = made.logged([(torch.tensor([3.0, -5, np.inf, 0]),)])
    db.load(made.program, made.record, dump, debug_buffer=buffer, model="m")
    [row] = db.sql(
        "select t.* from tensor t join logged_value l on l.tensor_id = t.id "
        "join operator o on o.id = l.operator_id where o.name = 'aten_sqrt_default'"
    ).itertuples()
    assert (row.nan_count, row.infinity_count) == (1, 1)
    np.testing.assert_array_equal(db.tensor(row.id), [2, np.nan, np.inf, 1])


def test_a_delegates_inputs_are_apart_from_its_outputs(db):
    db.load(*files("cnn_xnnpack", "model.bpte", *THREE_CASES), model="m")
    first = db.sql(LOGGED).iloc[0]
    assert first.role == "input"
    ties = db.sql(
        "select c.position, l.basis from iteration_case l "
        "join test_case c on c.id = l.test_case_id order by l.iteration_id"
    )
    assert ties.values.tolist() == [[case, "logged inputs"] for case in range(3)]


def test_a_short_buffer_is_refused(db, tmp_path):
    dump, buffer = files("cnn_xnnpack", *THREE_CASES)
    short = tmp_path / "short.bin"
    short.write_bytes(buffer.read_bytes()[:2000])
    with pytest.raises(etdb.InputError, match=r"short\.bin.*short"):
        db.load(dump, debug_buffer=short, model="m")
