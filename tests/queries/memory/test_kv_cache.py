"""The KV cache, against the sizes that each model was built with."""

import pytest

import etdb
from tests.support import hugging_face as hf
from tests.support import llm as tiny
from tests.support.kv_caches import CACHE_BYTES, CONTEXT, Recurrent, stateful, stock
from tests.support.llm import llm

#: The keys and values of one position in one layer of the tiny Llama.
NUMBERS = 2 * tiny.KV_HEADS * tiny.DIM // tiny.HEADS
TWO_METHODS = ("decode", "prefill")


@pytest.fixture(autouse=True)
def _with_notes(caplog):
    caplog.set_level("INFO", "etdb")


def cache_of(db):
    [row] = db.sql("SELECT * FROM kv_cache").itertuples()
    return row


@pytest.mark.parametrize("files", [("record", "program"), ("program",), ("record",)])
@pytest.mark.parametrize("variant", ["custom_attention", "plain_attention"])
def test_the_stock_exporter_s_cache_is_known_from_either_file(db, variant, files):
    db.load(*(getattr(llm(variant), name) for name in files))
    cache, per_token = cache_of(db), tiny.LAYERS * NUMBERS * 4
    assert (cache.bytes, cache.bytes_per_token) == (per_token * tiny.MAX_CONTEXT_LEN, per_token)
    assert (cache.context_length, cache.layers) == (tiny.MAX_CONTEXT_LEN, tiny.LAYERS)
    assert (cache.dtype, cache.window_layers) == ("float32", 0)


def test_memory_names_the_cache_and_folds_its_layers(db, caplog):
    db.load(llm().record, llm().program)
    assert db.memory().kv_cache_bytes.tolist() == [32768]
    assert "takes 32,768 bytes: 512 bytes a token, for a context of 64 tokens" in caplog.text
    assert "held by layers.*.attention.kv_cache (32,768), layers.0.feed_forward" in caplog.text
    folded = db.memory(by="module", fold=True)
    first = folded.iloc[0]
    assert (first.module, first.bytes, first.instances) == ("layers.*.attention.kv_cache", 32768, 2)
    assert folded.bytes.sum() == db.memory(by="module").bytes.sum()
    with pytest.raises(etdb.UsageError, match='give by="module"'):
        db.memory(fold=True)


@pytest.mark.parametrize("has_record", [True, False])
def test_a_quantized_cache_counts_its_scales_and_zero_points(db, has_record):
    built = llm("quantized_cache")
    db.load(built.program, *[built.record] * has_record)
    slots = tiny.LAYERS * tiny.MAX_CONTEXT_LEN
    scales = slots * 2 * tiny.KV_HEADS
    parts = {"entries": slots * NUMBERS, "scales": 4 * scales, "zero points": scales}
    assert db.memory(by="tensor").groupby("kv_cache").bytes.sum().to_dict() == parts
    cache = cache_of(db)
    assert (cache.bytes, cache.scale_bytes) == (sum(parts.values()), 5 * scales)
    assert (cache.dtype, cache.layers) == ("int8", tiny.LAYERS)


@pytest.mark.matrix
@pytest.mark.parametrize("which", [1, 0], ids=["program", "record"])
def test_a_ring_holds_twice_its_window_and_not_the_context(db, which):
    db.load(stock("--local_global_attention", "[0,16]")[which])
    cache = cache_of(db)
    assert (cache.context_length, cache.window_layers, cache.window_length) == (64, 1, 32)
    assert (cache.bytes, cache.window_bytes) == ((64 + 32) * NUMBERS * 4, 32 * NUMBERS * 4)


def test_a_hugging_face_cache_is_unknown_until_the_record_names_it(db, caplog):
    per_token = hf.LAYERS * 2 * hf.KV_HEADS * hf.HEAD_DIM * 4
    db.load(hf.hugging_face().program, model="m")
    assert db.memory().kv_cache_bytes.tolist() == [0]
    assert "Whether that is a KV cache is unknown" in caplog.text
    db.load(hf.hugging_face().record, model="m")
    cache = cache_of(db)
    assert (cache.bytes_per_token, cache.context_length) == (per_token, hf.CONTEXT_LENGTH)
    assert db.memory(by="module").set_index("module").bytes["(KV cache)"] == cache.bytes


def test_a_cache_of_any_name_is_told_from_other_state_by_the_graph(db):
    db.load(*stateful())
    cache = cache_of(db)
    assert (cache.bytes, cache.context_length, cache.basis) == (CACHE_BYTES, CONTEXT, "graph")
    state = db.memory(by="tensor").query("kind == 'state'").set_index("name").kv_cache
    assert state.notna().to_dict() == {"first": True, "second": True, "average": False}


def test_recurrent_state_is_no_cache(db, caplog):
    db.load(*stateful(Recurrent))
    assert (db.memory(by="tensor").kind == "state").sum() == 4
    assert "KV cache" not in caplog.text + " ".join(db.findings().finding)


def test_a_shared_cache_counts_once_and_separate_ones_add_up(db, caplog):
    db.load(*stateful(methods=TWO_METHODS, share_mutable_buffers=True), model="shared")
    db.load(*stateful(methods=TWO_METHODS), model="apart")
    caches = db.sql("SELECT model, methods, bytes FROM kv_cache ORDER BY model, methods")
    assert caches.methods.tolist() == ["decode", "prefill", "decode, prefill"]
    assert set(caches.bytes) == {CACHE_BYTES}
    assert not db.memory("apart").shared.any()
    arenas = db.memory("shared")
    assert arenas.shared.tolist() == (arenas.arena == 2).tolist()
    together = arenas.bytes.sum() - arenas.bytes[arenas.shared].iloc[0]
    assert f"together their arenas are {together:,} bytes" in caplog.text
    caplog.clear()
    db.check("shared", max_memory="1MB")
    assert f"together their arenas are {together:,} bytes" in caplog.text


def test_a_cache_that_the_application_provides_is_outside_the_plan(db, caplog):
    db.load(*stateful(alloc_mutable_buffers=False))
    assert db.memory().kv_cache_bytes.tolist() == [0]
    assert f"takes {CACHE_BYTES:,} bytes outside the plan" in caplog.text


def test_a_merge_and_a_later_file_leave_one_row(db, tmp_path):
    with etdb.connect(tmp_path / "other.etdb") as other:
        other.load(llm().program, model="m")
    db.load(llm().record, model="m")
    assert cache_of(db).basis == "names"
    db.merge(tmp_path / "other.etdb")
    assert (cache_of(db).basis, db.memory().kv_cache_bytes[0]) == ("kernels", 32768)
    db.remove("m")
    assert db.sql("SELECT * FROM attention_cache").empty
