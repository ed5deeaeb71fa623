"""Custom operators, mutable buffers, control flow and training graphs, against upstream."""

from collections import Counter

import pytest
import torch
from executorch.backends.transforms.addmm_mm_to_linear import AddmmToLinearTransform
from executorch.backends.transforms.mean_to_sum_div import MeanToSumDiv
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.backend_debug import get_delegation_info
from executorch.exir import (
    EdgeCompileConfig,
    ExecutorchBackendConfig,
    to_edge,
    to_edge_transform_and_lower,
)
from executorch.exir.backend.test.op_partitioner_demo import AddMulPartitionerDemo
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass
from torch.export.experimental import _export_forward_backward

import etdb
from tests.support.cases import DATA, expected
from tests.support.exports import build
from tests.support.hard_models import (
    CalledTwice,
    Custom,
    DynamicEncoder,
    KvCache,
    NestedBranches,
    Scan,
    Trained,
    While,
)
from tests.support.models import Cnn, Mlp


def by_op(info):
    return {op: (c.delegated, c.non_delegated) for op, c in info.delegation_by_operator.items()}


def upstream_with_branches(graph_module):
    """Upstream's counts of the top graph and of every branch, added up."""
    inside, outside, subgraphs = Counter(), Counter(), 0
    for name, module in graph_module.named_modules():
        # Partitioning leaves a copy of each partition behind, which nothing calls.
        if isinstance(module, torch.fx.GraphModule) and "fused" not in name:
            info = get_delegation_info(module)
            subgraphs += info.num_delegated_subgraphs
            for op, (delegated, non_delegated) in by_op(info).items():
                inside[op] += delegated
                outside[op] += non_delegated
    return subgraphs, {op: (inside[op], outside[op]) for op in inside}


def unchecked_edge(exported):
    config = EdgeCompileConfig(_check_ir_validity=False)
    return to_edge(exported, compile_config=config, generate_etrecord=True)


def save(manager, tmp_path):
    manager.get_etrecord().save(str(tmp_path / "model.etrecord"))
    return tmp_path / "model.etrecord", bytes(manager.buffer)


@pytest.mark.parametrize("lowering", ["portable", "xnnpack"])
@pytest.mark.parametrize("model", [Custom, KvCache])
def test_delegation_equals_upstream(db, model, lowering):
    built = build(model, lowering)
    db.load(built.record, built.program)
    assert by_op(db.delegation_info()) == by_op(built.delegation["forward"])


def test_a_custom_operator_keeps_its_namespace(db):
    db.load(build(Custom).record, build(Custom).program)
    db.check(stage="lowered", count={"torch.ops.etdb_test.twice.default": 1, "linear": 0})


def test_a_cache_is_a_buffer_that_the_graph_writes_back(db):
    built = build(KvCache)
    db.load(built.record, built.program, built.dump)
    cache = db.sql(
        "select kind, output_role from value join stage on stage.id = stage_id "
        "where is_linked and qualified_name = 'cache' order by kind"
    )
    assert cache.kind.tolist() == ["buffer", "output"]
    assert cache.output_role[1] == "buffer_mutation"
    whole = db.latency(by="method").mean_ms[0]
    assert db.latency(by="module").mean_ms.sum() == pytest.approx(whole)


def test_branches_are_counted_as_recorded(db):
    db.load(DATA / "control_flow")
    want = expected("control_flow")
    graphs = [want["delegation_of_top_graph"]["forward"]]
    graphs += want["delegation_in_branches"]["forward"].values()
    info = db.delegation_info()
    assert info.num_delegated_subgraphs == sum(graph["subgraphs"] for graph in graphs) == 2
    assert info.num_delegated_nodes == sum(graph["delegated"] for graph in graphs)
    assert info.num_non_delegated_nodes == sum(graph["non_delegated"] for graph in graphs)


def test_branches_are_unknown_without_the_program(db, caplog):
    db.load(DATA / "control_flow" / "model.etrecord")
    info = db.delegation_info()
    assert info.num_delegated_subgraphs is None
    assert by_op(info)["aten_linear_default"] == (1, 0)
    assert by_op(info)["aten_sigmoid_default"] == (None, None)
    assert ".pte" in caplog.text


def test_nested_branches_and_loops(db, tmp_path):
    exported = torch.export.export(NestedBranches(), NestedBranches().example_inputs())
    edge = to_edge_transform_and_lower(
        exported, partitioner=[AddMulPartitionerDemo()], generate_etrecord=True
    )
    subgraphs, counts = upstream_with_branches(edge.exported_program().graph_module)
    db.load(*save(edge.to_executorch(), tmp_path))
    info = db.delegation_info()
    assert subgraphs == 4
    assert (info.num_delegated_subgraphs, by_op(info)) == (subgraphs, counts)
    linked = "select instruction_id from instruction_operator"
    assert db.sql(f"select * from instruction where id not in ({linked})").empty


def test_every_pass_of_a_nested_loop_lands_on_its_operator(db):
    built = build(NestedBranches, "portable")
    db.load(built.record, built.program, built.dump)
    samples = db.sql(
        "select op, count(*) as n from sample join event on event.id = sample.event_id "
        "join event_operator on event_operator.event_id = event.id "
        "join operator on operator.id = operator_id where kind = 'kernel' group by op"
    )
    per_iteration = dict(zip(samples.op, samples.n / db.models().iterations[0], strict=True))
    assert per_iteration["aten.sigmoid.default"] == 2
    assert per_iteration["aten.erf.default"] == 1
    assert per_iteration["aten.add.Tensor"] == 2 + 3 + 1
    assert "aten.cumsum.default" not in per_iteration


def test_a_while_loop_has_its_condition_and_its_body(db, tmp_path):
    exported = torch.export.export(While(), While().example_inputs())
    torch.export.save(exported, tmp_path / "model.pt2")
    db.load(tmp_path / "model.pt2", to_edge(exported))
    for stage in ("aten", "edge"):
        db.check(stage=stage, count={"while_loop": 1, "aten.sin": 1, "aten.lt": 1})
    assert (
        len(db.sql("select distinct branch from operator where op like 'aten.%' and branch != ''"))
        >= 2
    )


def test_a_training_graph(db, tmp_path):
    joint = _export_forward_backward(torch.export.export(Trained(), Trained().example_inputs()))
    edge = to_edge(joint, generate_etrecord=True)
    upstream = get_delegation_info(edge.exported_program().graph_module)
    db.load(*save(edge.to_executorch(), tmp_path))
    assert by_op(db.delegation_info()) == by_op(upstream)
    gradients = db.sql(
        "select distinct qualified_name from value where output_role = 'gradient_to_parameter'"
    )
    assert set(gradients.qualified_name) == {"linear.weight", "linear.bias"}


class ReluToTan(ExportPass):
    def call_operator(self, op, *others):
        swapped = ops.edge.aten.tan.default if op == ops.edge.aten.relu.default else op
        return super().call_operator(swapped, *others)


def test_transform_passes_are_taken_into_account(db, tmp_path):
    exported = torch.export.export(Mlp(), Mlp().example_inputs())
    edge = to_edge_transform_and_lower(
        exported, [ReluToTan()], [XnnpackPartitioner()], generate_etrecord=True
    )
    upstream = get_delegation_info(edge.exported_program().graph_module)
    db.load(*save(edge.to_executorch(), tmp_path))
    assert by_op(db.delegation_info()) == by_op(upstream)
    assert by_op(upstream)["aten_tan_default"] == (0, 1)


def test_a_program_alone_shows_calls_and_kernels_and_no_more(db, caplog):
    db.load(DATA / "cnn_xnnpack" / "model.pte")
    [row] = db.delegation(by="method").to_dict("records")
    assert (row["delegated_subgraphs"], row["cpu_kernels"]) == (2, 1)
    assert row["delegated_nodes"] is row["non_delegated_nodes"] is None
    assert by_op(db.delegation_info()) == {"aten::native_group_norm.out": (None, 1)}
    assert db.delegation(by="delegate").backend.tolist() == ["XnnpackBackend"] * 2
    assert "load the ETRecord" in caplog.text


def test_a_record_from_before_a_splitting_pass_still_belongs(db, tmp_path, caplog):
    exported = torch.export.export(Cnn().eval(), Cnn().example_inputs())
    manager = unchecked_edge(exported).transform([MeanToSumDiv()]).to_executorch()
    db.load(*save(manager, tmp_path))
    db.delegation()
    assert "changed the graph after it was recorded" in caplog.text
    kernels = db.sql(
        "select kernel from instruction as i join instruction_operator on instruction_id = i.id "
        "join operator on operator.id = operator_id where op = 'aten.mean.dim'"
    )
    assert {"aten::sum.IntList_out", "aten::div.out"} <= set(kernels.kernel)


def test_a_record_from_before_a_fusing_pass_still_belongs(db, tmp_path):
    exported = torch.export.export(Mlp(), Mlp().example_inputs())
    edge = unchecked_edge(exported).transform([AddmmToLinearTransform()])
    db.load(*save(edge.to_backend(XnnpackPartitioner()).to_executorch(), tmp_path))
    info = db.delegation_info()
    assert info.num_delegated_subgraphs == 1
    assert by_op(info)["aten_permute_copy_default"] == (None, None)


def test_a_manager_is_never_refused_against_itself(db):
    exported = torch.export.export(Mlp(), Mlp().example_inputs())
    db.load(to_edge(exported, generate_etrecord=True).transform([ReluToTan()]).to_executorch())
    db.check(stage="final", has="tan", has_not="relu")


def test_an_operator_that_was_put_in_place_keeps_its_kernel(db, tmp_path):
    exported = torch.export.export(KvCache(), KvCache().example_inputs())
    config = ExecutorchBackendConfig(run_reinplace_pass=True)
    db.load(*save(to_edge(exported, generate_etrecord=True).to_executorch(config), tmp_path))
    kernels = db.sql(
        "select kernel from instruction as i join instruction_operator on instruction_id = i.id "
        "join operator on operator.id = operator_id where op = 'aten.index_put.default'"
    )
    assert kernels.kernel.tolist() == ["aten::index_put_"]


def test_a_dynamic_transformer_is_counted_in_full(db):
    built = build(DynamicEncoder)
    db.load(built.record, built.program)
    assert by_op(db.delegation_info()) == by_op(built.delegation["forward"])


def test_a_module_that_is_called_twice_is_not_timed_as_one_call(db):
    built = build(CalledTwice, "portable")
    db.load(built.record, built.program, built.dump)
    summary = db.graph(table="summary").set_index("Op (Module if annotated)")["Mean (ms)"]
    assert summary.isna()["[Sub Module] Linear"]
    assert summary["[Sub Module] Tanh"] > 0


def test_builds_that_differ_in_type_are_told_apart(db):
    with pytest.raises(etdb.MismatchError, match=r"float16 in the program, but float64"):
        db.load(DATA / "multi_output" / "model.etrecord", DATA / "multi_output_half" / "model.pte")
    for record, program in (("xnnpack", "int8"), ("int8", "xnnpack")):
        with pytest.raises(etdb.MismatchError, match="instruction"):
            db.load(build(Cnn, record).record, build(Cnn, program).program)


def test_every_instruction_of_a_scan_has_an_operator(db):
    built = build(Scan, "portable")
    db.load(built.record, built.program)
    linked = db.sql(
        "select kernel, name from instruction "
        "left join instruction_operator on instruction_id = instruction.id "
        "left join operator on operator.id = operator_id"
    )
    assert linked.name.notna().all()
    assert set(linked[linked.kernel.isin(["aten::sym_size.int", "aten::copy_"])].name) == {"scan"}
