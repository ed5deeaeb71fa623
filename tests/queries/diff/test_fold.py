"""Folded rows add up their instances, also where the builds have different numbers of them."""

import pytest

import etdb
from tests.support.exports import build
from tests.support.phased import CHAT
from tests.support.repeated_blocks import OneLayer, ThreeLayers
from tests.support.retimed import retimed

STEADY = tuple(1 + step / 500 for step in range(8))
ATTENTION = "layers.*.attention.SDPA"


def test_a_layer_that_slowed_in_every_block_is_one_row_and_one_cause(db):
    dump = CHAT[2].read_bytes()
    db.load(*CHAT[:2], retimed(dump, (9, *STEADY)), model="m", run="base", prompt_tokens=40)
    slowed = retimed(dump, (9, *STEADY), "custom_sdpa", 1_000_000)
    db.load(slowed, model="m", run="new", prompt_tokens=40)
    first = db.diff("m@base", "m@new", fold=True).iloc[0]
    assert (first.module, first.phase, first.instances) == (ATTENTION, "decode", 2)
    assert first.change_ms == pytest.approx(2)
    latency = db.latency("m@new", by="module", phase="decode", warmup=1, fold=True)
    assert first.new_ms == pytest.approx(latency.set_index("module").p50_ms[ATTENTION])
    assert db.diff("m@base", "m@new", fold=True, depth=2).module[0] == "layers.*"
    counts = {what: new for what, _, new in db.diff("m@base", "m@new").attrs["changes"]}
    ordinary = db.fallbacks(phase="decode").kind.eq("ordinary").sum()
    assert counts["fallbacks in forward"] > counts["ordinary fallbacks in forward"] == ordinary
    [cause] = db.diff("m@base", "m@new", phase="decode").attrs["slowdowns"]
    assert cause.startswith(f"Module {ATTENTION} slowed the most")
    assert cause.endswith("It slowed in 2 of its 2 instances.")


def test_more_blocks_are_not_a_slower_layer(db):
    for name, model, factor in (("one", OneLayer, 1), ("three", ThreeLayers, 1000)):
        built = build(model, "portable")
        dump = retimed(built.dump, tuple(factor * each for each in STEADY))
        db.load(built.record, built.program, dump, model=name)
    table = db.diff("one", "three", fold=True)
    row = table.set_index("module").loc["layers.*.fc1"]
    assert (row.base_instances, row.instances, row.verdict) == (1, 3, "slower")
    assert row.instance_change_pct == pytest.approx(100 * (row.new_ms / 3 / row.base_ms - 1))
    assert not table.verdict.isin(["added", "removed"]).any()
    assert ("instances of layers.*", 1, 3) in table.attrs["changes"]
    assert ("fallback aten_addmm_default in layers.*.fc1", 1, 3) in table.attrs["changes"]
    assert table.attrs["slowdowns"][0].startswith("The new build has 3 of layers.* where the base")
    with pytest.raises(etdb.UsageError, match='give by="module"'):
        db.diff("one", "three", by="op_type", fold=True)
