"""One iteration's timeline."""

import pytest

from etdb import UsageError
from etdb.queries.latency.timeline import timeline
from tests.support.cases import DATA
from tests.support.dumps import dump_of, in_backend
from tests.support.timelines import amounts_dump, execution, untidy_dump


def timeline_of(db):
    with db._store.reading() as connection:
        return timeline(connection, None)


def test_the_iteration_is_nearest_the_median(db):
    lengths = [900, 100, 310, 300, 500]
    db.load(dump_of(*(execution([], 1000 * n, t) for n, t in enumerate(lengths, 1))), model="m")
    rows = timeline_of(db)
    assert rows.iteration.tolist() == [2, 2]
    assert rows.start_ms.tolist() == [0, 10e-6]
    assert rows.duration_ms.tolist() == [310e-6, 290e-6]


@pytest.mark.parametrize("case", ["cnn_xnnpack", "control_flow", "multi_method", "counter_wrap"])
def test_a_real_run_nests_and_agrees_with_latency(db, case):
    db.load(DATA / case)
    times = db.latency(by="iteration").set_index(["method", "iteration"]).p50_ms
    methods = timeline_of(db).groupby(["method", "iteration"])
    assert len(methods) == len(db.latency(by="method"))
    for key, rows in methods:
        assert rows.duration_ms.iloc[0] == pytest.approx(times[key])
        assert rows.start_ms.is_monotonic_increasing
        depths = {"method": 0, "instruction": 1, "kernel": 2, "backend": 2}
        assert rows.depth.tolist() == rows.kind.map(depths).tolist()
    assert methods.obj.source.notna().any() and methods.obj.module.notna().any()


def test_spans_nest_and_a_foreign_clock_gives_no_start(db):
    db.load(untidy_dump(), model="m")
    rows = timeline_of(db).set_index("name")
    assert rows.depth[["outer", "inner", "straddling", "instant"]].tolist() == [2, 3, 2, 2]
    assert rows.index[~rows.is_placed].tolist() == ["foreign clock"]
    assert rows.start_ms.isna().tolist() == (~rows.is_placed).tolist()


def test_amounts_keep_their_own_units(db):
    db.load(amounts_dump(), model="m")
    rows = timeline_of(db).set_index("name")[2:]
    assert not rows.is_placed.any() and rows.start_ms.isna().all()
    assert rows.duration_ms.dropna().to_dict() == {"conv (us)": 0.002, "relu (us)": 0.003}
    assert rows.duration_cycles.dropna().to_dict() == {"all (cycles)": 900}


def test_an_estimate_has_lengths_but_no_starts(db):
    db.load(DATA / "arm_cnn_u55", DATA / "arm_cnn_u55" / "extra")
    rows = timeline_of(db)
    assert rows.start_cycles.isna().all()
    assert rows.duration_cycles[rows.depth == 1].sum() == db.latency(by="method").p50_cycles[0]


def test_thousands_of_events_with_one_start_are_all_there(db):
    inner = [in_backend(f"op{n}", 1010, 1011 + n) for n in range(1500)]
    db.load(dump_of(execution(inner, length=2000)), model="m")
    assert len(timeline_of(db)) == 1502


def test_without_a_timed_run(db):
    db.load(DATA / "cnn_xnnpack" / "model.pte")
    with pytest.raises(UsageError, match="no timed run"):
        timeline_of(db)
