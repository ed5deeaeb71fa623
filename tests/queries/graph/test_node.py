"""One node, and the walk from it to its neighbours."""

import pytest

import etdb
from tests.support.cases import files


def test_an_operator(db):
    db.load(*files("cnn_xnnpack"))
    node = db.node("aten_convolution_default")
    assert (node.kind, node.op) == ("operator", "aten.convolution.default")
    assert (node.method, node.stage, node.module) == ("forward", "edge", "stem.conv")
    assert (node.backend, node.dtype, len(node.shape)) == ("XnnpackBackend", "float32", 4)
    assert node.inputs[:2] == ("x", "p_stem_conv_weight")
    assert node.consumers == ("aten__native_batch_norm_legit_no_training_default",)
    assert ".py:" in node.source
    assert node.code
    assert node.arguments["groups"] == 1
    assert node.origins == (("aten", "conv2d"),)


def test_a_weight_and_a_module(db):
    db.load(*files("cnn_xnnpack"))
    weight = db.node("stem.conv.weight")
    assert weight == db.node("p_stem_conv_weight")
    assert (weight.kind, weight.consumers) == ("parameter", ("aten_convolution_default",))
    stem = db.node("stem")
    assert (stem.kind, stem.module) == ("module", None)
    assert stem.elements == ("stem.conv", "stem.bn", "stem.act")


def test_branches(db):
    db.load(*files("control_flow"))
    assert db.node("cond").elements == ("submodule_0", "submodule_1")
    assert db.node("aten_tan_default").name == "submodule_0/aten_tan_default"
    with pytest.raises(etdb.UsageError, match="submodule_0/linear, submodule_1/linear"):
        db.node("linear")


@pytest.mark.parametrize("stage", ["aten", "edge"])
@pytest.mark.parametrize("case", ["control_flow", "multi_output", "dynamic_shapes"])
def test_every_name_leads_to_its_own_node(db, case, stage):
    db.load(*files(case))
    nodes, pending = {}, ["forward"]
    while pending:
        name = pending.pop()
        if name not in nodes:
            nodes[name] = node = db.node(name, stage=stage)
            assert node.name == name
            pending += [*node.elements, *node.inputs, *node.consumers]
    tables = [db.graph(table=table, stage=stage) for table in ("values", "graphs")]
    operators = [node for node in nodes.values() if node.kind == "operator"]
    assert len(operators) == tables[1]["Operator Count"].sum()
    assert len(nodes) == len(operators) + sum(map(len, tables))
    for node in operators:
        assert all(node.name in nodes[source].consumers for source in node.inputs)
        assert node.module is None or nodes[node.module].kind == "module"


def test_an_unknown_name_gets_the_nearest(db):
    db.load(*files("cnn_xnnpack"))
    with pytest.raises(etdb.UsageError, match="the nearest are: aten_mean_dim,"):
        db.node("aten_mean_dm")


def test_a_name_in_several_methods_needs_the_method(db):
    db.load(*files("multi_method"))
    with pytest.raises(etdb.UsageError, match="pass method="):
        db.node("output_0")
    method = db.graph()["Method"][0]
    assert db.node("output_0", method=method).method == method
