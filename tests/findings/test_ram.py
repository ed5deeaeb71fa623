"""The findings on RAM and file size."""

import re

import pytest

from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.ram_models import BigLinear, WideImage, WideTile


def findings(db, built):
    db.load(built.program, built.record)
    return db.findings().set_index("kind")


def test_a_large_workspace_is_traced_to_its_layer(db):
    found = findings(db, build(WideImage)).loc["delegate_workspace"]
    top = db.memory(by="part").iloc[0]
    assert (found.module, found.amount) == ("widen", top["bytes"])
    assert found.share_pct == pytest.approx(top["share_pct"])
    assert "[1, 256, 256, 64]" in found.finding
    assert "smaller input" in found.fix
    assert "int8" in found.fix


@pytest.mark.parametrize("fixed", [(WideTile,), (WideImage, "int8")], ids=["tiles", "int8"])
def test_each_fix_removes_the_finding(db, fixed):
    assert "delegate_workspace" not in findings(db, build(*fixed)).index


def test_a_model_of_weights_has_only_facts(db):
    found = findings(db, build(BigLinear))
    assert "delegate_workspace" not in found.index
    assert found.loc[["memory_peak", "size"], "fix"].isna().all()
    assert re.search(r"RAM 16.8\d* MB \(estimated\); size 8.[34]\d* MB", found.attrs["summary"])


def test_the_summary_names_an_unknown_part(db):
    db.load(DATA / "backends" / "coreml" / "model.pte")
    summary = db.findings().attrs["summary"]
    assert "RAM at least" in summary
    assert "(Core ML memory unknown)" in summary
