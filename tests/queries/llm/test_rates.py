import json

import pytest
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc

import etdb
from tests.support.cases import DATA
from tests.support.llm_builds import build_files, runner_log
from tests.support.phased import CHAT, load_calls, load_chat, turn


def by_phase(db, *name, **options):
    return db.llm(*name, **options).set_index("phase")


def test_a_dumps_rates_are_those_of_its_execute_events(db):
    dump = deserialize_from_etdump_flatcc(CHAT[2].read_bytes())
    events = [each.profile_event for block in dump.run_data for each in block.events]

    def times(name):
        return [(e.end_time - e.start_time) / 1e6 for e in events if e and e.name == name]

    prompt, *steps = times("Method::execute")
    rows = by_phase(load_chat(db))
    assert list(rows.index) == ["decode", "prefill"]
    assert list(rows.tokens) == [12, 40]
    assert list(rows.tokens_per_s) == pytest.approx([12e3 / sum(steps), 40e3 / prompt])
    assert rows.first_token_ms["prefill"] == pytest.approx(prompt)
    assert list(rows.load_ms) == pytest.approx([sum(times("Program::load_method"))] * 2)
    assert set(rows.basis) == {"in model"}
    calls = db.sql("select * from llm_call order by iteration_id")
    assert list(calls.time_ms) == pytest.approx([prompt, *steps])
    assert list(calls.position) == [0, *range(40, 52)]


def test_a_real_log_alone_gives_the_runners_own_rates(db, tmp_path):
    log = build_files()["runner.log"]
    (tmp_path / "runner.log").write_bytes(log)
    db.load(tmp_path / "runner.log", model="m")
    lines = log.decode().splitlines()
    reports = [json.loads(line.partition(" ")[2]) for line in lines if line.startswith("PyTorch")]
    rates = [each[f"{phase}_token_per_sec"] for each in reports for phase in ("prefill", "decode")]
    rows = db.llm(by="generation")
    assert list(rows.generation) == [0, 0, 1, 1]
    assert list(rows.tokens_per_s) == pytest.approx(rates, rel=1e-4)
    whole = by_phase(db)
    assert whole.tokens_per_s["decode"] == pytest.approx(1000 * (99 + 39) / (1814 + 1149))
    assert whole.first_token_ms["prefill"] == (1483 + 129) / 2
    assert list(whole.load_ms) == [1010, 1010]  # Both lines repeat the one load.
    assert set(whole.basis) == {"wall clock"}
    assert whole.in_model_ms.isna().all()


def test_the_first_line_is_the_answer(run, tmp_path):
    run("load", "m.etdb", runner_log(tmp_path, (40, 200, 50, 2000, 10)))
    first, *rest = run("llm", "m.etdb").stdout.splitlines()
    assert (
        first
        == "Decode runs at 25 tokens a second and prefill at 200; the first token takes 200 ms."
    )
    assert "wall clock" in rest[0]
    as_data = run("llm", "m.etdb", "--format", "json")
    assert [row["tokens_per_s"] for row in json.loads(as_data.stdout)] == [25, 200]
    assert first in as_data.stderr


def test_with_a_log_and_a_dump_every_rate_is_by_the_wall_clock(db, tmp_path):
    inside = by_phase(load_chat(db)).time_ms
    db.remove("llama")
    db.load(*CHAT, runner_log(tmp_path, (40, 25, 12, 10, 0)), model="both")
    rows = by_phase(db)
    assert list(rows.time_ms) == [10, 25]
    assert list(rows.in_model_ms) == pytest.approx(list(inside))
    assert (rows.first_token_ms["prefill"], rows.load_ms["prefill"]) == (25, 800)
    assert "33% of decode is in the model" in rows.attrs["lines"][0]


def test_a_log_of_another_execution_says_nothing_of_time_outside_the_model(db, tmp_path):
    db.load(*CHAT, runner_log(tmp_path, (40, 400, 12, 900, 0)))
    rows = db.llm()
    assert list(rows.time_ms) == [900, 400]
    assert "in the model" not in rows.attrs["lines"][0]
    assert rows.in_model_ms.isna().all()
    assert db.llm(by="generation").in_model_ms.isna().all()
    assert "outside_model" not in set(db.findings().kind)


def test_steps_come_from_the_latest_dump_though_a_log_is_later(db, tmp_path):
    load_chat(db).load(runner_log(tmp_path, (7, 200, 50, 2000, 10)), model="llama", run="log")
    assert list(db.llm().tokens) == [50, 7]
    assert db.llm(by="position").steps.sum() == 12
    with pytest.raises(etdb.NoDataError, match="llama@log has no timed decode step"):
        db.llm("llama@log", by="position")


def test_the_headline_says_why_there_is_no_rate(db, tmp_path):
    db.load(CHAT[2], model="cycles", prompt_tokens=40, time_unit="cycles")
    assert "--clock-hz" in db.llm("cycles").attrs["headline"]
    db.load(runner_log(tmp_path, (1, 0, 1, 0, 0)), model="instant")
    assert "the clock measured no time" in db.llm("instant").attrs["headline"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("view", ["llm_call", "llm_generation", "llm_phase"])
def test_the_views_read_only_the_samples_that_they_need(db, view):
    plan = load_chat(db).sql(f"explain query plan select * from {view} where phase = 'decode'")
    reads = [step.split()[0] for step in plan.detail if " sample" in step]
    assert set(reads) == {"SEARCH"}


@pytest.mark.parametrize(
    ("decode_ms", "time_unit", "words"),
    [(5, "ns", "too short for the runner's clock"), (30, "us", "more time than the runner's log")],
)
def test_a_doubtful_wall_clock_is_a_warning(db, tmp_path, decode_ms, time_unit, words):
    db.load(*CHAT, runner_log(tmp_path, (40, 25, 12, decode_ms, 0)), time_unit=time_unit)
    assert any(words in warning for warning in db.llm().attrs["warnings"])


def test_chunks_and_turns_add_up_without_the_warm_up(db):
    calls = turn([8], 2, is_warmup=True) + turn([8, 4], 3) + turn([2], 5, position=15)
    load_calls(db, calls, lambda call: 100 if call.is_warmup else call.token_count)
    rows = by_phase(db)
    step = rows.time_ms["decode"] / 8
    assert (list(rows.tokens), list(rows.calls)) == ([8, 14], [8, 3])
    assert rows.time_ms["prefill"] == pytest.approx(14 * step, rel=1e-3)
    assert rows.first_token_ms["prefill"] == pytest.approx((12 + 2) / 2 * step, rel=1e-3)
    each = db.llm(by="generation")
    assert (list(each.tokens), list(each.position)) == ([12, 3, 2, 5], [0, 12, 15, 17])


def test_cycles_give_no_rate(db):
    db.load(*CHAT, prompt_tokens=40, time_unit="cycles")
    rows = db.llm()
    assert rows.tokens_per_s.isna().all()
    assert rows.attrs["headline"].startswith("No rate is known, because the times are cycles")
    assert "p50_cycles" in db.llm(by="position")


def test_what_it_cannot_answer_says_what_to_load(db, tmp_path):
    db.load(DATA / "cnn_xnnpack", model="cnn")
    db.load(CHAT[1], model="program")
    db.load(runner_log(tmp_path, (40, 200, 50, 2000, 10)), model="log")
    load_chat(db)
    for ask, words in [
        (lambda: db.llm("cnn"), "--prompt-tokens N"),
        (lambda: db.llm("program"), "load a runner's log or an ETDump"),
        (lambda: db.llm("log", by="position"), "load an ETDump"),
        (lambda: db.llm("log", method="forward"), "names no method"),
        (lambda: db.llm("llama", by="module"), "too short"),
        (lambda: db.latency("log"), "`etdb llm` gives its rates"),
    ]:
        with pytest.raises(etdb.NoDataError, match=words):
            ask()
    with pytest.raises(etdb.UsageError, match="forward"):
        db.llm("llama", method="nope")


def test_a_later_log_is_passed_over_for_times_by_layer(db, tmp_path):
    load_chat(db).load(runner_log(tmp_path, (7, 200, 50, 2000, 10)), model="llama")
    assert list(db.llm().tokens) == [50, 7]
    assert list(db.latency(by="method")["count"]) == [12, 1]
