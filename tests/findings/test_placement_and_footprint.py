"""The findings on fallbacks and memory point at what a user can change."""

import torch
from torch import nn

from etdb.ingest.importers.partition_log.collecting import HEADING
from tests.support.cases import DATA
from tests.support.exports import build

CASE = DATA / "dynamic_shapes"


def finding(db, kind):
    return db.findings().set_index("kind").loc[kind]


def test_a_missing_reason_is_explained_by_what_was_loaded(db):
    def advice():
        [words] = db.fallbacks().attrs["missing_reasons"]
        return words

    db.load(CASE / "model.pte", CASE / "run.etdp", model="m")
    assert "load the ETRecord" in finding(db, "fallback").finding
    db.load(CASE / "model.etrecord", model="m")
    assert "The likeliest reason, inferred: XNNPACK" in finding(db, "fallback").finding
    assert "no partitioner's log is loaded" in advice()
    [empty] = db.load(f"{HEADING}\n".encode(), model="m").files
    assert empty.contents == "no reasons, which does not mean that every node was delegated"
    assert "the loaded log holds no reasons" in advice()
    assert "rewrite it with supported ones" in advice()
    assert "collect_reasons" not in advice()
    db.load(b"WhyNoPartition: Node other was not partitioned because it is.", model="m")
    assert "names no node of this model" in advice()
    db.load(CASE / "extra" / "xnnpack_partitioner.log", model="m")
    assert "gives reasons only for other operators" in advice()


def test_no_log_is_asked_for_that_etdb_cannot_read(db):
    db.load(DATA / "addmul_demo")
    [words] = db.fallbacks().attrs["missing_reasons"]
    assert "does not read the log of the partitioner for BackendWithCompilerDemo" in words
    assert "collect_reasons" not in words


def test_the_operator_is_named_and_not_the_conversions_around_it(db):
    db.load(DATA / "arm_cnn_u55")
    assert db.fallbacks().op.str.contains("quantize").sum() == 4
    for kind in ("fallback", "fragmentation"):
        assert "aten.max_pool2d_with_indices.default" in finding(db, kind).finding
        assert finding(db, kind).module == "reduce"


def test_a_delegate_s_output_is_not_held_by_the_top_level(db):
    db.load(DATA / "multi_method")
    assert db.memory(by="module").module[0] == "(top level)"
    assert "largest part" not in finding(db, "memory_peak").finding


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(64))

    def forward(self, x):
        return self.seen.add_(x).sum(0, keepdim=True)


class ManyCaches(nn.Module):
    """No cache is as large as the result of `wide`, but together they are larger."""

    def __init__(self):
        super().__init__()
        self.caches = nn.Sequential(*(Remembering() for _ in range(12)))
        self.wide = nn.Linear(1, 256, bias=False)

    def forward(self, x):
        return self.wide(self.caches(x)).sum()

    def example_inputs(self):
        return (torch.ones(1),)


def test_state_that_is_spread_over_layers_is_one_holder(db):
    built = build(ManyCaches, "portable")
    db.load(built.record, built.program)
    assert db.memory(by="module").module[0] == "wide"
    assert "is state that is kept between calls" in finding(db, "memory_peak").finding
