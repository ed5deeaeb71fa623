"""The size of an LLM, with its repeated blocks folded."""

import pytest

import etdb
from tests.support.cases import DATA
from tests.support.llm import DIM, LAYERS, llm


@pytest.mark.parametrize("by", ["module", "tensor"])
def test_folded_rows_add_up_and_quantized_weights_keep_their_layers(db, by):
    built = llm("8da4w")
    db.load(built.record, built.program)
    plain, folded = db.size(by=by), db.size(by=by, fold=True)
    assert folded.bytes.sum() == len(built.program)
    assert not folded.module.str.contains(r"layers\.\d").any()
    assert not plain.to_csv().count("parametrizations")
    assert "output" in set(folded.module)
    rows = folded[folded.module == "layers.*.attention.wq"]
    assert set(rows.instances) == {LAYERS}
    # Four bits for each number, and a bfloat16 scale for each 32.
    assert rows.bytes.sum() == LAYERS * DIM * DIM * (1 / 2 + 2 / 32)


def test_the_finding_speaks_of_the_folded_layer(db):
    db.load(llm().record, llm().program)
    [found] = db.findings().query("kind == 'size'").itertuples()
    assert found.module == "layers.*.feed_forward.w1"
    assert "in 2 instances" in found.finding


def test_folding_needs_rows_of_modules_and_says_when_nothing_repeats(db, caplog):
    caplog.set_level("INFO", "etdb")
    db.load(DATA / "multi_method")
    with pytest.raises(etdb.UsageError, match='give by="module" or by="tensor"'):
        db.size(fold=True)
    assert db.size(by="module", fold=True).drop(columns="instances").equals(db.size(by="module"))
    assert "nothing is folded" in caplog.text
