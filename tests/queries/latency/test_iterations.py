import numpy as np
import pytest

from etdb.queries.latency.iterations import outliers
from tests.support.cases import DATA, expected
from tests.support.exports import build
from tests.support.models import Cnn, Mlp


def test_only_far_iterations_are_outliers():
    times = np.array([50, 10, 10.4, 9.7, 10.1, 10.2, 2, 9.9])
    assert outliers(times) == [True, False, False, False, False, False, True, False]
    assert outliers(np.array([10, 10, 10, 10, 10.01])) == [False] * 5
    assert outliers(times[:4]) == [None] * 4


def test_the_recorded_stall_is_marked(db):
    db.load(DATA / "cnn_xnnpack")
    table = db.latency(by="iteration")
    assert table.p50_ms[0] > 13
    assert table.outlier[0]
    assert table.outlier.sum() < len(table) / 3


def test_load_time_stands_beside_the_method_s(db):
    db.load(DATA / "cnn_xnnpack")
    events = {event["name"]: event["mean_ms"] for event in expected("cnn_xnnpack")["events"]}
    [row] = db.latency(by="method").to_dict("records")
    assert row["load_ms"] == pytest.approx(events["Program::load_method"])
    assert row["mean_ms"] == pytest.approx(events["Method::execute"])


def test_loads_that_cannot_be_told_apart_are_not_guessed(db, caplog):
    caplog.set_level("INFO", "etdb")
    built = build(cnn=Cnn, mlp=Mlp)
    db.load(built.program, built.profile(["cnn", "mlp"]), run="both")
    assert db.latency(by="method").load_ms.isna().all()
    assert "which method each load was" in caplog.text
    db.load(built.profile(["mlp"]), run="one")
    assert db.latency(by="method").load_ms[0] > 0
