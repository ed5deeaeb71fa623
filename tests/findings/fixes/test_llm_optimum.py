"""The fixes for a program from optimum-executorch, on its recorded exports."""

import re

import pytest

from tests.support.llm_fixes import code_in, findings_of, recordings


def found_in(db, build):
    return findings_of(db, build, recordings("optimum")[f"{build}/model.pte"])


def options_of(build):
    return recordings("optimum")[f"{build}/options.txt"].decode().strip()


@pytest.fixture(autouse=True)
def any_share(monkeypatch):
    monkeypatch.setattr("etdb.findings.footprint.kv_cache._LEAST_PCT", 0)  # This cache is tiny.


def test_dynamic_shapes_let_a_call_take_many_tokens(db):
    found = found_in(db, "static")["serial_prefill"]
    [option] = code_in(found)
    assert f"drop `{option}`" in found.fix
    assert options_of("static") == f"{options_of('plain')} {option}"
    assert "serial_prefill" not in found_in(db, "plain")


def test_the_custom_kernels_replace_the_attention_and_the_copies_of_the_cache(db):
    before, after = found_in(db, "plain"), found_in(db, "custom")
    [options] = code_in(before["plain_attention"])
    assert options_of("custom") == f"{options_of('plain')} {options}"
    assert "plain_attention" not in after
    assert "copies" in before["kv_cache"].finding
    assert options in code_in(before["kv_cache"])
    assert "copies" not in after["kv_cache"].finding


def test_a_shorter_cache_saves_what_it_says(db):
    before, after = found_in(db, "custom")["kv_cache"], found_in(db, "short")["kv_cache"]
    option, saved = re.search(r"`(.+)` saves ([\d,]+) bytes", before.fix).groups()
    assert options_of("short") == options_of("custom").replace("--max_seq_len 64", option)
    assert f"{before.amount - after.amount:,.0f}" == saved


def test_keeping_the_last_logits(db):
    assert options_of("last_logits") in code_in(found_in(db, "plain")["full_logits"])
    after = found_in(db, "last_logits")
    assert "plain_attention" in after
    assert "full_logits" not in after
