"""Latency keeps an LLM's prefill and decode apart."""

import json

import numpy as np
import pytest
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

import etdb
from etdb import NoDataError, UsageError
from etdb.queries.latency import LATENCY_BY
from etdb.queries.latency.timeline import timeline
from tests.support.cases import DATA
from tests.support.llm import METADATA, PROMPT_TOKENS, llm
from tests.support.phased import CHAT, load_calls, load_chat, turn


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return load_chat(etdb.connect(tmp_path_factory.mktemp("chat") / "chat.etdb"))


@pytest.fixture
def said(caplog):
    caplog.set_level("INFO", "etdb")
    return caplog


def by_tokens(call):
    return call.token_count


def test_each_phase_has_the_times_that_the_dump_gives(db):
    blocks = deserialize_from_etdump_flatcc(CHAT[2].read_bytes()).run_data
    events = (event.profile_event for block in blocks for event in block.events)
    times = [(e.end_time - e.start_time) / 1e6 for e in events if e and e.name == "Method::execute"]
    table = load_chat(db).latency(by="method")
    assert list(table.phase) == ["decode", "prefill"]
    assert list(table["count"]) == [12, 1]
    assert list(table.p50_ms) == pytest.approx([np.median(times[1:]), times[0]])
    assert table.coldstart_ms[0] == pytest.approx(times[1])
    assert np.isnan(table.coldstart_ms[1])
    assert table.attrs["warnings"] == []
    [pooled] = db.sql("select sample_count from latency where grouped_by = 'method'").sample_count
    assert pooled == 13


@pytest.mark.parametrize("by", [by for by in LATENCY_BY if by not in ("event", "iteration")])
def test_each_phase_s_rows_add_up_to_it(chat, by):
    table = chat.latency(by=by)
    assert table.columns[-1] == "phase"
    assert list(table.phase.unique()) == ["decode", "prefill"]
    sums = table.groupby("phase")[["mean_ms", "share_pct"]].sum()
    assert list(sums.mean_ms) == pytest.approx(list(chat.latency(by="method").mean_ms))
    assert list(sums.share_pct) == pytest.approx([100, 100])


@pytest.mark.parametrize("by", ["module", "operator", "event"])
def test_stored_figures_are_those_of_the_samples(chat, by):
    stored, measured = chat.latency(by=by, phase="decode"), chat.latency(by=by, iterations="1-")
    measured = measured[measured.phase == "decode"].reset_index(drop=True)
    assert stored.round(9).equals(measured.round(9))


def test_the_view_has_the_command_s_figures(db):
    table = load_chat(db).latency(by="module").set_index(["phase", "module"]).sort_index()
    rows = db.sql("select * from phase_latency where grouped_by = 'module'")
    rows = rows.set_index(["phase", "name"]).sort_index()
    assert list(rows.index) == list(table.index)
    for column in ("p50_ms", "share_pct", "typical_share_pct"):
        assert list(rows[column]) == pytest.approx(list(table[column]))
    totals = rows.total_p50_ms.dropna()
    assert len(totals) > 10
    assert list(totals) == pytest.approx(list(table.total_p50_ms[totals.index]))
    calls = db.sql("select phase, token_position from event_sample where kind = 'method'")
    assert sorted(calls[calls.phase == "decode"].token_position) == list(range(40, 52))


def test_loads_are_listed_in_no_phase(chat):
    table = chat.latency(by="event")
    assert table[table.name == "Program::load_method"].phase.isna().tolist() == [True]


def test_iterations_show_their_tokens_and_positions(chat):
    table = chat.latency(by="iteration").sort_values("iteration")
    assert list(table.phase) == ["prefill"] + ["decode"] * 12
    assert list(table.tokens) == [40] + [1] * 12
    assert list(table.position) == [0, *range(40, 52)]
    assert table.outlier.isna().tolist() == [True] + [False] * 12
    assert table.coldstart_ms.isna().all()


def test_the_timeline_has_a_call_of_each_phase(chat):
    with chat._store.reading() as connection:
        calls = timeline(connection, None).query("kind == 'method'")
    assert list(calls.phase) == ["decode", "prefill"]
    assert calls.iteration.iloc[0] > calls.iteration.iloc[1] == 0


def test_each_phase_is_printed_as_a_table_of_its_own(chat, run):
    printed = run("latency", chat._store.name, "--by", "backend").stdout
    decode, prefill = printed.split("\n\n")
    assert decode.startswith("Decode (12 calls of forward), per call\n")
    assert prefill.startswith("Prefill (1 call of forward)\n")
    assert "p50_ms" in decode
    assert "p50" not in prefill
    assert "coldstart" not in prefill


def test_a_phase_that_is_not_there_is_an_error(db, chat):
    with pytest.raises(UsageError, match="one of decode, prefill"):
        chat.latency(phase="decoding")
    with pytest.raises(UsageError, match=r'iterations="0" with phase="decode" leaves none'):
        chat.latency(phase="decode", iterations=0)
    db.load(DATA / "cnn_xnnpack", model="cnn")
    with pytest.raises(NoDataError, match="--prompt-tokens"):
        db.latency(phase="decode")
    assert "phase" not in db.latency(by="iteration")
    assert not any("LLM" in each for each in db.latency().attrs["warnings"])
    with pytest.raises(NoDataError, match="has no decode, only prefill"):
        load_calls(db, turn([4], 0), by_tokens).latency("m", phase="decode")


def numbers(db, **options):
    return sorted(db.latency(by="iteration", **options).iteration)


def test_warmup_counts_within_each_phase_and_splits_no_prompt(db, said):
    load_calls(db, turn([8, 3], 3) + turn([8, 2], 2, position=14), by_tokens)
    assert numbers(db, warmup=1, phase="decode") == [3, 4, 7, 8]
    assert numbers(db, warmup=1, phase="prefill") == [5, 6]
    assert numbers(db, warmup=1, iterations="1-5") == [3, 4, 5]
    assert "despite" not in said.text
    assert numbers(db, warmup=9) == [5, 6, 8]
    assert "only 5 decode steps, so the last is kept despite a warmup of 9" in said.text


def test_a_warm_up_pass_is_left_out_unless_it_is_named(db, said):
    calls = turn([4], 3, is_warmup=True) + turn([4], 3)
    load_calls(db, calls, lambda call: 10 if call.is_warmup else 1)
    table = db.latency(by="method")
    assert list(table["count"]) == [3, 1]
    assert list(table.max_ms) == pytest.approx([table.min_ms[0]] * 2)
    assert 'leave out the warm-up pass of forward (iterations="0-3")' in said.text
    named = db.latency(by="iteration", iterations="0-3")
    assert list(named.is_warmup) == [True] * 4
    assert "include the warm-up pass" in said.text


def test_chunks_of_different_sizes_are_not_taken_for_a_prompt_or_for_two_kinds(db):
    calls = [call for n in range(8) for call in turn([16, 2], 1, position=19 * n)]
    load_calls(db, calls, by_tokens)
    [warning] = db.latency().attrs["warnings"]
    assert "16 calls of 2 to 16 tokens" in warning
    assert "not of a prompt" in warning
    assert db.latency(phase="decode").attrs["warnings"] == []
    assert db.latency(iterations=0).attrs["warnings"] == []
    assert not db.latency(by="iteration").outlier.any()


def test_a_prompt_of_one_token_a_call_is_said_to_be_timed_by_the_call(db, said):
    assert load_calls(db, turn([1] * 6, 2), by_tokens).latency().attrs["warnings"] == []
    assert "6 calls of 1 token, so each time is that of one call" in said.text


def test_growth_with_position_is_no_outlier_but_a_stall_is(db, said):
    def slowness(call):
        return 1 + call.token_position / 20 + (call.token_position == 10)

    table = load_calls(db, turn([4], 40), slowness).latency(by="iteration", phase="decode")
    assert list(table[table.outlier].position) == [10]
    assert table.attrs["warnings"] == []
    assert "at position 4 to" in said.text


@pytest.mark.parametrize(
    ("second_prompt", "restarts", "is_mixed"),
    [(200, False, False), (2, False, True), (20, True, True)],
)
def test_a_slower_reply_is_a_second_kind_unless_its_context_explains_it(
    db, second_prompt, restarts, is_mixed
):
    first, second = turn([20], 8), turn([second_prompt], 8, 0 if restarts else 28)
    load_calls(db, first + second, lambda call: 3 if any(call is c for c in second) else 1)
    warnings = db.latency(phase="decode").attrs["warnings"]
    assert any("forward (decode) are of two kinds" in each for each in warnings) == is_mixed


def test_a_jump_within_one_reply_is_a_second_kind(db):
    load_calls(db, turn([1], 16), lambda call: 2.5 if call.token_position > 8 else 1)
    [warning] = db.latency().attrs["warnings"]
    assert 'iterations="9-16"' in warning
    assert "input sizes" not in warning


def test_an_llm_s_run_with_no_phases_says_how_to_state_them(db):
    dump = deserialize_from_etdump_flatcc(CHAT[2].read_bytes())
    dump.run_data = dump.run_data[-6:]  # Only decode steps, so no split can be inferred.
    db.load(serialize_to_etdump_flatcc(dump))
    warning = db.latency().attrs["warnings"][0]
    assert "may mix an LLM's prefill and decode" in warning
    assert "--prompt-tokens" in warning


def test_a_runner_s_calls_of_constant_methods_do_not_get_in_the_way(db):
    model = llm()
    dump = model.record_chat(metadata=True).dump
    db.load(model.record, model.program, dump, prompt_tokens=PROMPT_TOKENS)
    table = db.latency(by="method")
    assert list(table.method) == ["forward", "forward"]
    assert table.attrs["warnings"] == []
    loads = db.sql(
        "select duration_ms from event_sample where event = 'Program::load_method' "
        "order by iteration"
    )
    assert len(loads) == len(METADATA) + 1
    assert list(table.load_ms) == pytest.approx([loads.duration_ms.iloc[-1]] * 2)


def test_inferred_phases_are_a_caveat_of_every_answer_about_time(db):
    db.load(*CHAT)
    frames = db.latency(phase="decode"), db.fallbacks(), db.graph(verbose=True), db.findings()
    for frame in frames:
        assert any("inferred from its times" in each for each in frame.attrs["warnings"])


def test_a_log_alone_points_to_the_llm_command(db, tmp_path):
    stamps = {"inference_start_ms": 1000, "prompt_eval_end_ms": 1200, "inference_end_ms": 2200}
    report = {"prompt_tokens": 40, "generated_tokens": 25, "first_token_ms": 1200, **stamps}
    (tmp_path / "runner.log").write_text(f"PyTorchObserver {json.dumps(report)}\n")
    db.load(tmp_path / "runner.log")
    with pytest.raises(NoDataError, match="etdb llm"):
        db.latency()
