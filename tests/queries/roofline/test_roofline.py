import re
import shutil

import pytest
import sqlalchemy as sa

import etdb
from etdb.ingest.link.runs.summary import write_summary
from etdb.store import schema as s
from tests.support import coreml
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.stated_times import state_times
from tests.support.vela import export_for_ethos_u
from tests.support.work import SOUND_MS, Kernels


@pytest.fixture
def timed(db):
    export = build(Kernels)
    db.load(export.record, export.program, export.dump, model="m")
    state_times(db, SOUND_MS)
    return db


def by_module(db, **options):
    return db.roofline(**options).set_index("module")


def test_a_layer_is_judged_against_the_best_rates_of_its_run(timed):
    state_times(timed, SOUND_MS | {"second": 4 * SOUND_MS["second"]})
    found = by_module(timed)
    assert found.gflops_per_s[["first", "second"]].tolist() == pytest.approx([100, 25])
    assert found.roof_pct[["first", "second", "head"]].tolist() == pytest.approx([100, 25, 100])
    assert found.bound[["second", "depthwise", "head"]].tolist() == [
        "arithmetic",
        "memory",
        "memory",
    ]
    assert found.attrs["headline"].startswith("forward is bound by arithmetic: ")
    assert "100 GFLOP/s in float32 and 10 GB/s" in found.attrs["lines"][-1]


@pytest.mark.parametrize("by", ["module", "op_type", "operator"])
def test_the_times_are_those_of_latency_and_the_work_adds_up_alike(db, by):
    db.load(DATA / "cnn_xnnpack", model="m")
    found, times = db.roofline(by=by).set_index(by), db.latency(by=by).set_index(by)
    timed = found.dropna(subset="p50_ms")
    for column in ("p50_ms", "typical_share_pct"):
        assert timed[column].tolist() == pytest.approx(times[column][timed.index].tolist())
    rated = found.dropna(subset="gb_per_s")
    assert len(rated) and (rated.gb_per_s * rated.p50_ms * 1e6).tolist() == pytest.approx(
        rated.bytes.tolist()
    )
    totals = db.sql("SELECT sum(flops) AS flops, sum(bytes) AS bytes FROM operator_work").iloc[0]
    assert (found.flops.sum(), found.bytes.sum()) == (totals.flops, totals.bytes)


def test_the_first_line_names_the_layer_that_is_far_below_its_roof(timed):
    state_times(timed, SOUND_MS | {"adaptive": 10})
    assert timed.roofline().attrs["headline"] == (
        "forward runs far below its roofs: 97% of its time is in kernels that reach under 20% of "
        "their roof (above all aten.convolution.default in adaptive)."
    )


def test_the_view_has_the_commands_rates(timed):
    view = timed.sql("SELECT * FROM roofline WHERE gflops_per_s IS NOT NULL").set_index("operator")
    found = timed.roofline(by="operator").set_index("operator").loc[view.index]
    assert len(view) == len(SOUND_MS)
    for column in ("flops", "bytes", "p50_ms", "gflops_per_s", "gb_per_s"):
        assert view[column].tolist() == pytest.approx(found[column].tolist())


def test_one_tiny_fast_layer_sets_no_roof(timed):
    state_times(timed, {name: 100 * time for name, time in SOUND_MS.items()} | {"adaptive": 0.01})
    found = by_module(timed)
    assert found.gflops_per_s["adaptive"] > 10 * found.gflops_per_s["first"]
    assert found.roof_pct["first"] == pytest.approx(100)


def test_a_small_part_of_the_time_sets_no_roof(timed):
    with timed._store.writing() as writer:
        rest = sa.update(s.summary).where(s.summary.c.name == "(XnnpackBackend unattributed)")
        writer.connection.execute(rest.values(p50_ms=5))
    found = timed.roofline()
    assert found.gflops_per_s.notna().any() and found.bound.isna().all()
    assert "give the device's peaks" in found.attrs["lines"][-1]


def test_the_first_line_says_if_the_kernels_medians_leave_out_much_of_the_call(timed):
    assert "busy machine" not in timed.roofline().attrs["headline"]
    with timed._store.writing() as writer:
        whole = sa.update(s.summary).where(s.summary.c.grouped_by == "method")
        writer.connection.execute(whole.values(p50_ms=4 * sum(SOUND_MS.values())))
    assert "add up to only 25% of the call's" in timed.roofline().attrs["headline"]


def test_peaks_are_not_asked_for_where_the_sizes_are_missing(timed):
    with timed._store.writing() as writer:
        bounded = sa.update(s.work).where(s.work.c.flops > 1_000_000)
        writer.connection.execute(bounded.values(basis="upper bound"))
    state_times(timed, SOUND_MS | {"first": 10})
    found = timed.roofline()
    assert found.gb_per_s.notna().any() and found.attrs["lines"] == []


def test_a_time_of_a_few_steps_of_the_timer_gives_no_rate(timed):
    state_times(timed, SOUND_MS | {"narrow": 0.002})
    narrow = by_module(timed).loc["narrow"].dropna()
    assert narrow.note == "it is too short for the timer"
    assert not {"gflops_per_s", "gb_per_s", "roof_pct"} & set(narrow.index)


def test_the_users_peaks_replace_the_runs(timed):
    found = by_module(timed, peak_gflops={"float32": 400, "int8": 1}, peak_gb_per_s=20)
    assert found.roof_pct["first"] == pytest.approx(25)
    assert "'int8', which the model lacks" in found.attrs["warnings"][0]
    assert by_module(timed, peak_gflops=400, peak_gb_per_s=1).bound["first"] == "memory"


def test_peaks_judge_a_model_that_has_no_run(db):
    db.load(build(Kernels).record, model="m")
    assert db.roofline().bound.isna().all()
    found = by_module(db, peak_gflops=100, peak_gb_per_s=10)
    assert found.bound[["first", "head"]].tolist() == ["arithmetic", "memory"]
    least = (found[["flops", "bytes"]] / [1e8, 1e7]).max(axis="columns").sum()
    assert f"it is bound by arithmetic, and takes {least:.3} ms or more" in found.attrs["headline"]


@pytest.mark.parametrize("peak", [0, -1, float("nan"), float("inf"), "fast", {"int8": None}])
def test_a_peak_must_be_a_number_above_zero(timed, peak):
    with pytest.raises(etdb.UsageError, match="takes a number above 0"):
        timed.roofline(peak_gflops=peak)


def test_cycles_without_a_clock_give_rates_by_the_cycle(db):
    db.load(DATA / "cnn_xnnpack", model="m", time_unit="cycles")
    found = db.roofline(peak_gflops=10)
    rated = found.dropna(subset="bytes_per_cycle")
    assert len(rated) and found.gb_per_s.isna().all()
    assert (rated.bytes_per_cycle * rated.p50_cycles).tolist() == pytest.approx(
        rated.bytes.tolist()
    )
    assert "the peaks do not apply to times in cycles" in found.attrs["warnings"][-1]


def test_a_backends_estimates_are_marked_and_set_no_roof(db):
    files = coreml.CASES / "cnn"
    db.load(files / "model.etrecord", files / "model.pte", model="m")
    db.load(coreml.profile(files / "model.pte"), model="m")
    found = db.roofline()
    rated = found.dropna(subset="gflops_per_s")
    assert len(rated) and rated.has_estimates.all() and rated.roof_pct.isna().all()
    assert any("are estimates" in warning for warning in found.attrs["warnings"])


def test_velas_estimate_gives_a_rate_of_flops_alone(db, tmp_path):
    folder = export_for_ethos_u(tmp_path, 3)
    db.load(folder, folder / "arm", model="m")
    found = by_module(db)
    assert found.flops_per_cycle["slow"] == found.flops["slow"] / found.p50_cycles["slow"]
    assert re.search(
        r"in an estimated [\d,]+ cycles: [\d.]+ FLOPs a cycle\.$", found.attrs["headline"]
    )


def test_operators_that_share_an_event_share_its_row(timed):
    links = (
        timed.sql(
            "SELECT module, event_id FROM event_operator JOIN operator ON operator.id = operator_id"
        )
        .set_index("module")
        .event_id
    )
    with timed._store.writing() as writer:
        fused = sa.update(s.event_operator).where(
            s.event_operator.c.event_id == int(links["second"])
        )
        writer.connection.execute(fused.values(event_id=int(links["first"])))
        write_summary(writer, writer.connection.execute(sa.select(s.run)).one())
    found = timed.roofline(by="operator").set_index("operator")
    both = found.loc["aten_convolution_default + aten_convolution_default_1"]
    assert both.flops == 2 * found.flops["aten_convolution_default_4"]
    assert "aten_convolution_default_1" not in found.index


def test_a_program_alone_says_what_to_load(db):
    db.load(DATA / "cnn_xnnpack" / "model.pte", DATA / "cnn_xnnpack" / "run.etdp", model="m")
    with pytest.raises(etdb.NoDataError, match="load its ETRecord"):
        db.roofline()


def test_a_released_database_has_it_after_its_upgrade(tmp_path):
    with etdb.connect(shutil.copy(DATA.parent / "releases" / "0001.etdb", tmp_path)) as db:
        found = db.roofline("cnn@run")
    assert found.flops.sum() > 0 and found.gb_per_s.notna().any()


def test_the_command_marks_bounds_and_takes_peaks(run):
    case = DATA / "dynamic_shapes"
    run("load", "m.etdb", case / "model.etrecord", "--model", "m")
    peaks = "--peak-gflops", "float32=50", "--peak-gflops", 9, "--peak-gb-per-s", 2
    printed = run("roofline", "m.etdb", *peaks).stdout
    assert printed.startswith("forward does at most ") and "<=" in printed
    assert "50 GFLOP/s in float32, 9 GFLOP/s and 2 GB/s" in printed
    assert "takes a number" in run("roofline", "m.etdb", "--peak-gflops", "x", status=2).output
