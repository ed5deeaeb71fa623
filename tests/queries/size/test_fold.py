"""The size of an LLM, with its repeated blocks folded."""

import pytest
import torch
from torch import nn

import etdb
from tests.support.cases import DATA
from tests.support.exports import build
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


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.output = nn.Embedding(512, 16), nn.Linear(16, 512, bias=False)
        self.output.weight = self.embed.weight

    def forward(self, tokens):
        return self.output(self.embed(tokens))

    def example_inputs(self):
        return (torch.tensor([[1, 2]]),)


@pytest.mark.parametrize(("lowering", "copies"), [("xnnpack", 2), ("portable", 1)])
def test_the_finding_says_when_a_tied_weight_is_stored_again(db, lowering, copies):
    built, size = build(Tied, lowering), 512 * 16 * 4
    db.load(built.record, built.program)
    assert len(built.program) // size == copies
    [found] = db.findings().query("kind == 'size'").finding
    assert (f"{size:,} bytes are a repeat" in found) == (copies > 1)


class Requantized(Tied):
    """Its embedding is its output's matrix, packed as ExecuTorch packs a 4-bit one."""

    is_tied = True

    def __init__(self):
        nn.Module.__init__(self)
        self.output = nn.Linear(16, 512, bias=False)
        source = self.output if self.is_tied else nn.Linear(16, 512)
        levels = (source.weight.detach() * 28).round().add(8).to(torch.uint8)
        self.register_buffer("table", levels[:, ::2] * 16 + levels[:, 1::2])

    def embed(self, tokens):
        return self.table[tokens].float().repeat(1, 1, 2)


class Untied(Requantized):
    is_tied = False


@pytest.mark.parametrize("model", [Requantized, Untied])
def test_the_finding_says_when_a_tied_weight_is_stored_in_two_precisions(db, model):
    built = build(model, "portable")
    db.load(built.record, built.program)
    [found] = db.findings().query("kind == 'size'").finding
    words = (
        "output.weight and table are one tied weight, stored in two precisions: 32,768 and 4,096"
    )
    assert (words in found) == model.is_tied
