"""The gate passes only on what it checked, and a layer is blamed only on evidence about it."""

import pytest

import etdb
from tests.queries.diff.test_diff import CASE, STEADY, load, slowed_module
from tests.support.cases import files
from tests.support.retimed import retimed

MS = 1_000_000
NOISY = (40, 1, 1.5, 0.7, 1.2, 0.9, 1.4, 0.8, 1.1)
MIXED = (40, *(kind * (1 + step / 500) for step in range(8) for kind in (1, 9)))


def scaled(factors, by):
    return tuple(by * factor for factor in factors)


def load_pair(db, base, new, delay=0):
    load(db, "base", retimed(CASE, base))
    load(db, "new", retimed(CASE, new, "group_norm", delay))


def gate(db, base="m@base", new="m@new", **options):
    """Return the answer's `attrs`, having checked that it raises just when the gate fails."""
    try:
        attrs, is_raised = db.diff(base, new, fail_above=10, **options).attrs, False
    except etdb.CheckError as error:
        attrs, is_raised = error.results.attrs, True
    assert is_raised == (attrs["gate"] == "fails")
    return attrs


def assert_unjudged(db, reason, *names, **options):
    lenient, strict = (gate(db, *names, strict=each, **options) for each in (False, True))
    assert (lenient["gate"], strict["gate"]) == ("cannot judge", "fails")
    assert "passes the" not in lenient["headline"]
    assert "the gate did not judge" in lenient["warnings"][-1]
    assert all(reason in attrs["headline"] for attrs in (lenient, strict))


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_plain_slowdown_fails_with_few_iterations(db, count):
    load_pair(db, STEADY[:count], STEADY[:count], 1000 * MS)
    assert gate(db)["headline"].endswith("slower; fails the 10% gate")
    assert gate(db, "m@new", "m@base", strict=True)["gate"] == "passes"
    assert ("one cold iteration" in gate(db)["lines"][0]) == (count == 1)


@pytest.mark.parametrize(
    ("base", "new", "delay", "reason"),
    [
        (STEADY[:4], scaled(STEADY[:4], 1.01), 0, "too few iterations"),
        (STEADY[:2], STEADY[:2], 13 * MS, "too few iterations"),  # It may be one stall.
        (STEADY[:1], STEADY[:1], 50 * MS, "too few iterations"),
        (NOISY, scaled(NOISY, 1.2), 0, "its change could be anywhere from"),
        (STEADY, (0,) * 9, 0, "the clock of m@new never advanced"),
        ((0,) * 9, STEADY, 0, "the clock of m@base never advanced"),
        (MIXED, scaled(MIXED, 1.01), 0, "of two kinds"),
        (MIXED, scaled(STEADY, 9), 0, "of two kinds"),  # Only the larger input.
        ((40, *(1, 1, 9) * 6), scaled((40, *(1, 9, 9) * 6), 1.02), 0, "of two kinds"),
        (STEADY, MIXED, 0, "of two kinds"),
    ],
)
def test_what_cannot_be_judged_is_no_pass(db, base, new, delay, reason):
    load_pair(db, base, new, delay)
    assert_unjudged(db, reason)
    assert "slowdown" not in set(db.findings("m@new", baseline="m@base").kind)


def test_a_sound_pair_passes_even_if_strict(db):
    load_pair(db, STEADY, scaled(STEADY, 1.05))
    assert gate(db, strict=True)["headline"].endswith("passes the 10% gate")
    assert_unjudged(db, "too few iterations", warmup=99)
    assert_unjudged(db, "the same run", "m@base", "m@base")
    assert db.diff("m@base", "m@new").attrs["gate"] is None
    with pytest.raises(etdb.UsageError, match="needs a limit"):
        db.diff("m@base", "m@new", strict=True)


def test_runs_of_different_devices_do_not_pass(db):
    for run, factor in (("base", 1), ("new", 0.5)):
        load(db, run, retimed(CASE, scaled(STEADY, factor)), tags={"device": run})
    assert_unjudged(db, "different devices")


@pytest.mark.parametrize(("tag", "words"), [("threads", "numbers of threads"), ("cpu", "CPUs")])
def test_runs_with_other_threads_or_another_cpu_are_warned_of(db, tag, words):
    runs = {"base": {tag: 1}, "new": {tag: 4}, "alike": {tag: 1}, "bare": {}}
    for place, (run, tags) in enumerate(runs.items()):
        load(db, run, retimed(CASE, scaled(STEADY, 1 + place / 1000)), tags=tags)
    assert_unjudged(db, f"different {words}")
    [warning] = db.diff("m@base", "m@new").attrs["warnings"]
    assert words in warning and warning.endswith("m@base has 1, m@new has 4")
    assert not any(db.diff("m@base", new).attrs["warnings"] for new in ("m@alike", "m@bare"))


def test_mixed_iterations_fail_if_each_kind_is_slower(db):
    load_pair(db, MIXED, scaled(MIXED, 2))
    assert gate(db)["gate"] == "fails"


def test_iterations_choose_one_kind(db):
    load_pair(db, MIXED, scaled(MIXED, 1.01))
    assert gate(db, iterations="2-:2", strict=True)["gate"] == "passes"
    for chosen in ("2-:2", "0", "0-3"):
        [median] = db.latency("m@base", by="method", iterations=chosen).p50_ms
        [found] = db.diff("m@base", "m@new", by="method", iterations=chosen).base_ms
        assert found == pytest.approx(median)
    with pytest.raises(etdb.UsageError, match="leaves none of the 17 iterations of m@base"):
        db.diff("m@base", "m@new", iterations="17-")


def test_logging_excuses_only_its_own_side(db):
    load(db, "quick", retimed(CASE, scaled(STEADY, 0.2)))
    load(db, "slow", retimed(CASE, scaled(STEADY, 5)))
    db.load(*files(CASE), model="m", run="logged")
    assert_unjudged(db, "m@logged was slowed by logging", "m@quick", "m@logged")
    assert_unjudged(db, "m@logged was slowed by logging", "m@logged", "m@quick")
    assert gate(db, "m@logged", "m@slow")["gate"] == "fails"
    assert "to m@slow:" in db.diff("m@quick", "m").attrs["headline"]
    first = db.findings("m@logged", baseline="m@quick").query("kind == 'time_change'")
    assert first.finding.iloc[0].startswith("Cannot tell whether forward is slower")


def test_an_estimate_is_not_judged_against_a_measurement(db):
    estimated = files("arm_cnn_u55", "model.etrecord", "model.pte", "extra")
    db.load(*estimated, model="npu", clock_hz=500e6)
    load(db, "r", retimed(CASE, scaled(STEADY, 100)))
    assert_unjudged(db, "an estimate", "npu", "m")


def test_a_method_that_was_not_timed_does_not_pass(db):
    import torch

    from tests.support.runtime import profile

    db.load(*files("multi_method"), model="m", run="both")
    program = files("multi_method", "model.pte")[0].read_bytes()
    calls = [("encode", (torch.ones(2, 16),))]
    for run in ("base", "new"):
        db.load(profile(program, calls), model="m", run=run)
    assert_unjudged(db, "decode, because only m@both timed it", "m@both", "m@new")
    assert_unjudged(db, "decode, because neither run timed it")
    assert "decode" not in gate(db, method="encode")["headline"]


def test_a_method_that_returns_a_constant_is_not_judged(db):
    db.load(*files("multi_method"), model="m")
    assert "latent_size" not in gate(db, "m", "m", strict=True)["headline"]


def test_the_layer_that_slowed_is_named_with_its_line(db):
    load_pair(db, STEADY, STEADY, MS)
    [sentence] = db.diff("m@base", "m@new").attrs["slowdowns"]
    found = db.findings("m@new", baseline="m@base").set_index("kind").loc["slowdown"]
    assert (found.finding, found.module) == (sentence, slowed_module(db))
    assert found.amount == pytest.approx(1)
    assert "norm" in found.code


def test_no_layer_is_blamed_for_unattributed_time(db):
    load(db, "base", retimed(CASE, STEADY))
    load(db, "new", retimed(CASE, STEADY, "DELEGATE_CALL", MS))
    found = db.findings("m@new", baseline="m@base").query("kind == 'slowdown'")
    assert found.finding.iloc[0].startswith("Cannot tell which layer slowed forward")
    assert found.module.isna().all()


def test_the_summary_gives_resolutions_and_what_memory_leaves_out(db, db_path, run):
    load_pair(db, STEADY, STEADY, MS)
    printed = run("diff", db_path, "m@base", "m@new").stdout
    assert "<0.001" in printed
    assert "Planned memory leaves out the memory inside XnnpackBackend" in printed
