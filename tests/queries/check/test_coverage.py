"""A check passes only on what the loaded files show."""

import pytest
import torch

import etdb
from tests.support.cases import DATA


def test_a_method_without_a_graph_at_the_stage_may_hide_an_operator(db):
    db.load(DATA / "multi_method", model="m")
    graph = torch.fx.symbolic_trace(torch.nn.ReLU())
    db.load(graph, model="m", method="decode", stage="mine")
    for assertion in ({"has_not": ["aten.erf"]}, {"count": {"torch.nn.functional.relu": 1}}):
        with pytest.raises(etdb.CheckError, match="no graph at stage mine is loaded for"):
            db.check(stage="mine", **assertion)
        db.check(stage="mine", method="decode", **assertion)
    db.check(stage="mine", has=["torch.nn.functional.relu"])


def test_an_operator_that_export_renamed_is_warned_of(db):
    db.load(DATA / "cnn_xnnpack")
    [warning] = db.check(stage="lowered", has_not=["aten.group_norm"]).attrs["warnings"]
    assert "occurs only at stage aten" in warning
    assert "aten.native_group_norm.default" in warning
    assert db.check(stage="lowered", has_not=["aten.convolution"]).attrs["warnings"] == []


def test_a_misspelt_operator_is_noted(db, caplog):
    caplog.set_level("INFO", "etdb")
    db.load(DATA / "cnn_xnnpack")
    db.check(has_not=["aten.convolutoin"])
    assert (
        "matches no operator at any loaded stage; the nearest are aten.convolution" in caplog.text
    )


def test_a_kernel_that_the_program_calls_is_not_absent(db):
    db.load(DATA / "cnn_xnnpack")
    with pytest.raises(etdb.CheckError, match=r"found 1 of aten::native_group_norm\.out"):
        db.check(stage="lowered", has_not=["aten::native_group_norm.out"])


def test_the_memory_of_several_methods_is_also_added_up(db):
    db.load(DATA / "multi_method")
    warnings = db.check(max_memory="1MB").attrs["warnings"]
    assert f"together their arenas are {db.memory().bytes.sum():,} bytes" in warnings[-1]
