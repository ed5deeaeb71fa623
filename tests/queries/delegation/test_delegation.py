"""Delegation, against ExecuTorch's `get_delegation_info`."""

from dataclasses import asdict

import pytest
from pandas.testing import assert_frame_equal

import etdb
from etdb.queries.delegation import DELEGATION_BY
from tests.support import models
from tests.support.cases import DATA, cases_with, expected, files
from tests.support.exports import build

FRESH = {
    "addmul": lambda: build(models.AddMul, "addmul"),
    "portable": lambda: build(models.Cnn, "portable"),
    "xnnpack": lambda: build(models.Cnn),
    "int8": lambda: build(models.Cnn, "int8"),
    "attention": lambda: build(models.Attention),
    "lstm": lambda: build(models.Lstm),
    "dynamic": lambda: build(models.Dynamic),
    "multi_output": lambda: build(models.MultiOutput),
    "two_methods": lambda: build(encode=models.Mlp, decode=models.MultiOutput),
    "renamed": lambda: build(predict=models.Mlp),
}
RECORDED = cases_with("delegation")
TOTALS = ["delegated_subgraphs", "delegated_nodes", "non_delegated_nodes"]


@pytest.fixture(params=FRESH)
def fresh(request):
    return FRESH[request.param]()


def totals(info):
    return [info.num_delegated_subgraphs, info.num_delegated_nodes, info.num_non_delegated_nodes]


def breakdowns(info):
    return {op_type: asdict(counts) for op_type, counts in info.delegation_by_operator.items()}


def test_mm_add_sub_mm_add(db):
    made = build(models.AddMul, "addmul")
    db.load(made.record)

    info = db.delegation_info()

    assert totals(info) == [2, 4, 3]
    assert info.delegation_by_operator == {
        "aten_add_tensor": etdb.DelegationBreakdown("aten_add_tensor", 2, 0),
        "aten_mm_default": etdb.DelegationBreakdown("aten_mm_default", 2, 0),
        "aten_sub_tensor": etdb.DelegationBreakdown("aten_sub_tensor", 0, 1),
        "getitem": etdb.DelegationBreakdown("getitem", 0, 2),
    }
    assert "Total delegated subgraphs: 2\n" in info.get_summary()
    assert_frame_equal(
        info.get_operator_delegation_dataframe(),
        made.delegation["forward"].get_operator_delegation_dataframe(),
    )


def test_record_and_program_give_what_upstream_gives(db, fresh):
    db.load(fresh.record, fresh.program)

    for method, upstream in fresh.delegation.items():
        info = db.delegation_info(method=method)
        table = upstream.get_operator_delegation_dataframe()
        assert breakdowns(info) == breakdowns(upstream)
        assert info.get_summary() == upstream.get_summary()
        assert_frame_equal(info.get_operator_delegation_dataframe(), table)
        assert_frame_equal(db.delegation(method=method), table)


def test_record_alone_gives_exact_totals_and_no_wrong_count(db, fresh):
    db.load(fresh.record)

    for method, upstream in fresh.delegation.items():
        info = db.delegation_info(method=method)
        assert totals(info) == totals(upstream)
        assert breakdowns(info).keys() == breakdowns(upstream).keys()
        for op_type, counts in info.delegation_by_operator.items():
            truth = upstream.delegation_by_operator[op_type]
            assert counts.delegated in (None, truth.delegated), op_type
            assert counts.non_delegated in (None, truth.non_delegated), op_type


def test_only_the_program_settles_a_split_handle(db, caplog):
    made = build(models.Attention)
    db.load(made.record, model="m")
    assert db.delegation().occurrences_in_delegated_graphs.isna().any()
    assert ".pte" in caplog.text

    db.load(made.program, model="m")
    assert db.delegation().notna().all(axis=None)


@pytest.mark.parametrize("case", RECORDED)
def test_recorded_cases(db, case):
    db.load(*files(case, "model.etrecord", "model.pte"))

    by_method = db.delegation(by="method").set_index("method")
    for method, want in expected(case)["delegation"].items():
        counts = [want["subgraphs"], want["delegated"], want["non_delegated"]]
        rows = [[op_type, *pair] for op_type, pair in sorted(want["by_op"].items())]
        assert by_method.loc[method, TOTALS].tolist() == counts
        assert db.delegation(method=method).to_numpy().tolist() == [*rows, ["Total", *counts[1:]]]


def test_every_grouping_has_the_same_totals(db, fresh):
    db.load(fresh.record, fresh.program)
    subgraphs, inside, outside = map(sum, zip(*map(totals, fresh.delegation.values()), strict=True))
    tables = {by: db.delegation(by=by) for by in DELEGATION_BY}

    assert tables["op_type"].iloc[-1].tolist() == ["Total", inside, outside]
    assert tables["op_type"].iloc[:-1, 1:].sum().tolist() == [inside, outside]
    assert tables["method"][TOTALS].sum().tolist() == [subgraphs, inside, outside]
    assert tables["module"][TOTALS[1:]].sum().tolist() == [inside, outside]
    assert (len(tables["delegate"]), tables["delegate"].nodes.sum()) == (subgraphs, inside)

    backends = tables["backend"]
    on_cpu = backends.backend == "CPU"
    assert backends.delegated_subgraphs.sum() == subgraphs
    assert [backends.nodes[~on_cpu].sum(), backends.nodes[on_cpu].sum()] == [inside, outside]

    # A getitem is counted, but is no operator.
    by_type = tables["op_type"].set_index("op_type").drop(["getitem", "Total"], errors="ignore")
    delegated = tables["operator"].delegated
    assert [delegated.sum(), (~delegated).sum()] == by_type.sum().tolist()


def test_by_method_gives_the_delegated_share(db):
    db.load(build(models.AddMul, "addmul").record)

    (row,) = db.delegation(by="method").itertuples()

    assert (row.method, row.delegated_pct) == ("forward", pytest.approx(100 * 4 / 7))


def test_groupings_name_the_fallback_and_the_backend(db):
    made = build(models.Cnn)
    db.load(made.record, made.program)

    by_module = db.delegation(by="module").set_index("module")
    assert by_module.loc["stem.conv", TOTALS[1:]].tolist() == [1, 0]
    assert by_module.loc["body.0", TOTALS[1:]].tolist() == [0, 2]  # GroupNorm and its getitem.
    assert db.delegation(by="delegate").backend.tolist() == ["XnnpackBackend"] * 2


def test_program_alone_gives_delegates_but_no_node_count(db):
    db.load(build(models.Cnn).program)

    by_method = db.delegation(by="method")

    assert by_method.delegated_subgraphs.tolist() == [2]
    assert by_method.delegated_nodes.isna().all()


def test_unknown_method_lists_the_choices(db):
    db.load(DATA / "multi_method")

    with pytest.raises(etdb.UsageError, match=r"decode.*encode"):
        db.delegation(method="forward")


def test_unknown_grouping_lists_the_choices(db):
    db.load(DATA / "addmul_demo")

    with pytest.raises(etdb.UsageError, match="op_type, method, backend"):
        db.delegation(by="layer")


def test_delegation_info_keeps_the_graphs_order(db):
    db.load(DATA / "cnn_xnnpack")
    in_graph = db.sql(
        "select op_type from operator_placement group by op_type order by min(position)"
    ).op_type.tolist()
    assert in_graph != sorted(in_graph)
    assert [op for op in db.delegation_info().delegation_by_operator if op != "getitem"] == in_graph


def test_a_delegate_shows_the_layers_at_which_it_begins_and_ends(db):
    db.load(DATA / "arm_cnn_u55")
    rows = db.delegation(by="delegate")[["first_module", "first_op", "last_module", "last_op"]]
    assert rows.to_numpy().tolist() == [
        ["stem", "aten.convolution.default", "(top level)", "aten.relu.default"],
        ["mix", "aten.convolution.default", "head", "aten.linear.default"],
    ]
