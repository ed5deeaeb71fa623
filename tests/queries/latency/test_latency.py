"""Latency: events against ExecuTorch's Inspector, and groupings against the method's time."""

import logging

import numpy as np
import pytest
from executorch.devtools import Inspector

import etdb
from etdb.queries.latency import LATENCY_BY
from tests.support import models
from tests.support.cases import DATA, cases_with, expected, files
from tests.support.exports import ITERATIONS, build

PARTITIONS = [by for by in LATENCY_BY if by not in ("iteration", "event")]
STATISTICS = ["coldstart_ms", "mean_ms", "min_ms", "p10_ms", "p50_ms", "p90_ms", "max_ms"]
TENTH_OF_A_NANOSECOND_MS = 1e-7
FRESH = {
    "portable": lambda: build(models.Cnn, "portable"),
    "xnnpack": lambda: build(models.Cnn),
    "int8": lambda: build(models.Cnn, "int8"),
    "attention": lambda: build(models.Attention),
    "lstm": lambda: build(models.Lstm),
    "dynamic": lambda: build(models.Dynamic),
    "multi_output": lambda: build(models.MultiOutput),
    "two_methods": lambda: build(encode=models.Mlp, decode=models.MultiOutput),
}
# A console log is not a dump file.
RECORDED = [case for case in cases_with("runs") if (DATA / case / "run.etdp").exists()]


@pytest.fixture(params=FRESH)
def fresh(request):
    return FRESH[request.param]()


def inspected(dump):
    """Each event's name and its timings in milliseconds, as the Inspector reads them."""
    return [
        (event.name, event.perf_data.raw)
        for block in Inspector(etdump_data=dump).event_blocks
        for event in block.events
    ]


def statistics(times):
    return [times[0], np.mean(times), *np.percentile(times, [0, 10, 50, 90, 100])]


def close_to(values):
    return pytest.approx(values, rel=0, abs=TENTH_OF_A_NANOSECOND_MS)


def take_event(rows, name, count, wanted):
    """Remove from `rows` the one that has these statistics, so that no row answers twice."""
    for row in rows:
        same_event = (row["name"], row["count"]) == (name, count)
        if same_event and [row[column] for column in STATISTICS] == close_to(wanted):
            rows.remove(row)
            return
    pytest.fail(f"no row for {count} samples of {name} with {wanted}")


def assert_time_adds_up(db, **options):
    whole = db.latency(by="method", **options).set_index("method").mean_ms.to_dict()
    assert whole
    for by in PARTITIONS:
        table = db.latency(by=by, **options)
        assert table.groupby("method").mean_ms.sum().to_dict() == close_to(whole), by
        assert (table.min_ms >= 0).all(), by
        if by != "method":
            shares = table.groupby("method").share_pct.sum().tolist()
            assert shares == pytest.approx([100] * len(whole)), by


def warnings(caplog):
    records = [r for r in caplog.records if r.name == "etdb" and r.levelno == logging.WARNING]
    return "\n".join(record.getMessage() for record in records)


def test_events_agree_with_the_inspector(db, fresh):
    db.load(fresh.record, fresh.program, fresh.dump)

    rows = db.latency(by="event").to_dict("records")

    for name, times in inspected(fresh.dump):
        take_event(rows, name, len(times), statistics(times))
    assert rows == []


@pytest.mark.parametrize("case", sorted(set(RECORDED) & set(cases_with("events"))))
def test_recorded_events_agree_with_the_inspector(db, case):
    db.load(*files(case))

    rows = db.latency(by="event").to_dict("records")

    events = [e for e in expected(case)["events"] if e["block"] == "Execute" and e["count"]]
    assert events
    for event in events:
        wanted = [event["first_ms"], *(event[column] for column in STATISTICS[1:])]
        take_event(rows, event["name"], event["count"], wanted)


@pytest.mark.parametrize("case", RECORDED)
def test_recorded_iterations_go_to_their_methods_and_add_up(db, case):
    db.load(*files(case))

    counts = db.latency(by="method").set_index("method")["count"]

    assert counts.to_dict() == expected(case)["runs"]
    assert_time_adds_up(db)


def test_every_grouping_adds_up(db, fresh):
    db.load(fresh.record, fresh.program, fresh.dump)

    assert_time_adds_up(db)
    assert_time_adds_up(db, warmup=2)


@pytest.mark.parametrize("beside", [(), ("program",), ("record",)], ids=["alone", "pte", "record"])
def test_a_dump_adds_up_whatever_is_beside_it(db, beside):
    made = build(models.Cnn)
    db.load(made.dump, *(getattr(made, name) for name in beside))
    times = dict(inspected(made.dump))["Method::execute"]

    for by in ("op_type", "instruction", "backend", "method"):
        assert db.latency(by=by).mean_ms.sum() == close_to(np.mean(times)), by


def test_each_file_adds_to_what_a_dump_says(db):
    made = build(models.Cnn)

    db.load(made.dump, model="m")
    assert db.latency().op_type.str.contains("native_group_norm").any()
    assert "XnnpackBackend" not in db.latency(by="backend").backend.tolist()

    db.load(made.program, model="m")
    assert db.latency(by="method").method.tolist() == ["forward"]
    assert "XnnpackBackend" in db.latency(by="backend").backend.tolist()

    db.load(made.record, model="m")
    assert "aten_native_group_norm_default" in db.latency().op_type.tolist()
    assert "body.0" in db.latency(by="module").module.tolist()
    assert db.latency(by="source").source.str.contains(r"models\.py:\d+").any()


@pytest.mark.parametrize("by", [by for by in LATENCY_BY if by != "iteration"])
def test_columns_and_order(db, by):
    db.load(*files("cnn_xnnpack"))

    table = db.latency(by=by)

    name = "name" if by == "event" else by
    assert {name, "method", "count", *STATISTICS, "share_pct"} <= set(table.columns)
    assert table.p50_ms.is_monotonic_decreasing


@pytest.mark.parametrize("warmup", [0, 2])
def test_a_method_is_timed_from_the_first_iteration_after_the_warmup(db, warmup):
    made = build(models.Cnn)
    db.load(made.record, made.dump)
    times = dict(inspected(made.dump))["Method::execute"][warmup:]

    (row,) = db.latency(by="method", warmup=warmup).to_dict("records")

    assert row["count"] == ITERATIONS - warmup
    assert [row[column] for column in STATISTICS] == close_to(statistics(times))
    assert sorted(db.latency(by="iteration", warmup=warmup).mean_ms) == close_to(sorted(times))


def test_a_row_is_summed_within_each_iteration(db):
    made = build(models.Cnn, "portable")
    db.load(made.record, made.program, made.dump)
    events = inspected(made.dump)
    # The runtime writes a kernel's event just before that of the call around it.
    calls = [events[i + 1][1] for i, (name, _) in enumerate(events) if "convolution" in name]

    row = db.latency().set_index("op_type").loc["aten_convolution_default"]

    assert len(calls) == 2
    assert row[STATISTICS].tolist() == close_to(statistics(np.sum(calls, axis=0)))


def test_time_outside_operators_has_its_own_row(db):
    made = build(models.Cnn, "portable")
    db.load(made.record, made.program, made.dump)
    events = inspected(made.dump)
    calls = sum(np.mean(times) for name, times in events if name == "OPERATOR_CALL")

    overhead = db.latency().set_index("op_type").mean_ms["(runtime overhead)"]

    assert overhead == close_to(np.mean(dict(events)["Method::execute"]) - calls)


def test_depth_rolls_modules_up(db):
    made = build(models.Cnn, "portable")
    db.load(made.record, made.program, made.dump)

    own = db.latency(by="module").set_index("module").mean_ms
    rolled = db.latency(by="module", depth=1).set_index("module").mean_ms

    assert rolled["body"] == close_to(own[["body.0", "body.1.conv", "body.1.act"]].sum())
    assert rolled.sum() == close_to(own.sum())


def test_method_option_keeps_one_method(db):
    db.load(*files("multi_method"))

    assert set(db.latency(method="encode").method) == {"encode"}
    with pytest.raises(etdb.UsageError, match="encode"):
        db.latency(method="forward")


@pytest.fixture
def twins():
    """Two methods that run the same instructions."""
    return build(lowering="portable", left=models.Mlp, right=models.Mlp)


def test_methods_that_cannot_be_told_apart_are_not_guessed(db, twins, caplog):
    db.load(twins.record, twins.program, twins.profile(["right"] * 3))

    (method,) = db.latency(by="method").method

    assert method not in ("left", "right")
    assert "left" in warnings(caplog)
    assert "right" in warnings(caplog)


@pytest.mark.parametrize("loaded_before", [False, True])
def test_the_user_can_name_the_method(db, twins, caplog, loaded_before):
    inputs = twins.record, twins.program, twins.profile(["right"] * 3)
    if loaded_before:
        db.load(*inputs, model="m")
        caplog.clear()

    db.load(*inputs, model="m", method="right")

    assert db.latency(by="method")[["method", "count"]].to_numpy().tolist() == [["right", 3]]
    assert "layers.0" in db.latency(by="module").module.tolist()
    assert warnings(caplog) == ""


def test_a_dump_reads_the_same_without_its_size_prefix(db):
    dump = (DATA / "cnn_xnnpack" / "run.etdp").read_bytes()
    db.load(dump, model="with")
    db.load(dump[4:], model="without")

    assert db.latency("without", by="event").equals(db.latency("with", by="event"))


@pytest.mark.parametrize(
    ("options", "factor"),
    [({"time_unit": "us"}, 1000), ({"time_unit": "cycles", "clock_hz": 5e8}, 2)],
)
def test_ticks_are_scaled_by_their_unit(db, options, factor):
    db.load(*files("renamed_method"), model="m")
    in_nanoseconds = db.latency(by="method").mean_ms

    db.load(*files("renamed_method", "run.etdp"), model="m", **options)

    assert db.latency(by="method").mean_ms.tolist() == pytest.approx(in_nanoseconds * factor)


def test_cycles_of_unknown_rate_are_not_shown_as_milliseconds(db):
    db.load(*files("renamed_method"), model="ns")
    db.load(*files("renamed_method"), model="cycles", time_unit="cycles")

    table = db.latency("cycles", by="method")

    assert table.mean_cycles.tolist() == pytest.approx(db.latency("ns", by="method").mean_ms * 1e6)
    assert table.filter(like="_ms").isna().all(axis=None)


@pytest.mark.parametrize("options", [{"by": "layer"}, {"warmup": -1}, {"by": "module", "depth": 0}])
def test_bad_options_are_refused(db, options):
    db.load(*files("renamed_method"))

    with pytest.raises(etdb.UsageError):
        db.latency(**options)


def test_a_model_without_a_run_says_what_is_missing(db):
    db.load(DATA / "addmul_demo")

    with pytest.raises(etdb.UsageError, match=r"(?i)dump"):
        db.latency()
