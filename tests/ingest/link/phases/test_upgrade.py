"""A database that the first release made of an LLM answers as a fresh load of its files does."""

import lzma

import pandas as pd
import pytest

import etdb
from tests.support.cases import DATA
from tests.support.phased import CHAT


@pytest.mark.sqlite_only
def test_an_upgrade_finds_the_phases_and_takes_a_prompt_s_length(db, tmp_path):
    path = tmp_path / "released.etdb"
    path.write_bytes(lzma.decompress((DATA / "llm" / "extra" / "released.etdb.xz").read_bytes()))
    upgraded = etdb.connect(path)
    db.load(*CHAT, model="llama")
    assert list(upgraded.llm().phase_basis) == ["inferred"] * 2
    for each in (upgraded, db):
        each.load(model="llama", run="chat", prompt_tokens=40)
    assert list(upgraded.llm().tokens) == [12, 40]
    for ask in (
        lambda each: each.llm(),
        lambda each: each.latency(by="module", fold=True),
        lambda each: each.latency(by="op_type", phase="prefill"),
        lambda each: each.sql("select bytes, bytes_per_token, context_length from kv_cache"),
    ):
        assert len(ask(db))
        pd.testing.assert_frame_equal(ask(upgraded), ask(db))
