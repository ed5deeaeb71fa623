"""The graph tables: their headings, what they hold, and how they are printed."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.support.cases import DATA, files

OP = "Op (Module if annotated)"
NODES = "Input Nodes, Output Nodes"
TIMES = "Mean (ms), Min (ms), P10 (ms), P90 (ms), Max (ms)"
VALUE = "Dtype, Name, Value (Shape if Tensor)"
HEADINGS = {
    "operators": (
        f"{OP}, Name, {NODES}",
        f"Parent Group, {OP}, Name, Input Count, Output Count, Output Shapes, {NODES}, "
        f"Coldstart (ms), {TIMES}",
    ),
    "values": (f"{VALUE}, {NODES}", f"Parent Graph, {VALUE}, Input Count, Output Count, {NODES}"),
    "graphs": (
        "Name, Graph Count, Operator Count",
        "Parent Graph, Name, Element Count, Graph Count, Operator Count, Constant Count",
    ),
    "summary": (f"{OP}, Instance Count, {TIMES}",) * 2,
}


@pytest.fixture
def cnn(db):
    db.load(*files("cnn_xnnpack", "model.etrecord", "model.pte"))
    return db


@pytest.mark.parametrize("table", HEADINGS)
def test_headings(cnn, table):
    found = [", ".join(cnn.graph(table=table, verbose=verbose)) for verbose in (False, True)]
    assert tuple(found) == HEADINGS[table]


def test_several_methods_get_a_column(db):
    db.load(*files("multi_method"))
    for table in [*HEADINGS, "stages"]:
        both = db.graph(table=table)
        assert both.columns[0] == "Method"
        one = db.graph(table=table, method=both["Method"][0])
        assert list(one) == list(both)[1:]
        assert 0 < len(one) < len(both)


def test_a_module_is_joined_to_what_is_outside_it(cnn):
    rows = cnn.graph(verbose=True).set_index("Name")
    assert list(rows.index[:3]) == ["stem", "stem.conv", "aten_convolution_default"]
    assert rows.loc["stem.conv", OP] == "[Sub Module] Conv2d"
    assert rows.loc["stem.conv", "Parent Group"] == "stem"
    assert rows.loc["stem", "Input Nodes"] == ["x"]
    assert rows.loc["stem", "Output Nodes"] == ["aten_convolution_default_1", "aten_add_tensor"]
    assert rows.loc["blocks.0", "Input Nodes"] == ["aten_hardtanh_default"]
    assert len(rows.loc["aten_native_group_norm_default", "Output Shapes"]) == 3


def test_graphs_count_direct_children_and_values_omit_results(db):
    db.load(*files("control_flow"))
    graphs = db.graph(table="graphs", verbose=True).set_index("Name").iloc[:, 1:]
    assert graphs.loc["forward"].tolist() == [11, 4, 4, 3]
    assert graphs.loc["pre"].tolist() == [3, 0, 1, 2]
    assert graphs.loc["submodule_0"].tolist() == [4, 0, 2, 2]
    values = db.graph(table="values").set_index("Name")
    assert len(values) == graphs["Constant Count"].sum()
    assert values.loc["p_pre_weight"].tolist() == ["float32", [8, 8], [], ["aten_linear_default"]]
    assert values.loc["submodule_1/output_0", "Input Nodes"] == ["submodule_1/aten_cumsum_default"]


def test_stages_count_calls_and_not_what_is_in_them(cnn):
    counts = cnn.graph(table="stages").set_index("op")
    assert list(counts) == ["aten", "edge", "lowered"]
    assert counts.loc["aten.convolution.default"].tolist() == [0, 10, 0]
    assert counts.loc["aten.native_group_norm.default"].tolist() == [0, 1, 1]
    assert counts.loc["executorch_call_delegate"].tolist() == [0, 0, 2]
    assert counts.loc["Total"].tolist() == counts.iloc[:-1].sum().tolist()


def test_no_lowered_column_is_invented(db):
    db.load(DATA / "cnn_xnnpack" / "model.pt2")
    assert list(db.graph(table="stages")) == ["op", "aten"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "nodes"}, "table must be one of"),
        ({"stage": "egde"}, "the choices are: aten, edge"),
        ({"table": "stages", "stage": "edge"}, "takes no stage="),
        ({"name": "@nope", "table": "summary"}, "no run is called"),
    ],
)
def test_bad_options(cnn, options, message):
    with pytest.raises(etdb.UsageError, match=message):
        cnn.graph(**options)


def test_lists_and_empty_columns_in_each_format(cnn, db_path):
    def printed(*words):
        result = CliRunner().invoke(main, ["graph", str(db_path), *words], catch_exceptions=False)
        return result.stdout

    consumers = ["aten_convolution_default_1", "aten_add_tensor"]
    assert json.loads(printed("--format", "json"))[0]["Output Nodes"] == consumers
    row = next(csv.DictReader(io.StringIO(printed("--format", "csv", "--verbose"))))
    assert (row["Output Nodes"], row["Mean (ms)"]) == (", ".join(consumers), "")
    table = printed("--table", "summary")
    assert "Instance" in table
    assert "Mean" not in table
