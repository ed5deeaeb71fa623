"""An LLM's history keeps phases, workloads and runners' logs apart."""

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.queries.diff.test_llm import TURN, log_of
from tests.support.chats import GAP_MS, STEP_MS, session
from tests.support.llm import llm
from tests.support.phased import CHAT, load_chat


def load_logs(db, steps, prefix="r", model="m", **options):
    for number, step_ms in enumerate(steps):
        log = log_of(step_ms, 1, first=number, **options)
        db.load(log, model=model, run=f"{prefix}{number}")


def warned(history, words):
    return [each for each in history.attrs["warnings"] if words in each]


def test_logs_alone_show_a_step_in_one_phase(db):
    load_logs(db, [20, 20, 20, 20, 25, 25, 25])
    history = db.history()
    [step] = history.dropna(subset="change_pct").itertuples()
    assert (step.run, step.phase, step.time_of) == ("r4", "decode", "token")
    assert (step.p50_ms, step.change_pct) == pytest.approx((25, 25), abs=0.1)
    [line] = history.attrs["lines"]
    assert line.startswith("m@r4 (decode): latency +25")
    assert line.endswith("ms a token")
    assert not history.attrs["warnings"]
    assert db.history(phase="prefill").attrs["headline"].endswith("no lasting change in latency")


def test_each_phase_has_the_figures_of_latency(db):
    load_chat(db)
    columns = ["phase", "count", "p10_ms", "p50_ms", "p90_ms"]
    history = db.history()
    assert history[columns].equals(db.latency(by="method")[columns])
    assert list(history.workload) == ["positions 40 to 51, context 256", "40 tokens, context 256"]
    module = db.latency(by="module", phase="prefill").set_index("module").total_p50_ms["output"]
    assert list(db.history(module="output", phase="prefill").p50_ms) == [pytest.approx(module)]


def test_a_longer_prompt_or_context_is_no_change(db):
    load_logs(db, [20] * 4)
    load_logs(db, [30] * 4, "long", prompt=900, prefill_ms=90_000)
    history = db.history()
    assert (history.run.nunique(), history.change.count()) == (8, 0)
    assert len(warned(history, "only among those that did the same work")) == 2
    for name, program, step_ms in (("b-short", llm().program, 20), ("b-long", CHAT[1], 30)):
        db.load(program, model=name)
        load_logs(db, [step_ms] * 4, model=name)
    history = db.history("b-*", phase="decode")
    assert history.change_pct.isna().all()
    assert history.size_change_bytes.count() == 1
    assert "context 256" in warned(history, "same work")[0]


def test_a_profile_and_its_log_are_separate_series(tmp_path):
    with etdb.connect(tmp_path / "a.etdb") as db:
        both = session(TURN)
        db.load(both.dump, both.log, model="m", run="both")
        db.load(session((1, 12)).dump, model="m", run="whole")
        history = db.history()
        assert history[history.run == "both"].phase.notna().all()  # No row for metadata calls.
        decode = history[history.phase == "decode"]
        assert list(decode.time_of) == ["call", "token"]
        assert list(decode.p50_ms) == pytest.approx([STEP_MS, STEP_MS + GAP_MS])
        assert "m@whole" in warned(history, "have no phases")[0]
        assert set(db.history(phase="decode").run) == {"both"}
        with pytest.raises(etdb.UsageError, match="one of decode, prefill"):
            db.history(phase="encode")
    text = CliRunner().invoke(main, ["history", str(tmp_path / "a.etdb")]).stdout
    assert text.index("phase") < text.index("p50_ms")
