"""Each finding about placement names its root, and goes away when its fix is applied."""

import pytest
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

from tests.support import refusals
from tests.support.cases import DATA
from tests.support.refusals import ethos_u55, xnnpack
from tests.support.retimed import retimed

KINDS = ("fallback", "other_fallback", "fragmentation", "nothing_delegated")


def found(db, files, model):
    db.load(*files, model=model)
    return {row.kind: row for row in db.findings(model).itertuples() if row.kind in KINDS}


def test_of_several_causes_the_attention_comes_first(db):
    findings = found(db, xnnpack(refusals.Refused), "m")
    assert findings["fallback"].module == findings["fragmentation"].module == "attention"
    assert findings["fallback"].finding.startswith("aten.scaled_dot_product_attention.default in")
    assert "other_fallback" in findings


def test_a_pool_that_splits_an_npu_s_model_and_then_the_conversions_at_its_ends(db):
    before = found(db, ethos_u55(refusals.WidePool), "before")
    assert {row.module for row in before.values()} == {"2"}
    assert not any("quantize" in row.finding for row in before.values())
    assert "causes 3 of the 5 fallbacks" in before["fallback"].finding
    assert "and then `MaxPool2d(1, 2)`" in before["fallback"].fix

    [(kind, ends)] = found(db, ethos_u55(refusals.TwoPools), "pooled").items()
    assert (kind, ends.stake, ends.amount) == ("fallback", "fact", 2)
    [fix] = db.fallbacks("pooled", by="cause").fix
    assert "passes=[QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])]" in fix
    assert not found(db, ethos_u55(refusals.TwoPools, integer_io=True)[1:2], "after")


CONVOLUTIONS = (refusals.Convolutions, {})


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("before", "kind", "fix", "after"),
    [
        (
            (refusals.Convolutions, {"lowered": False}),
            "nothing_delegated",
            "partitioner=[XnnpackPartitioner()]",
            CONVOLUTIONS,
        ),
        (
            (refusals.Convolutions, {"per_op_mode": True}),
            "fragmentation",
            "without `per_op_mode=True`",
            CONVOLUTIONS,
        ),
        (
            (refusals.Chain, {"config_precisions": "STATIC_QUANT"}),
            "nothing_delegated",
            "Drop `config_precisions`",
            (refusals.Chain, {}),
        ),
        (
            (refusals.Convolutions, {"dtype": "float64"}),
            "nothing_delegated",
            "remove any `.double()`",
            CONVOLUTIONS,
        ),
        (
            (refusals.Chain, {"dtype": "bfloat16"}),
            "nothing_delegated",
            "`XnnpackPartitioner(enable_bf16=True)`",
            (refusals.Chain, {"dtype": "bfloat16", "enable_bf16": True}),
        ),
        ((refusals.Heads, {}), "fallback", "write -1", (refusals.InferredHeads, {})),
        (
            (refusals.Normed, {}),
            "fallback",
            "constant_prop_pass",
            (refusals.Normed, {"folded": True}),
        ),
    ],
    ids=["no_partitioner", "per_op", "precision", "float64", "bfloat16", "size", "weight"],
)
def test_an_option_or_a_change_removes_the_finding(db, before, kind, fix, after):
    (model, options), (fixed_model, fixed_options) = before, after
    findings = found(db, xnnpack(model, **options), "before")
    assert fix in findings[kind].fix
    assert kind != "nothing_delegated" or list(findings) == [kind]
    assert not found(db, xnnpack(fixed_model, **fixed_options), "after")


def with_slow_convolution(case):
    """Return the case's dump with 0.1 s more in each delegate call, all of it in a convolution."""
    slower = retimed(case, (1,) * 5, "DELEGATE_CALL", 10**8)
    dump = deserialize_from_etdump_flatcc(slower, size_prefixed=False)
    for block in dump.run_data:
        for event in (each.profile_event for each in block.events):
            if event.delegate_debug_id_str:
                is_slow = event.delegate_debug_id_str.endswith("DWConv #1")
                event.start_time, event.end_time = 0, 10**8 * is_slow
    return serialize_to_etdump_flatcc(dump)


def test_a_fallback_that_costs_next_to_nothing_is_a_fact_with_its_amount(db):
    case = DATA / "cnn_xnnpack"
    files = [case / "model.etrecord", case / "model.pte"]
    costly = found(db, [*files, case / "run.etdp"], "costly")["fallback"]
    assert (costly.stake, costly.share_pct) == ("cost", db.fallbacks().typical_share_pct[0])

    trifles = found(db, [*files, with_slow_convolution("cnn_xnnpack")], "trifling")
    assert {kind: row.stake for kind, row in trifles.items()} == {
        "fallback": "fact",
        "fragmentation": "fact",
    }
    assert trifles["fallback"].amount == db.fallbacks("trifling").p50_ms[0]
    assert trifles["fragmentation"].amount == 2
