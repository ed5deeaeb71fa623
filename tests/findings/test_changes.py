"""What is at stake in a change from the baseline, and what to do about it."""

import pytest

from tests.support.cases import files
from tests.support.retimed import retimed

FACTORS = tuple(1 + step / 500 for step in range(10))


@pytest.fixture
def runs(db):
    db.load(*files("cnn_xnnpack", "model.etrecord", "model.pte"), model="m")
    db.load(retimed("cnn_xnnpack", FACTORS), model="m", run="base")
    db.load(retimed("cnn_xnnpack", FACTORS, "group_norm", 10**6), model="m", run="new")
    return db


def change_of(db, new, base):
    return db.findings(new, baseline=base).set_index("kind").loc["time_change"]


def test_a_slowdown_costs_its_share_of_the_new_time(runs):
    found, [whole] = (
        change_of(runs, "m@new", "m@base"),
        runs.diff("m@base", "m@new", by="method").itertuples(),
    )
    assert (found.stake, found.share_pct) == (
        "cost",
        pytest.approx(100 * whole.change_ms / whole.new_ms),
    )
    assert "Both runs are of one build" in found.fix


def test_a_gain_is_a_fact_for_the_summary(runs):
    assert change_of(runs, "m@base", "m@new").stake == "fact"
    summary = runs.findings("m@base", baseline="m@new").attrs["summary"]
    assert "forward is faster than in m@new" in summary


def test_a_change_that_cannot_be_judged_says_how_to_record(runs):
    runs.load(retimed("cnn_xnnpack", FACTORS[:2]), model="m", run="short")
    found = change_of(runs, "m@short", "m@base")
    assert found.stake == "unreliable_figure"
    assert "--iterations 30" in found.fix
