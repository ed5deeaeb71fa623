import json
import shlex

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.docs.pages import SAMPLE
from tests.support.cases import DATA
from tests.support.device_models import SplitThenBranched
from tests.support.exports import build
from tests.support.server import PASSWORD


def by_kind(frame):
    return {row.kind: row for row in frame.iloc[::-1].itertuples()}


@pytest.fixture
def demo(db):
    db.load(SAMPLE, model="demo")
    return db


def as_command(db_path, name, *words):
    first_option = next((n for n, word in enumerate(words) if word.startswith("--")), len(words))
    return [name, *words[first_option:], "--", str(db_path), *words[:first_option]]


def load_pair(db, case):
    for side in ("reference", "target"):
        db.load(DATA / "msprobe" / case / side, model=side)


def test_each_number_is_the_one_that_its_query_gives(demo):
    found = by_kind(demo.findings())
    assert found.keys() == {"slowest_layer", "fallback", "fragmentation", "memory_peak", "size"}
    layer = demo.latency(by="module").iloc[0]
    assert (found["slowest_layer"].module, found["slowest_layer"].amount) == (
        layer.module,
        layer.p50_ms,
    )
    assert found["slowest_layer"].source == demo.latency(by="operator").source[0]
    assert found["slowest_layer"].code == "x = self.conv(x)"
    assert found["fallback"].amount == demo.fallbacks().p50_ms[0]
    assert found["fragmentation"].amount == demo.delegation(by="method").delegated_subgraphs[0]
    assert found["memory_peak"].amount == demo.memory().peak_bytes[0]
    assert found["size"].amount == (SAMPLE / "model.pte").stat().st_size
    assert f"{found['size'].amount:,.0f} bytes" in found["size"].finding


@pytest.mark.parametrize("model", ["plain", "with space", "-dash"])
def test_every_command_for_more_can_be_run(db, db_path, model, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)  # A suggested command leaves it out.
    db.load(SAMPLE, model=model)
    printed = CliRunner().invoke(main, ["findings", str(db_path), f"--baseline={model}"]).stdout
    commands = [
        line.partition("more: etdb ")[2] for line in printed.splitlines() if "more:" in line
    ]
    assert commands
    every = [shlex.split(each) for each in db.findings(baseline=model).details]
    for words in [*map(shlex.split, commands), *(as_command(db_path, *each) for each in every)]:
        assert CliRunner().invoke(main, words).exit_code == 0, words


def test_time_hidden_in_a_delegate_qualifies_the_slowest_layer(db):
    db.load(DATA / "renamed_method")
    found = by_kind(db.findings())
    assert "that can be named" in found["slowest_layer"].finding
    assert found["unattributed_time"].amount > found["slowest_layer"].amount
    assert found["cold_start"].amount == db.latency(by="method").coldstart_ms[0]


def test_a_method_that_computes_nothing_gets_no_finding(db):
    db.load(DATA / "multi_method")
    assert set(db.findings().method.dropna()) == {"encode", "decode"}


def test_with_no_run_fallbacks_are_counted_and_the_lack_is_noted(db, caplog):
    db.load(DATA / "arm_cnn_u55")
    with caplog.at_level("INFO", "etdb"):
        fallback = by_kind(db.findings())["fallback"]
    assert (fallback.amount, fallback.unit) == (len(db.fallbacks()), "operators")
    assert "load an ETDump" in caplog.text


def test_cycles_are_not_called_milliseconds(db):
    db.load(DATA / "console_log")
    found = by_kind(db.findings())
    assert found["slowest_layer"].unit == "cycles"
    assert found["nothing_delegated"].amount == 5
    assert not any(" ms" in row.finding for row in found.values())


def test_a_dump_alone_names_its_slowest_part(db):
    db.load(SAMPLE / "run.etdp")
    [row] = db.findings().itertuples()
    assert (row.kind, row.amount) == ("slowest_part", db.latency().p50_ms[0])


def test_a_slowdown_of_every_layer_blames_none(db):
    db.load(SAMPLE, model="before")
    db.load(SAMPLE, model="after", time_unit="us")
    found = by_kind(db.findings("after", baseline="before"))
    change, slowdown = found["time_change"], found["slowdown"]
    assert "forward is slower than in before" in change.finding
    assert change.amount == db.diff("before", "after", by="method").change_ms[0]
    assert slowdown.finding.startswith("No layer stands out")
    assert db.findings("after", baseline="before").module.isna()[slowdown.Index]
    found = by_kind(db.findings("before", baseline="after"))
    assert "faster" in found["time_change"].finding
    assert "slowdown" not in found


def test_the_cause_of_a_mismatch_is_accuracys(db):
    load_pair(db, "tensor_mode")
    [row] = db.findings("target", baseline="reference").itertuples()
    [cause] = db.accuracy("target", "reference").query("cause").itertuples()
    assert (row.kind, row.module, row.source) == ("mismatch", cause.module, cause.source)
    assert row.amount == cause.output_error


def test_a_saved_comparison_gives_its_reference_and_tolerance(db):
    load_pair(db, "tensor_mode")
    assert db.findings("target").empty
    db.accuracy("target", "reference", save=True)
    assert list(db.findings("target").kind) == ["mismatch"]
    db.accuracy("target", "reference", rtol=100, save=True)
    assert list(db.findings("target").kind) == ["accuracy"]


def test_an_unknown_baseline_is_refused(demo):
    with pytest.raises(etdb.UsageError, match="no model is called 'nope'"):
        demo.findings(baseline="nope")


def test_as_data_it_has_the_same_sentences(demo, db_path):
    printed = CliRunner().invoke(main, ["findings", str(db_path), "--format", "json"]).stdout
    assert [row["finding"] for row in json.loads(printed)] == list(demo.findings().finding)


def test_tensors_that_share_bytes_count_once_in_the_peak(db):
    db.load(DATA / "control_flow")
    peak = db.memory().peak_bytes[0]
    assert db.memory(by="module").bytes.sum() > peak
    found = by_kind(db.findings())["memory_peak"]
    assert found.amount == peak
    assert "%" not in found.finding


@pytest.mark.parametrize(("file", "words"), [("pte", "without its .ptd"), ("ptd", "its program")])
def test_a_size_says_which_file_it_lacks(db, file, words):
    db.load(DATA / "external_weights" / f"model.{file}")
    assert words in by_kind(db.findings())["size"].finding


def test_delegates_that_a_record_cannot_count_are_several(db):
    db.load(build(SplitThenBranched).record, model="m")
    assert "split into several delegates" in by_kind(db.findings())["fragmentation"].finding


def test_the_cost_of_calling_a_delegate_is_not_put_down_to_a_missing_record(db):
    db.load(DATA / "backends" / "method_step" / "mixed.etdp")
    first = db.findings().finding[0]
    assert "is inside a delegate and cannot be tied to a layer" in first
    assert "ETRecord" not in first
