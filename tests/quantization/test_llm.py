"""Ranking the quantizers of the stock LLM exporter, against its programs on the real runtime."""

import numpy as np
import pytest

import etdb
from tests.support.llm import LAYERS, llm


def ranked(db, variant, **options):
    """Rank on a recorded prefill. Return that, and the error between the two programs' logits."""
    for name in (variant, "custom_attention"):
        db.load(llm(name).record, model=name)
    actual, exact = (llm(name).record_chat().calls[0] for name in (variant, "custom_attention"))
    table = db.quantization(variant, "custom_attention", inputs=[actual.inputs], **options)
    return table, np.linalg.norm(actual.logits - exact.logits) / np.linalg.norm(exact.logits)


def test_a_quantized_cache_is_ranked_and_its_error_is_the_runtime_s(db):
    table, error = ranked(db, "quantized_cache")
    assert table.attrs["relative_error"] == pytest.approx(error, rel=0.02)
    caches = table[table.role == "cache"]
    assert len(caches) == 2 * LAYERS
    assert caches.harm_pct.notna().all()
    assert table.harm_pct.sum() == pytest.approx(100)
    assert caches.bytes.sum() == db.sql("SELECT min(bytes - scale_bytes) FROM kv_cache").iloc[0, 0]
    listed = db.quantization("quantized_cache", list_only=True)
    assert "2 activations and 4 KV cache tensors" in listed.attrs["headline"]


def test_folded_harm_adds_up_and_the_rest_is_the_worst(db):
    table, error = ranked(db, "8da4w")
    assert table.attrs["relative_error"] == pytest.approx(error, rel=0.05)
    folded, _ = ranked(db, "8da4w", fold=True)
    assert folded.harm_pct.sum() == pytest.approx(100)
    assert folded.harm_pct.is_monotonic_decreasing
    for kind in ("weight", "activation"):
        own = table[table.module.str.endswith(".wo") & (table.kind == kind)]
        [row] = folded.query("module == 'layers.*.attention.wo' and kind == @kind").itertuples()
        assert (row.instances, row.worst_instance) == (LAYERS, own.module.iloc[0])
        assert (row.harm_pct, row.sqnr_db) == pytest.approx((own.harm_pct.sum(), own.sqnr_db.min()))
    assert "layers.*.attention.wo.weight" in set(folded.name)
    assert "parametrizations" not in table.to_csv()


def test_the_list_folds_without_an_evaluation(db):
    db.load(llm("8da4w").record)
    modules = db.quantization(by="module", list_only=True, fold=True).set_index("module")
    assert modules.weights.sum() == (db.quantization(list_only=True).kind == "weight").sum()
    assert modules.instances[["layers.*.attention.wq", "output"]].tolist() == [LAYERS, 1]
    for options in ({"by": "output"}, {"target": 0.1}):
        with pytest.raises(etdb.UsageError, match="fold=True"):
            db.quantization(fold=True, **options)
