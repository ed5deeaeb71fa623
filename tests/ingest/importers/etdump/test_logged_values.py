"""Loading what a run logged, with the Inspector as the oracle."""

from base64 import b64encode

import numpy as np
import pytest
import torch
from executorch.devtools import Inspector, parse_etrecord
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

import etdb
from tests.support.cases import files
from tests.support.device_models import DamagedCnn, Root
from tests.support.exports import build
from tests.support.models import Cnn

THREE_CASES = ("extra/three_cases.etdp", "extra/three_cases.debug.bin")
LOGGED = "select * from tensor t join logged_value l on l.tensor_id = t.id order by t.id"


def ties(db):
    return db.sql(
        "select c.position, l.basis from iteration_case l "
        "join test_case c on c.id = l.test_case_id order by l.iteration_id"
    ).values.tolist()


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
    assert ties(db) == [[case, "logged inputs"] for case in range(3)]


def test_a_short_buffer_is_refused(db, tmp_path):
    dump, buffer = files("cnn_xnnpack", *THREE_CASES)
    short = tmp_path / "short.bin"
    short.write_bytes(buffer.read_bytes()[:2000])
    with pytest.raises(etdb.InputError, match=r"short\.bin.*short"):
        db.load(dump, debug_buffer=short, model="m")


def test_the_bundled_index_ties_an_iteration_to_its_case(db):
    [dump] = files("cnn_xnnpack", "run.etdp")
    parsed = deserialize_from_etdump_flatcc(dump.read_bytes())
    executions = [block for block in parsed.run_data if block.name == "Execute"]
    for block in executions:
        block.bundled_input_index = 2
    db.load(*files("cnn_xnnpack", "model.bpte"), serialize_to_etdump_flatcc(parsed), model="m")
    assert ties(db) == [[2, "bundled index"]] * len(executions)


def test_a_console_log_brings_its_buffer(db):
    dump, buffer = files("cnn_xnnpack", *THREE_CASES)
    log = "".join(
        f'echo "{b64encode(path.read_bytes()).decode()}" | base64 -d >{name}\r\n'
        for path, name in ((buffer, "debug_buffer.bin"), (dump, "etdump.bin"))
    )
    db.load(*files("cnn_xnnpack", "model.bpte"), log.encode(), model="m")
    assert ties(db) == [[case, "logged inputs"] for case in range(3)]


def test_a_records_representative_inputs_and_reference_outputs_are_a_case(db, tmp_path):
    made, path = build(Root, "portable"), tmp_path / "m.etrecord"
    path.write_bytes(made.record)
    record = parse_etrecord(str(path))
    record.update_representative_inputs([torch.tensor([3.0, 8, 15, 0])])
    record.update_reference_outputs({"forward": [[torch.tensor([4.0, 6, 8, 2])]]})
    record.save(str(path))
    db.load(path, model="m")
    rows = db.sql(
        "select t.id, kind from tensor t join test_case c on c.id = test_case_id "
        "where origin = 'record'"
    )
    assert {row.kind: db.tensor(row.id).tolist() for row in rows.itertuples()} == {
        "input": [3, 8, 15, 0],
        "expected_output": [4, 6, 8, 2],
    }
