"""Modules that have a time in only one of two runs."""

from tests.support.exports import build
from tests.support.models import Attention, Cnn


def load(db, name, model, lowering, with_graph=True):
    built = build(model, lowering)
    files = [built.record] * with_graph + [built.program, built.profile(["forward"] * 8)]
    db.load(*files, model=name)


def verdicts(db, base, new, **options):
    return db.diff(base, new, **options).set_index("module").verdict


def test_a_fused_module_is_neither_added_nor_removed(db):
    load(db, "portable", Cnn, "portable")
    load(db, "fused", Cnn, "xnnpack")
    assert verdicts(db, "portable", "fused")["stem.act"] == "no longer timed"
    for options in ({}, {"depth": 2}, {"fold": True}):
        found = verdicts(db, "fused", "portable", **options)
        assert found["stem.act"] == "newly timed"
        assert "added" not in set(found)
        assert found["(XnnpackBackend unattributed)"] == "removed"
    folded = db.diff("fused", "portable", fold=True).set_index("module").loc["stem.act"]
    assert folded.base_instances == folded.instances == 1


def test_a_module_is_added_only_if_the_base_is_known_to_lack_it(db):
    load(db, "cnn", Cnn, "portable")
    load(db, "other", Attention, "portable")
    load(db, "no graph", Cnn, "portable", with_graph=False)
    assert verdicts(db, "other", "cnn")["stem.act"] == "added"
    assert verdicts(db, "cnn", "other")["stem.act"] == "removed"
    assert verdicts(db, "no graph", "cnn")["stem.act"] == "newly timed"
