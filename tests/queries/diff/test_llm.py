"""An LLM's phases are judged apart, and only on work that both runs did."""

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.queries.diff.test_diff import CASE, STEADY, load
from tests.queries.diff.test_gate import gate
from tests.support.chats import STEP_MS, report, session
from tests.support.dumps import block, dump_of, timed
from tests.support.llm import MAX_CONTEXT_LEN, llm
from tests.support.llm_builds import load_build
from tests.support.phased import CHAT
from tests.support.retimed import retimed

TURN = (40, 12)


def load_sessions(db, base, new):
    for run, each in (("base", base), ("new", new)):
        db.load(each.dump, each.log, model="m", run=run)


def by_phase(db, base="m@base", new="m@new", **options):
    return db.diff(base, new, by="method", **options).dropna(subset="phase").set_index("phase")


def warning(attrs, words):
    [found] = [each for each in attrs["warnings"] if words in each]
    return found


def log_of(step_ms, generations=7, prompt=40, reply=50, prefill_ms=400, first=0):
    """A log of processes numbered from `first`, each of which loads the model and replies once."""
    lines = []
    for number in range(first, first + generations):
        prefilled = 2000 + prefill_ms + number % 2
        end, loaded = prefilled + step_ms * reply + number % 3, 1_700_000_000_000 + number
        lines.append(report(prompt, reply, 2000, prefilled, end, model_load_start_ms=loaded))
    return b"".join(lines)


def load_logs(db, base, new):
    db.load(base, model="m", run="base")
    db.load(new, model="m", run="new")


def test_each_phase_has_its_own_verdict_and_the_prefill_is_kept(db):
    load_sessions(db, session(TURN), session(TURN, step_ms=1.5 * STEP_MS))
    rows = by_phase(db)
    assert list(rows.index) == ["decode", "prefill"]
    assert list(rows.base_ms) == pytest.approx([STEP_MS, 20.5 * STEP_MS])
    assert list(rows.verdict) == ["slower", "cannot tell"]
    assert db.diff("m@base", "m@new").columns[-1] == "phase"
    assert gate(db)["gate"] == gate(db, phase="decode")["gate"] == "fails"
    assert gate(db, "m@new", "m@base", phase="decode", strict=True)["gate"] == "passes"
    assert gate(db)["headline"].endswith(
        ": slower (decode), cannot tell (prefill measured +50.0%); fails the 10% gate"
    )
    prefill = gate(db, phase="prefill")
    assert prefill["gate"] == "cannot judge"
    assert "too few prompts" in prefill["headline"]
    assert "each side is a prompt of 40 tokens" in warning(prefill, "cannot tell whether")
    kinds = db.findings("m@new", baseline="m@base")
    assert sorted(kinds[kinds.kind == "time_change"].phase) == ["decode", "prefill"]


def test_logs_are_compared_by_their_time_a_token(db):
    load_logs(db, log_of(20), log_of(24, reply=60))
    rows = by_phase(db)
    assert list(rows.base_ms) == pytest.approx([20, 10], rel=0.01)
    assert list(rows.verdict) == ["slower", "within noise"]
    assert gate(db)["gate"] == "fails"
    assert gate(db, phase="prefill", strict=True)["gate"] == "passes"
    assert gate(db)["changes"][0].what == "median time of a decode token in ms"
    assert "too few generations" in gate(db, iterations="0")["headline"]
    with pytest.raises(etdb.UsageError, match="names no method"):
        db.diff("m@base", "m@new", method="forward")


def test_a_prompt_is_compared_whole_however_it_was_divided(db):
    load_sessions(db, session(TURN), session(TURN, chunk=16))
    prefill = by_phase(db).loc["prefill"]
    assert (prefill.base_ms, prefill.new_ms) == pytest.approx((20.5 * STEP_MS, 21.5 * STEP_MS))


def test_enough_prompts_let_the_gate_judge_a_prefill(db):
    turns = [(40, 2)] * 6
    load_sessions(db, session(*turns), session(*turns, step_ms=1.2 * STEP_MS))
    assert gate(db, phase="prefill")["gate"] == "fails"
    assert gate(db, "m@new", "m@base", phase="prefill", strict=True)["gate"] == "passes"


def test_only_the_prompts_and_positions_that_both_runs_have_are_compared(db):
    load_sessions(db, session(TURN), session(TURN, (200, 30), cold=1.01))
    rows = by_phase(db)
    assert rows.new_ms["prefill"] == pytest.approx(1.01 * rows.base_ms["prefill"])
    assert warning(rows.attrs, "prompts differ").endswith("only on a prompt of 40 tokens")
    assert warning(rows.attrs, "context lengths differ").endswith("only at positions 41 to 51")
    assert gate(db, phase="decode", strict=True)["gate"] == "passes"


def test_later_steps_do_not_count_against_a_longer_reply(db):
    growing = (9, *(1 + step / 10 for step in range(40)))
    for run, factors in (("base", growing[:13]), ("new", growing)):
        db.load(retimed(CASE, factors), model="m", run=run, prompt_tokens=40)
    assert by_phase(db).change_pct["decode"] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("as_logs", [False, True])
def test_more_work_neither_fails_nor_passes_and_blames_no_layer(db, as_logs):
    if as_logs:
        load_logs(db, log_of(20), log_of(30, prompt=900, prefill_ms=90_000))
    else:
        load_sessions(db, session(TURN), session((900, 12), step_ms=30))
    for sides in (("m@base", "m@new"), ("m@new", "m@base")):
        attrs = gate(db, *sides)
        assert (attrs["gate"], attrs["slowdowns"]) == ("cannot judge", [])
        assert set(db.diff(*sides).verdict) == {"cannot tell"}
        assert "900 tokens" in warning(attrs, "prompts differ")
        assert "positions 90" in warning(attrs, "context lengths differ")


def test_a_slowdown_with_less_work_still_fails(db):
    load_sessions(db, session((900, 12)), session(TURN, step_ms=30))
    assert gate(db, phase="decode")["gate"] == "fails"


def test_programs_for_different_contexts_are_not_judged(db):
    db.load(llm().program, log_of(20), model="short")
    db.load(CHAT[1], log_of(30), model="long")
    attrs = gate(db, "short", "long")
    assert attrs["gate"] == "cannot judge"
    assert "short holds 64 positions and long 256" in warning(attrs, "context lengths differ")
    assert ("context length", MAX_CONTEXT_LEN, 256) in attrs["changes"]
    db.load(llm().program, model="untimed")
    assert warning(db.diff("untimed", "long").attrs, "context lengths differ")


def test_unknown_tokens_and_positions_are_no_pass(db):
    for run, step_ms in (("base", STEP_MS), ("new", STEP_MS + 0.1)):
        db.load(session(TURN, step_ms=step_ms).dump, model="m", run=run)
    headline = gate(db)["headline"]
    assert "(decode), because its positions are unknown" in headline
    assert "(prefill), because the length of a prompt is unknown" in headline


def test_a_run_without_phases_is_not_compared_with_a_phase(db):
    load(db, "base", retimed(CASE, STEADY))
    load(db, "new", retimed(CASE, STEADY, "group_norm", 1_000_000), prompt_tokens=1)
    assert "phase" not in db.diff("m@base", "m@new")
    assert "only m@new is divided into phases" in gate(db)["headline"]
    assert gate(db, iterations="1-")["gate"] == "fails"
    with pytest.raises(etdb.NoDataError, match="m@base is not divided into phases"):
        db.diff("m@base", "m@new", phase="decode")


def test_a_log_is_not_compared_with_time_in_the_model(db, caplog):
    db.load(session(TURN).dump, model="m", run="base", prompt_tokens=40)
    db.load(log_of(20), model="m", run="new")
    assert db.diff("m@base", "m@new").empty
    with pytest.raises(etdb.NoDataError, match="which time different things"):
        gate(db)


def test_iterations_may_leave_a_phase_out(db):
    load_sessions(db, session(TURN), session(TURN, step_ms=21))
    assert list(by_phase(db, iterations="3-").index) == ["decode"]
    with pytest.raises(etdb.UsageError, match="leaves none of the 13 iterations"):
        db.diff("m@base", "m@new", iterations="3-", phase="prefill")


def test_the_command_prints_a_table_for_each_phase(tmp_path):
    with etdb.connect(tmp_path / "a.etdb") as db:
        load_sessions(db, session(TURN), session(TURN, step_ms=30))
    arguments = ["diff", str(tmp_path / "a.etdb"), "m@base", "m@new", "--by", "op_type"]
    text = CliRunner().invoke(main, arguments).stdout
    assert 0 <= text.index("Decode, per step") < text.index("Prefill, per prompt")
    result = CliRunner().invoke(main, [*arguments, "--phase", "decode", "--fail-above", "10"])
    assert result.exit_code == 1
    assert "Prefill" not in result.stdout


def test_a_large_change_without_a_verdict_is_in_the_headline(db):
    load_logs(db, log_of(10, generations=2), log_of(36, generations=2))
    assert ": cannot tell (decode measured +259.7%, prefill);" in gate(db)["headline"]


@pytest.mark.parametrize(("kernel", "outcome"), [("sdpa", "cannot judge"), ("mul", "fails")])
def test_at_unknown_positions_slower_attention_is_no_failure(db, kernel, outcome):
    def dump(slower_ms):
        blocks, clock = [], 0
        for tokens in (40, *[1] * 12):
            events, start = [], clock
            for number, name in enumerate(("update_cache", "sdpa", "mul")):
                span = clock, (clock := clock + 10**6 * (tokens + slower_ms * (name == kernel)))
                events += [timed(f"llama::{name}.out", *span, number)]
                events += [timed("OPERATOR_CALL", *span, number)]
            blocks.append(block([*events, timed("Method::execute", start, clock)]))
        return dump_of(*blocks)

    load_logs(db, dump(0), dump(2))
    assert gate(db, phase="decode")["gate"] == outcome


def test_a_module_s_calls_that_differ_between_builds_are_a_warning(db):
    for build in ("before", "after"):
        load_build(db, build)
    words = warning(db.diff("before", "after", phase="decode").attrs, "different delegate calls")
    assert "layers.0.attention" in words
