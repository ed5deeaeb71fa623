"""The Perfetto export, in both of its encodings."""

import logging

import pytest

from etdb import UsageError
from etdb.export import trace
from tests.support.cases import DATA
from tests.support.dumps import dump_of
from tests.support.timelines import HOSTILE, amounts_dump, dump_naming, execution, untidy_dump
from tests.support.traces import read_trace


@pytest.fixture(params=["trace.pftrace", "trace.json"])
def traced(request, db, tmp_path):
    return lambda name=None: read_trace(db.export(tmp_path / request.param, name)[0])


@pytest.mark.parametrize("case", ["cnn_xnnpack", "control_flow", "multi_method", "counter_wrap"])
def test_every_sample_is_a_slice_of_its_exact_length(db, traced, case):
    db.load(DATA / case)
    slices = traced().slices
    stored = db.sql("select name, duration_ticks from sample join event on id = event_id")
    assert sorted((s.args["event"], s.end - s.start) for s in slices) == sorted(
        map(tuple, stored.values)
    )
    holders = {"instruction": "method", "kernel": "instruction", "backend": "instruction"}
    for each in slices:
        if each.cat in holders and each.track == trace.RECORDED:
            assert each.parent.cat == holders[each.cat]
    assert any(s.cat == "kernel" and s.args["module"] and s.args["source"] for s in slices)


def test_batches_do_not_change_the_trace(db, tmp_path, monkeypatch):
    db.load(DATA / "control_flow")
    (whole,) = db.export(tmp_path / "a.json")
    monkeypatch.setattr(trace, "SAMPLES_AT_A_TIME", 1)
    assert db.export(tmp_path / "b.json")[0].read_bytes() == whole.read_bytes()


def test_the_counter_has_the_plan_at_each_instruction(db, traced):
    db.load(DATA / "control_flow")
    planned = db.memory(by="instruction").set_index("instruction")["bytes"]
    found = traced()
    steps = [each for each in found.slices if each.cat == "instruction"]
    assert len(steps) > len(planned)
    for step in steps:
        level = [level for time, level in found.levels if time <= step.start][-1]
        assert level == planned[step.args["instruction"]]
    assert found.levels[-1][1] == 0


@pytest.mark.parametrize("start", [1000, 1_700_000_000_123_456_789])
def test_what_does_not_nest_keeps_its_times_on_another_track(db, traced, start):
    db.load(untidy_dump(start), model="m")
    found = traced()
    named = found.named
    assert (named["Method::init"].start, named["Method::init"].end) == (0, 400)
    assert named["inner"].parent is named["outer"]
    assert named["instant"].parent is named["after"].parent is named["outer"].parent
    apart = {s.name: (s.start, s.end) for s in found.slices if s.track == trace.OVERLAPPING}
    assert apart == {"straddling": (535, 550), "outlasting": (580, 595)}
    assert named["foreign clock"].track == trace.UNPLACED
    assert named["foreign clock"].args["start"] == "not recorded"
    assert "has 2 events" in found.notes and "no memory counter" in found.notes


def test_amounts_are_never_shown_as_recorded(db, traced):
    db.load(amounts_dump(), model="m")
    named = traced().named
    drawn = [(named[n].track, named[n].start, named[n].end) for n in ("conv (us)", "relu (us)")]
    assert drawn == [(trace.UNPLACED, 10, 2010), (trace.UNPLACED, 2010, 5010)]
    cycles = named["all (cycles)"]
    assert (cycles.track, cycles.end - cycles.start, cycles.args["duration_cycles"]) == (
        trace.UNDRAWN,
        0,
        900,
    )


@pytest.mark.parametrize(
    ("options", "length", "title"),
    [
        ({"time_unit": "us"}, 100_000, "m@r"),
        ({"time_unit": "s"}, 10**11, "m@r"),
        ({"clock_hz": 3e8}, 333, "m@r"),
        ({"time_unit": "cycles"}, 100, "m@r (1 ns stands for 1 cycle)"),
    ],
)
def test_units(db, traced, options, length, title):
    db.load(dump_of(execution([])), model="m", run="r", **options)
    found = traced()
    assert (found.slices[0].end, found.titles) == (length, [title])


def test_a_clock_that_goes_back_is_warned_of(db, traced, caplog):
    db.load(dump_of(*(execution([], start) for start in (5000, 1000, 1500))), model="m")
    methods = [each for each in traced().slices if each.cat == "method"]
    assert [(m.args["iteration"], m.start) for m in methods] == [(0, 0), (1, 100), (2, 600)]
    assert ["gap_before" in m.args for m in methods] == [False, True, False]
    assert any(r.levelno == logging.WARNING and "went back" in r.message for r in caplog.records)


def test_an_estimate_says_that_it_is_one(db, traced):
    db.load(DATA / "arm_cnn_u55", DATA / "arm_cnn_u55" / "extra")
    found = traced()
    assert "an estimate" in found.titles[0] and "not a measurement" in found.notes
    assert all(each.args["start"] == "not recorded" for each in found.slices)
    calls = [each for each in found.slices if each.cat == "instruction"]
    assert calls[-1].end == db.latency(by="method").p50_cycles[0]


def test_names_arrive_intact(db, traced):
    db.load(dump_naming(HOSTILE), model="m")
    assert [each.name for each in traced().slices if each.cat == "backend"] == HOSTILE


def test_a_name_narrows_it(db, traced, tmp_path):
    db.load(DATA / "cnn_xnnpack" / "model.pte", model="bare")
    with pytest.raises(UsageError, match="'bare' has no timed run"):
        traced()
    assert not list(tmp_path.glob("trace*"))
    for start, (model, run) in enumerate(["a1", "a2", "b1"], 1):
        db.load(dump_of(execution([], start)), model=model, run=run)
    assert traced().titles == ["a@1", "a@2", "b@1"]
    assert traced("a").titles == ["a@1", "a@2"]
    assert traced("a@1").titles == ["a@1"]
    with pytest.raises(UsageError, match="no run is called"):
        traced("a@3")
