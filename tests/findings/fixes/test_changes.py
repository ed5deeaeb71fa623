"""Each fix for a change from the baseline removes its finding.

A build that is put right has other weights than the baseline, as a model that was trained further
does. The fix for weights that are stored twice is in tests/queries/diff/test_footprint.py.
"""

import pytest

from tests.findings.fixes import change_models as models
from tests.support.exports import build
from tests.support.retimed import retimed

CHANGES = ("size_change", "ram_change", "time_change", "slowdown")


def load(db, name, made):
    """Load a build, with a profile in which each instruction takes 1 ms."""
    db.load(made.record, made.program, retimed(made.dump, (0,) * 10, "_CALL", 10**6), model=name)


def fixes(db, name):
    found = db.findings(name, baseline="base").dropna(subset="fix")
    return {row.kind: row.fix for row in found.itertuples() if row.kind in CHANGES}


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("lowering", "changed", "kinds", "words"),
    [
        ("xnnpack", [models.deeper], ["size_change"], "build the model with as many as base has"),
        ("xnnpack", [models.wider], CHANGES[:2], "undo the change to head"),
        ("xnnpack", [models.batched], ["ram_change"], "the `dynamic_shapes`"),
        ("int8", [models.Tower], CHANGES[:2], "Quantize it as base was, with `convert_pt2e`"),
        ("portable", [models.deeper, "portable"], CHANGES[2:], "undo the change to"),
        ("xnnpack", [models.Tower, "portable"], CHANGES[2:], "back into it"),
    ],
    ids=["more blocks", "a wider layer", "a higher bound", "float", "more work", "no partitioner"],
)
def test_undoing_the_change_that_is_named(db, lowering, changed, kinds, words):
    load(db, "base", build(models.Tower, lowering))
    load(db, "changed", build(*changed))
    found = fixes(db, "changed")
    for kind in kinds:
        assert words in found[kind]
    load(db, "undone", build(models.Tower, lowering, seed=1))
    assert not fixes(db, "undone")


@pytest.mark.exhaustive
def test_getting_an_operator_back_into_its_delegate(db):
    load(db, "base", build(models.Tower))
    load(db, "changed", build(models.with_softplus))
    found = fixes(db, "changed")
    assert found["time_change"] == found["slowdown"]
    assert "`etdb fallbacks --by cause` says what to change" in found["slowdown"]
    assert db.fallbacks("changed", by="cause").fix.item().startswith("Replace `softplus`")
    load(db, "replaced", build(models.with_written_softplus))
    assert not fixes(db, "replaced")


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.sqlite_only
def test_recording_both_builds_alike(db):
    def change():
        return db.findings("new", baseline="base").set_index("kind").loc["time_change"]

    for name, seed in (("base", 0), ("new", 1)):
        made = build(models.Tower, seed=seed)
        db.load(made.record, made.program, model=name)
        db.run(name, intermediates=True)
    assert "`etdb run --iterations 30`" in change().fix
    reason = change().finding.partition("because")[2]
    assert "log" in reason
    for name in ("base", "new"):
        db.run(name, iterations=30)
    # A busy machine may still leave no verdict, but not for how the runs were recorded.
    assert reason not in change().finding
    assert "too few" not in change().finding
