"""Each change that the finding on a KV cache names, made on a real export."""

import re

import pytest

from tests.support.hugging_face import hugging_face
from tests.support.kv_caches import CACHE_BYTES, stateful, stock
from tests.support.llm import llm


@pytest.fixture(autouse=True)
def any_share(monkeypatch):
    monkeypatch.setattr("etdb.findings.footprint.kv_cache._LEAST_PCT", 0)  # These caches are tiny.


def load(db, name, *files):
    """Return the model's finding, and the size of its arenas with a shared one counted once."""
    db.load(*files, model=name)
    [found] = db.findings(name).query("kind == 'kv_cache'").itertuples()
    arenas = db.memory(name)
    return found, arenas.bytes[~arenas.shared].sum() + arenas.bytes.where(arenas.shared, 0).max()


def claimed(found, pattern):
    return int(
        re.search(pattern + r" ([\d,]+) ", f"{found.finding} {found.fix}")[1].replace(",", "")
    )


def test_quantizing_the_cache_saves_what_it_says(db):
    found, before = load(db, "float", llm().record, llm().program)
    assert (found.amount, found.module) == (32768, "layers.*.attention.kv_cache")
    assert f"{100 * 32768 / before:.1f}% of the planned memory" in found.finding
    assert "copies" not in found.finding
    again, after = load(db, "int8", llm("quantized_cache").program)
    assert claimed(found, "--quantize_kv_cache` saves") == before - after
    assert "--quantize_kv_cache" not in again.fix


@pytest.mark.slow
def test_a_shorter_context_saves_what_it_says(db):
    found, before = load(db, "long", llm().program)
    _, after = load(db, "short", stock("--max_context_length", "32")[1])
    assert claimed(found, "--max_context_length 32` saves") == before - after


def test_the_custom_attention_saves_at_least_the_copies(db):
    found, before = load(db, "plain", llm("plain_attention").program)
    _, after = load(db, "custom", llm().program)
    assert "--use_sdpa_with_kv_cache" in found.fix
    assert "--quantize_kv_cache" not in found.fix
    assert found.amount == claimed(found, "the copies take") <= before - after


def test_updating_in_place_removes_the_copies(db):
    found, before = load(db, "copying", *stateful())
    again, after = load(db, "in-place", *stateful(in_place=True))
    assert "run_reinplace_pass=True" in found.fix
    assert claimed(found, "the copies take") == CACHE_BYTES
    assert before - after == pytest.approx(CACHE_BYTES, rel=0.05)
    assert "copies" not in again.finding


def test_sharing_the_cache_leaves_one(db):
    methods = ("decode", "prefill")
    found, before = load(db, "apart", *stateful(methods=methods))
    shared, after = load(db, "shared", *stateful(methods=methods, share_mutable_buffers=True))
    assert (found.amount, shared.amount) == (2 * CACHE_BYTES, CACHE_BYTES)
    saved = claimed(found, r"share_mutable_buffers=True\)` saves")
    assert before - after == pytest.approx(saved, rel=0.05)


def test_a_hugging_face_model_gets_its_own_option(db):
    found, _ = load(db, "m", hugging_face().record, hugging_face().program)
    assert "max_cache_len=8" in found.fix
    assert "--" not in found.fix


def test_a_small_share_of_the_ram_is_a_fact(db, monkeypatch):
    found, _ = load(db, "m", llm().program)
    assert found.share_pct == pytest.approx(100 * found.amount / db.memory(by="part").bytes.sum())
    monkeypatch.setattr("etdb.findings.footprint.kv_cache._LEAST_PCT", found.share_pct + 1)
    table = db.findings()
    assert list(table.stake[table.kind == "kv_cache"]) == ["fact"]
    assert "KV cache 32.8 kB" in table.attrs["summary"]


def test_without_a_plan_two_methods_caches_are_not_added_up(db):
    db.load(stateful(methods=("decode", "prefill"), share_mutable_buffers=True)[0])
    [found] = db.findings().query("kind == 'kv_cache'").itertuples()
    assert found.amount == CACHE_BYTES
    assert "do not say whether decode and prefill share it" in found.finding
