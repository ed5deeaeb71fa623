"""The placement findings on an LLM."""

from tests.support import mutating
from tests.support.llm import LAYERS, PROMPT_TOKENS, llm


def finding(db, kind):
    [row] = db.findings().query("kind == @kind").itertuples()
    return row


def test_only_ordinary_fallbacks_are_counted_and_their_layer_is_named_once(db):
    model = llm()
    db.load(model.record, model.program, model="m")
    count = (db.fallbacks().kind == "ordinary").sum()
    untimed = finding(db, "fallback")
    assert untimed.amount == count
    assert untimed.module.startswith("layers.*.")

    db.load(model.record_chat().dump, model="m", prompt_tokens=PROMPT_TOKENS)
    timed = finding(db, "fallback")
    causes = db.fallbacks(by="cause", phase=timed.phase, fold=True)
    named = causes[causes.op == timed.finding.split()[0].rstrip(",")]
    assert f" of the {count} fallbacks" in timed.finding
    assert timed.module in set(named.module)
    each = db.fallbacks(phase=timed.phase)
    assert timed.amount == each[each.kind == "ordinary"].p50_ms.max()
    assert f"forward ({timed.phase})" in timed.finding
    assert "llama" not in timed.finding
    split = finding(db, "fragmentation")
    assert split.module.startswith("layers.*.")
    assert "Custom kernels, such as llama." in split.finding


def test_a_user_s_custom_kernel_is_no_fallback(db):
    db.load(*mutating.saved())
    row = finding(db, "fallback")
    assert (row.amount, row.module) == (3, "blocks.*")
    assert "aten.sum" in row.finding


def test_slow_copies_of_the_cache_are_reported(db, monkeypatch):
    # This cache is tiny.
    monkeypatch.setattr("etdb.findings.delegation.fallbacks.NOTABLE_PCT", 1e-9)
    model = llm("plain_attention")
    db.load(model.record, model.program, model.record_chat().dump, prompt_tokens=PROMPT_TOKENS)
    copies = db.latency(by="instruction", phase="decode").query("name == 'aten::copy_'")
    assert len(copies) == 2 * LAYERS
    row = finding(db, "write_back")
    assert copies.min_ms.sum() <= row.amount * 1.000001 <= copies.max_ms.sum() * 1.00001
    assert "run_reinplace_pass" in row.fix
