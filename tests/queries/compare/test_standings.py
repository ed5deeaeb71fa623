"""A build is marked beaten, or picked, only as far as the stored figures show it."""

import math

import pytest

import etdb
from etdb.queries.compare.outcomes import BETTER, SAME, WORSE, FigureRange, mirrored, outcomes
from tests.queries.diff.test_diff import CASE, STEADY, load
from tests.queries.diff.test_gate import MIXED, NOISY, scaled
from tests.queries.diff.test_llm import TURN, load_logs, load_sessions, log_of
from tests.support.cases import DATA, files
from tests.support.chats import STEP_MS, session
from tests.support.exports import build
from tests.support.models import Mlp
from tests.support.retimed import retimed


def load_runs(db, slow, quick, **options):
    load(db, "slow", retimed(CASE, slow))
    load(db, "quick", retimed(CASE, quick), **options)
    return db.compare("m@slow", "m@quick")


def test_the_figures_are_those_of_the_other_commands_and_of_the_view(db):
    load(db, "run", retimed(CASE, STEADY))
    db.load(DATA / "external_weights", model="external")
    db.load(*files("arm_cnn_u55", "model.etrecord", "model.pte"), model="unrun")
    table = db.compare("unrun", "m", "external").set_index("name")
    assert list(table.index) == ["unrun", "m", "external"]
    view = db.sql("select * from build_run").set_index("model")
    for name, row in table.iterrows():
        assert row.bytes == db.size(name).bytes.sum() == view.bytes[name]
        assert row.ram_bytes == db.memory(name, by="part").bytes.sum() == view.ram_bytes[name]
        [share] = db.delegation(name, by="method").delegated_pct
        assert row.delegated_pct == pytest.approx(share) == view.delegated_pct[name]
        if name != "unrun":
            [median] = db.latency(name, by="method").p50_ms
            assert row.p50_ms == pytest.approx(median) == view.p50_ms[name]
    assert math.isnan(table.p50_ms["unrun"])
    assert "no time: it has no timed run" in table.note["unrun"]
    assert list(db.compare().name) == ["external", "m", "unrun"]


def test_the_faster_run_of_a_build_beats_the_other(db):
    table = load_runs(db, scaled(STEADY, 2), STEADY)
    assert list(table.standing) == ["beaten", "unbeaten"]
    assert table.beaten_by[0] == table.attrs["pick"] == "m@quick"
    assert table.attrs["headline"].endswith("and the next, m@slow, 2 times as long.")


def test_times_that_are_surely_close_are_equal(db):
    table = load_runs(db, scaled(STEADY, 1.02), STEADY)
    assert list(table.standing) == ["unbeaten", "unbeaten"]
    assert "about as long as m@slow" in table.attrs["headline"]


@pytest.mark.parametrize(
    ("slow", "quick", "words"),
    [
        (scaled(NOISY, 1.2), NOISY, "which may be noise"),
        (scaled(STEADY[1:4], 1.2), STEADY[1:4], "which may be noise"),
        (STEADY, (0,) * 9, "There is no time for m@quick"),
        (scaled(MIXED, 1.2), MIXED, "its iterations are of two kinds"),
    ],
)
def test_a_lower_median_alone_beats_nothing(db, slow, quick, words):
    table = load_runs(db, slow, quick)
    assert list(table.standing) == ["undecided", "undecided"]
    assert words in table.attrs["headline"]


def test_cycles_are_not_ranked_against_milliseconds(db):
    table = load_runs(db, scaled(STEADY, 2), STEADY, time_unit="cycles")
    assert (set(table.standing), table.attrs["pick"]) == ({"undecided"}, None)
    assert list(table.p50_ms.isna()) == list(table.p50_cycles.notna()) == [False, True]


@pytest.mark.parametrize("tag", ["device", "threads", "cpu"])
def test_a_run_in_other_conditions_neither_wins_nor_stops_the_choice(db, tag):
    for run, factor, value in (("a", 3, "1"), ("b", 2, "1"), ("other", 1, "2")):
        load(db, run, retimed(CASE, scaled(STEADY, factor)), tags={tag: value})
    table = db.compare("m@a", "m@b", "m@other")
    assert list(table.standing) == ["beaten", "undecided", "undecided"]
    assert table.attrs["pick"] == table.beaten_by[0] == "m@b"
    assert "The time of m@other cannot be compared with it" in table.attrs["headline"]
    assert any("m@a has 1, m@other has 2" in each for each in table.attrs["warnings"])
    assert db.compare("m@b", "m@other").attrs["headline"].startswith("Cannot tell")


def test_a_run_with_no_device_tag_may_be_from_another_device(db):
    table = load_runs(db, scaled(STEADY, 2), STEADY, tags={"device": "host"})
    assert table.attrs["headline"].endswith("but only m@quick has a device tag.")


def test_runs_on_inputs_of_other_sizes_are_not_ranked(db):
    load(db, "run", retimed(CASE, scaled(STEADY, 100)))
    made = build(Mlp)
    db.load(made.record, made.program, retimed(made.dump, STEADY), model="small")
    attrs = db.compare().attrs
    assert attrs["headline"].endswith("but their inputs differ in size.")
    assert attrs["warnings"][0].startswith("m shares few modules with small")


def test_nothing_is_picked_among_other_networks_unless_they_are_named(db):
    load(db, "run", retimed(CASE, STEADY))
    db.load(build(Mlp).record, model="small")
    assert db.compare("m", "small").attrs["pick"] == "m"
    attrs = db.compare().attrs
    assert attrs["pick"] is None
    assert attrs["headline"].startswith("Cannot tell which to pick: m shares few modules")


def test_times_of_other_methods_are_not_ranked(db):
    db.load(DATA / "multi_method", model="two")
    load(db, "run", retimed(CASE, STEADY))
    assert db.compare("two", "m").attrs["headline"].endswith("but they timed different methods.")


def test_an_unknown_error_leaves_a_slower_build_undecided(db):
    load(db, "run", retimed(CASE, scaled(STEADY, 2)), model="slow")
    load(db, "run", retimed(CASE, STEADY), model="quick")
    table = db.compare("slow", "quick")
    assert list(table.standing) == ["undecided", "unbeaten"]
    assert table.note[0].endswith("quick may beat it, depending on error")
    assert table.attrs["headline"].startswith("Pick quick, if its outputs are good enough")


def test_estimates_rank_nothing(db):
    case = DATA / "arm_cnn_u55"
    for name in ("a", "b"):
        db.load(case, *sorted((case / "extra").glob("vela_tag*")), model=name)
    table = db.compare()
    assert table.is_estimated.all() and set(table.standing) == {"undecided"}
    assert table.attrs["headline"].endswith("but both times are estimates.")


def test_a_failed_run_is_never_picked(db):
    failed = DATA / "failures" / "embedding"
    db.load(*(failed / n for n in ("model.etrecord", "model.pte", "kernel_index.log")), model="x")
    assert db.compare().attrs["headline"].startswith("x cannot be used: its run failed")
    load(db, "run", retimed(CASE, STEADY))
    table = db.compare("x", "m")
    assert (list(table.standing), table.attrs["pick"]) == (["failed", "unbeaten"], "m")
    assert db.sql("select model from build_run where has_failed").model.tolist() == ["x"]


def test_a_missing_data_file_leaves_the_size_unknown(db):
    db.load(*files("external_weights", "model.pte"), model="m")
    [row] = db.compare().to_dict("records")
    assert row["bytes"] is None and "load the .ptd" in row["note"]


def test_several_methods_count_one_call_each(db):
    db.load(DATA / "multi_method", model="m")
    medians = db.latency(by="method").set_index("method").p50_ms
    [row] = db.compare().itertuples()
    assert row.method == "decode + encode"  # Not latent_size, which only returns a constant.
    assert row.p50_ms == pytest.approx(medians["decode"] + medians["encode"])
    for method, median in medians.items():
        assert db.compare(method=method).p50_ms[0] == pytest.approx(median)
    with pytest.raises(etdb.UsageError, match="no method is called 'typo'"):
        db.compare(method="typo")
    with pytest.raises(etdb.UsageError, match="a warmup of 99 leaves no iteration"):
        db.compare(warmup=99)


def test_an_llm_shows_its_decode_step_and_its_prefill(db):
    load_sessions(db, session(TURN, step_ms=1.5 * STEP_MS), session(TURN))
    table = db.compare("m@base", "m@new")
    assert list(table.p50_ms) == pytest.approx([1.5 * STEP_MS, STEP_MS])
    assert list(table.standing) == ["beaten", "unbeaten"]
    prefill = db.compare("m@base", "m@new", phase="prefill")
    assert list(prefill.p50_ms) == list(table.prefill_ms)
    assert set(prefill.standing) == {"undecided"}  # One prompt each.


def test_runners_logs_are_compared_if_there_is_no_profile(db):
    load_logs(db, log_of(20), log_of(10, prefill_ms=800, first=7))
    table = db.compare("m@base", "m@new")
    assert list(table.p50_ms) == pytest.approx([20, 10], rel=0.01)
    assert set(table.standing) == {"unbeaten"}
    assert table.attrs["headline"].endswith("The cost is 2 times the prefill of m@base.")


@pytest.mark.parametrize(
    ("own", "other", "possible"),
    [
        ((100, 100), (104, 104), {SAME}),
        ((100, 100), (110, 110), {BETTER}),
        ((50, math.inf), (100, 100), {BETTER, SAME, WORSE}),
        ((200, math.inf), (100, 100), {WORSE}),
        ((200, math.inf), (100, math.inf), {BETTER, SAME, WORSE}),
        ((90, 100), (100, 100), {BETTER, SAME}),
    ],
)
def test_a_lower_bound_can_lose_but_not_win(own, other, possible):
    assert outcomes(FigureRange(*own), FigureRange(*other), 1.05) == possible
    assert outcomes(FigureRange(*other), FigureRange(*own), 1.05) == mirrored(frozenset(possible))
