"""Each kind of live object: what it gives, and that loading leaves it as it was."""

import copy
import io
import json
import subprocess
import sys

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnn
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.exir import ExecutorchBackendConfig, to_edge
from torch.fx.passes.shape_prop import ShapeProp
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from etdb.errors import ConflictError, MissingExtraError, UsageError
from etdb.extras import require
from tests.ingest.importers.live.models import Branching, Stateful, Traced
from tests.support.live_exports import live_build
from tests.support.models import Cnn, Dynamic, Mlp, MultiOutput
from tests.support.rows import snapshot
from tests.support.runtime import profile


def export(model):
    module = model().eval()
    shapes = getattr(module, "dynamic_shapes", None)
    return torch.export.export(module, module.example_inputs(), dynamic_shapes=shapes)


def rows(db, query):
    frame = db.sql(query).astype(object)
    return list(frame.where(frame.notna(), None).itertuples(index=False, name=None))


def stages(db):
    query = "select m.name method, s.name from stage s join method m on m.id = s.method_id"
    return sorted(rows(db, query))


def operators(db, stage, columns):
    query = f"select {columns} from operator o join stage s on s.id = o.stage_id"
    query += " join operator_text t on t.id = o.text_id"
    return rows(db, f"{query} where s.name = '{stage}' order by o.position")


def state_of(program):
    nodes = [
        (node.format_node(), {key: (id(entry), str(entry)) for key, entry in node.meta.items()})
        for module in program.graph_module.modules()
        if hasattr(module, "graph")
        for node in module.graph.nodes
    ]
    weights = {
        name: (t.tolist(), t.stride(), t.requires_grad, t._version, t.untyped_storage().resizable())
        for name, t in {**program.state_dict, **program.constants}.items()
    }
    return nodes, weights, str(program.graph_signature), str(program.range_constraints)


@pytest.mark.parametrize("model", [Stateful, Dynamic, Branching])
def test_loading_changes_no_object_and_loading_again_no_row(model, db, db_path):
    def check(item, program):
        before = state_of(program), dict(vars(item))
        assert all(file.is_new for file in db.load(item, model="m").files)
        assert (state_of(program), vars(item)) == before
        stored = snapshot(db_path)
        assert not any(file.is_new for file in db.load(item, model="m").files)
        assert snapshot(db_path) == stored

    program = export(model)
    check(program, program)
    edge = to_edge(program)
    check(edge, edge.exported_program())
    manager = edge.to_executorch()
    check(manager, manager.exported_program())
    assert [stage for _, stage in stages(db)] == ["aten", "edge", "final"]


@pytest.mark.slow
def test_every_step_of_an_export_joins_one_model(db):
    program = export(Mlp)
    assert db.load(program).model == "Mlp"
    quantizer = xnn.XNNPACKQuantizer().set_global(xnn.get_symmetric_quantization_config())
    observed = prepare_pt2e(program.module(), quantizer)
    db.load(observed, stage="observed")
    observed(*Mlp().example_inputs())
    converted = convert_pt2e(observed)
    db.load(converted)
    edge = to_edge(torch.export.export(converted, Mlp().example_inputs()))
    db.load(edge, model="Mlp")
    lowered = edge.to_backend(XnnpackPartitioner())
    db.load(lowered, model="Mlp")
    db.load(lowered.to_executorch(), lowered, model="Mlp")
    assert list(db.models()["model"]) == ["Mlp"]
    found = {stage for _, stage in stages(db)}
    assert found == {"aten", "observed", "quantized", "edge", "lowered", "final"}


def test_an_unlifted_module_has_the_programs_operators_and_weights(db):
    program = export(Cnn)
    db.load(program)
    db.load(program.module(), stage="unlifted")
    columns = "o.name, o.op, o.module"
    assert operators(db, "unlifted", columns) == operators(db, "aten", columns)
    copies = rows(db, "select name, count(*), count(distinct blob_id) from tensor group by name")
    assert sorted(copies) == [(name, 2, 1) for name in sorted(program.state_dict)]


@pytest.mark.parametrize("has_shapes", [False, True])
def test_a_traced_module(has_shapes, db):
    traced = torch.fx.symbolic_trace(Traced())
    if has_shapes:
        ShapeProp(traced).propagate(torch.randn(2, 4))
    assert db.load(traced).model == "Traced"
    found = operators(db, "aten", "o.op, o.module, t.arguments")
    ops = ["module.Linear", "method.relu", "operator.add", "operator.getitem", "torch.max"]
    assert [op for op, _, _ in found] == ops + ([] if has_shapes else ["operator.getitem"])
    assert found[0][1] == "linear"
    assert json.loads(found[2][2]) == {"a": {"value": "relu"}, "b": {"value": "offset"}}
    weights = {"linear.weight", "linear.bias", "offset"}
    assert set(db.sql("select name from tensor")["name"]) == weights
    outputs = rows(db, "select shape from value where kind = 'output' and returned_id is not null")
    assert outputs == ([("[3]",), ("[2]",)] if has_shapes else [(None,), (None,)])


def test_a_manager_of_several_methods(db):
    edge = to_edge({"encode": export(Mlp), "decode": export(MultiOutput)})
    db.load(edge.to_backend({"encode": XnnpackPartitioner()}), model="m")
    assert stages(db) == [("decode", "lowered"), ("encode", "lowered")]
    by_method = db.delegation(by="method").set_index("method")["delegated_subgraphs"]
    assert (by_method["decode"], by_method["encode"]) == (0, 1)


@pytest.mark.parametrize("model", [MultiOutput, Branching])
def test_a_final_graph_has_its_own_handles_and_edges(model, db):
    edge = to_edge(export(model))
    db.load(copy.deepcopy(edge), edge.to_executorch())
    reads = "(select count(*) from edge e where e.operator_id = o.id)"
    columns = f"o.name, o.getitem_count, {reads} reads, o.branch, o.debug_handle"
    wanted = [(*row[:-1], None if row[3] else row[-1]) for row in operators(db, "edge", columns)]
    assert operators(db, "final", columns) == wanted
    assert "alloc" not in str(operators(db, "final", "o.op, t.arguments"))
    assert any(op.endswith(".out") for (op,) in operators(db, "final", "o.op"))


def test_an_emitted_graph_without_its_maps_has_no_handles(db):
    db.load(live_build(Mlp, "portable").manager.exported_program())
    assert set(operators(db, "final", "o.debug_handle")) == {(None,)}


def test_a_manager_gives_its_program_data_and_record(db):
    config = ExecutorchBackendConfig(external_constants=True)
    manager = to_edge(export(Mlp), generate_etrecord=True).to_executorch(config)
    assert [file.kind for file in db.load(manager).files] == ["pte", "ptd", "live", "live_etrecord"]
    assert rows(db, "select distinct path from artifact") == [(None,)]
    assert not db.load(manager.buffer, model="Mlp").files[0].is_new


def test_a_run_is_linked_to_a_final_graph(db):
    built = live_build(Mlp, "portable")
    manager = copy.copy(built.manager)
    manager._etrecord = None
    db.load(manager, profile(built.program, list(built.inputs.items()) * 5))
    assert {"layers.0", "layers.1", "layers.2"} <= set(db.latency(by="module")["module"])


def test_a_bundle(db):
    built = live_build(Mlp, "portable")
    inputs = built.inputs["forward"]
    case = MethodTestCase(inputs, built.modules["forward"](*inputs).detach())
    bundle = BundledProgram(built.manager, [MethodTestSuite("forward", [case])])
    before = dict(vars(bundle))
    result = db.load(bundle)
    assert (result.model, [file.kind for file in result.files]) == ("Mlp", ["bundle"])
    assert vars(bundle) == before
    assert db.tests()["mean"][0] == pytest.approx(float(inputs[0].mean()), abs=1e-6)


def test_other_weights_conflict_even_inside_a_delegate(db):
    first, second = (to_edge(export(Mlp)).to_backend(XnnpackPartitioner()) for _ in range(2))
    db.load(first)
    with pytest.raises(ConflictError, match="different lowered graph, from a live object"):
        db.load(second)


def test_a_pt2_takes_any_stage(db):
    saved = io.BytesIO()
    torch.export.save(export(Mlp), saved)
    assert db.load(saved.getvalue(), stage="before").files[0].is_new
    assert db.load(saved.getvalue(), stage="after").files[0].is_new
    assert not db.load(saved.getvalue(), stage="after").files[0].is_new
    assert stages(db) == [("forward", "after"), ("forward", "before")]


def test_a_stage_needs_exactly_one_input_with_one_stage(db):
    built = live_build(Mlp, "portable")
    record = built.manager.get_etrecord()
    for given in (built.record, built.program, built.manager, record, [export(Mlp), export(Cnn)]):
        with pytest.raises(UsageError, match="stage= applies to one"):
            db.load(given, stage="mine")


def test_a_module_is_told_to_export(db):
    with pytest.raises(UsageError, match=r"type Mlp.*torch\.export\.export"):
        db.load(Mlp())


def test_an_unrelated_object_is_refused_without_importing_torch(db_path):
    script = (
        "import sys, etdb\n"
        "class ETRecord: pass\n"
        "try: etdb.connect(sys.argv[1]).load(ETRecord())\n"
        "except etdb.UsageError as error: print(error)\n"
        "assert not {'torch', 'executorch'} & sys.modules.keys()"
    )
    said = subprocess.check_output([sys.executable, "-c", script, db_path], text=True)
    assert "cannot load" in said and "ExportedProgram, GraphModule" in said


def test_a_missing_extra_gives_the_install_line(monkeypatch):
    assert require("torch", "torch") is torch
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[torch\]"'):
        require("torch", "torch")
