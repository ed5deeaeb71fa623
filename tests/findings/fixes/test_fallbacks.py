"""Each remedy for a refused operator is given for a real export, and applying it delegates it."""

import pytest
import torch

import etdb
from etdb.ingest.backends import refusals
from etdb.ingest.backends.partitioners import all_partitioners
from etdb.store.labels import TOP_LEVEL
from tests.findings.fixes.fallback_cases import TRIALS, exports, in_turns

KINDS = ("fallback", "other_fallback", "fragmentation", "nothing_delegated")
#: The title of the partitioner that each lowering uses.
TITLES = {"xnnpack": "XNNPACK", "vulkan": "Vulkan", "coreml": "Core ML", "ethos_u": "Arm"}
GENERAL = (
    refusals._IN_A_BRANCH,
    *refusals._BY_OPERATOR,
    *refusals._WITHOUT_A_LOG,
    *refusals._BY_CAUSE,
)
#: Words of the remedies that no trial has, by partitioner, with the reason.
WITHOUT_A_TRIAL = {
    ("QNN", "`skip_node_id_set`"): "QnnPartitioner does not start without Qualcomm's SDK",
    ("QNN", "the SDK's message"): "Only Qualcomm's SDK validates an operator",
    (None, "QuantizeInputs"): "It is for no layer, so test_placement.py applies it",
    (None, "collect_reasons()"): "It asks for a file, and has a test of its own below",
}


def fixes_of_findings(db, model):
    findings = db.findings(model)
    return list(findings[findings.kind.isin(KINDS) & (findings.stake != "fact")].fix)


def refused(db, model):
    """Return the causes, but for the conversions at the ends of a quantized model."""
    return db.fallbacks(model, by="cause").query("kind == 'ordinary' and cause != 'boundary'")


@pytest.mark.slow
@pytest.mark.sqlite_only
@pytest.mark.parametrize("name", TRIALS)
def test_applying_the_fixes_leaves_no_fallback(db, name):
    before, *afters = exports(name)
    db.load(*before, model="before")
    causes, cases = refused(db, "before"), TRIALS[name].cases
    # A program alone names no layer, and nor does a cast that the quantizer adds.
    layers = causes.module.fillna(TOP_LEVEL).str.split(".").str[0]
    for layer, case in cases.items():
        own = list(causes.fix[layers.isin([layer, TOP_LEVEL])])
        assert any(case.words in fix for fix in own), (layer, own)
    given = fixes_of_findings(db, "before")
    assert any(case.words in fix for case in cases.values() for fix in given), given

    for number, after in enumerate(afters):
        db.load(*after, model=(model := f"after_{number}"))
        assert refused(db, model)[["module", "op", "reason"]].to_dict("records") == []
        assert fixes_of_findings(db, model) == []


def test_a_rewritten_layer_computes_the_same():
    cases = (each for trial in TRIALS.values() for each in trial.cases.items())
    for layer, case in (each for each in cases if each[1].rewritten):
        with torch.random.fork_rng():
            torch.manual_seed(0)  # For the dropout.
            before, after = (case.layer(is_fixed).result().double() for is_fixed in (False, True))
        torch.testing.assert_close(after, before, atol=case.tolerance, rtol=0, msg=layer)


@pytest.mark.slow
def test_the_reasons_that_a_fix_asks_for_give_the_fix_that_works(db):
    record, program, log = exports("xnnpack_folding")[0]
    db.load(record, program, model="silent")
    db.load(record, program, log, model="logged")
    silent, logged = (
        " ".join(refused(db, model).query("module == 'scaled'").fix)
        for model in ("silent", "logged")
    )
    assert "`etdb.collect_reasons()`" in silent
    assert "collect_reasons" not in logged
    assert "constant_prop_pass" in logged


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_loaded_log_is_not_asked_for_again_though_it_holds_no_reasons(db):
    record, program, _ = exports("xnnpack_folding")[0]
    with etdb.collect_reasons() as reasons:
        pass
    db.load(record, program, reasons)
    fixes = refused(db, None).query("module == 'scaled'").fix
    assert len(fixes) > 0
    assert not fixes.str.contains("collect_reasons").any()


@pytest.mark.slow
@pytest.mark.sqlite_only
@pytest.mark.parametrize("name", ["xnnpack_control_flow", "vulkan_branch"])
def test_an_operator_in_a_branch_is_not_sent_to_a_log_that_never_names_it(db, name):
    db.load(*exports(name)[0])
    causes = refused(db, None)
    [inside] = causes[causes.op.str.contains("tanh")].itertuples()
    assert inside.reason.endswith("does not look inside control flow")
    assert inside.fix.startswith("Move `tanh` out of its branch or loop")
    assert not causes.fix.str.contains("collect_reasons").any()


@pytest.mark.slow
def test_one_partitioner_in_place_of_two_leaves_one_delegate(db):
    before, after = in_turns()
    db.load(*before, model="before")
    db.load(*after, model="after")
    [fix] = fixes_of_findings(db, "before")
    assert "one partitioner for the backend" in fix
    assert "fragmentation" not in set(db.findings("after").kind)


def test_every_remedy_has_a_case_or_a_reason():
    fixes = {(None, fix) for fix in (*(remedy.fix for remedy in GENERAL), refusals._LAST_RESORT)}
    fixes |= {(each.title, remedy.fix) for each in all_partitioners() for remedy in each.remedies}
    named = {
        (TITLES.get(trial.lower.__name__), case.words)
        for trial in TRIALS.values()
        for case in trial.cases.values()
    }

    def remedy_with(title, words):
        [only] = [(own, fix) for own, fix in fixes if own in (title, None) and words in fix]
        return only

    tried = {remedy_with(*each) for each in named}
    assert fixes - tried == {remedy_with(*each) for each in WITHOUT_A_TRIAL}
