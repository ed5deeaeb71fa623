"""What a run's times cannot show is said by every answer that uses them."""

import pytest

import etdb
from tests.support.cases import DATA
from tests.support.command_line import run as run
from tests.support.dumps import block, dump_of, timed
from tests.support.retimed import retimed

CASE = DATA / "cnn_xnnpack"
BUILD = CASE / "model.etrecord", CASE / "model.pte"
ALTERNATING = (1, 10) * 6


def load(db, factors, name="run"):
    db.load(*BUILD, retimed("cnn_xnnpack", factors), model="m", run=name)


def answers(db, name):
    frames = db.latency(name), db.fallbacks(name), db.graph(name, verbose=True), db.findings(name)
    return [" ".join(frame.attrs["warnings"]) for frame in frames]


def finding(db, kind, name=None):
    [row] = db.findings(name).query("kind == @kind").itertuples()
    return row


def test_a_run_that_logs_values_is_not_the_default(db, caplog):
    caplog.set_level("INFO", "etdb")
    load(db, (1,) * 7, "clean")
    db.load(CASE / "run.etdp", model="m", run="logged")
    caplog.clear()
    assert db.latency(by="method")["count"][0] == 7
    assert "using m@clean, the latest measured run, rather than one slowed by" in caplog.text
    assert not any("logged values as it ran" in said for said in answers(db, "m"))
    assert all("m@logged logged values as it ran" in said for said in answers(db, "m@logged"))
    assert "slowed by logging values" in finding(db, "slowest_layer", "m@logged").finding


def test_a_dump_that_logs_values_is_slowed_without_its_buffer_too(db):
    dump = (CASE / "run.etdp").read_bytes()
    db.load(*BUILD, dump, model="m", run="logged")
    assert db.sql("select * from logged_value").empty
    assert all("m@logged logged values as it ran" in said for said in answers(db, "m@logged"))

    db.load(dump, model="m", debug_buffer=CASE / "run.debug.bin")
    assert db.sql("select * from run where lacks_logged_values").empty


def test_two_kinds_of_iteration_are_reported_with_the_way_to_pick_each(db):
    load(db, ALTERNATING)
    for frame in db.latency(), db.fallbacks(), db.latency(warmup=2), db.findings():
        [warning] = frame.attrs["warnings"]
        assert "two kinds" in warning
    mixed = finding(db, "mixed_iterations")
    assert '(iterations="2-10:2")' in mixed.finding
    assert mixed.details == "latency m@run --iterations 1-11:2"
    assert mixed.amount == pytest.approx(10)
    fast, slow = (db.latency(by="method", iterations=text) for text in ("2-10:2", "1-11:2"))
    assert slow.p50_ms[0] == pytest.approx(10 * fast.p50_ms[0])
    assert fast.attrs["warnings"] == slow.attrs["warnings"] == []
    layers = db.latency(by="module", iterations="1-11:2").set_index("module")
    slowest = finding(db, "slowest_layer")
    assert slowest.amount == layers.p50_ms[slowest.module]


@pytest.mark.parametrize(("stalled", "is_mixed"), [(lambda n: 2, True), (lambda n: n // 2, False)])
def test_stalls_that_hit_a_different_kernel_each_time_are_one_kind(db, stalled, is_mixed):
    def execution(number):
        events, clock = [], 0
        for position in range(6):
            start = clock
            clock += 1000 + 50_000 * (number % 2 == 1 and position == stalled(number))
            events += [timed("native_call_add.out", start, clock, position)]
            events += [timed("OPERATOR_CALL", start, clock, position)]
        return block([*events, timed("Method::execute", 0, clock)])

    db.load(dump_of(*map(execution, range(12))), model="m", method="forward")
    assert any("two kinds" in each for each in db.latency().attrs["warnings"]) == is_mixed


def test_a_stopped_clock_is_reported_and_ranks_nothing(db, caplog):
    load(db, (0, 0, 0))
    assert "the clock of the run run never advanced" in caplog.text
    assert all("the clock of m@run never advanced" in said for said in answers(db, "m"))
    found = db.findings()
    assert found.kind[0] == "stopped_clock"
    assert not found.finding.str.contains("slowest|costliest|median").any()
    assert db.fallbacks().p50_ms.isna().all()


def test_a_stopped_clock_is_not_the_default(db):
    load(db, (1, 1), "good")
    load(db, (0, 0, 0), "stopped")
    assert db.latency(by="method")["count"][0] == 2


def test_one_cold_iteration_is_not_called_a_median(run):
    db = etdb.connect("m.etdb")
    load(db, (1,))
    assert all("ran only once" in said for said in answers(db, "m"))
    assert "in one cold iteration" in finding(db, "slowest_layer").finding
    assert not db.findings().finding.str.contains("median").any()
    for command in "latency", "fallbacks":
        printed = run(command, "m.etdb", "--format", "markdown").stdout
        assert "time_ms" in printed
        assert "p50" not in printed


def test_the_command_of_a_finding_about_one_kind_can_be_pasted(run):
    load(etdb.connect("m.etdb"), ALTERNATING)
    command = "latency m.etdb m@run --iterations 1-11:2"
    assert f"more: etdb {command}\n" in run("findings", "m.etdb").stdout
    assert "two kinds" not in run(*command.split()).output


@pytest.mark.parametrize(("case", "is_fixed"), [("cnn_xnnpack", True), ("dynamic_shapes", False)])
def test_a_slow_first_iteration_may_be_a_larger_input_unless_sizes_are_fixed(db, case, is_fixed):
    db.load(DATA / case / "model.pte", retimed(case, (9, 1, 1, 1)), model="m")
    assert ("or a larger input" in finding(db, "cold_start").finding) != is_fixed
