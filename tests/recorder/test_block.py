"""`Database.record`, which shares its hook and its storing with the command."""

import copy
import logging
import multiprocessing
import signal
from pathlib import Path

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import (
    EdgeProgramManager,
    ExecutorchBackendConfig,
    to_edge,
    to_edge_transform_and_lower,
)
from executorch.exir.passes.remove_graph_asserts_pass import RemoveGraphAssertsPass

import etdb
from etdb.recorder.hook.spool import Spool
from tests.support.models import AddMul, Cnn, Dynamic, Mlp
from tests.support.rows import assert_same_rows, canonical_rows

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(model):
    module = model().eval()
    shapes = getattr(module, "dynamic_shapes", None)
    return torch.export.export(module, module.example_inputs(), dynamic_shapes=shapes)


def stages(db, model):
    query = """select method.name || ' ' || stage.name as stage from stage
        join method on method.id = method_id join model on model.id = model_id
        where model.name = :model"""
    return set(db.sql(query, {"model": model}).stage)


def names(stored):
    return [result.model for result in stored]


class BrokenPartitioner(XnnpackPartitioner):
    def partition(self, program):
        super().partition(program)
        raise RuntimeError("out of registers\nand more")


class KilledPartitioner(XnnpackPartitioner):
    def partition(self, program):
        signal.raise_signal(signal.SIGKILL)


class PartitionerWithHelper(XnnpackPartitioner):
    """Exports a module of its own, as Qualcomm's passes do."""

    def transform_for_pre_decomposition(self, program):
        to_edge(exported(AddMul)).transform([]).to_executorch()
        return program


class Unsupported(torch.nn.Module):
    def forward(self, x):
        return (x + x).topk(2).values


def partitioner_of(backend):
    if backend == "vulkan":
        from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

        return VulkanPartitioner()
    if backend == "coreml":
        from executorch.backends.apple.coreml.partition import CoreMLPartitioner

        return CoreMLPartitioner(skip_ops_for_coreml_delegation=["aten.topk.default"])
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner

    return TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))


def test_a_block_stores_the_rows_of_an_etrecord_and_its_log(db, db_path, tmp_path):
    with db.record() as stored, etdb.collect_reasons() as reasons:
        program = to_edge_transform_and_lower(
            exported(Dynamic), [RemoveGraphAssertsPass()], [XnnpackPartitioner()], None, None, True
        ).to_executorch()
        Path("net.pte").write_bytes(program.buffer)
        program.get_etrecord().save("net.etrecord")
    assert names(stored) == ["net"]
    assert db.fallbacks().reason.notna().any() and db.fallbacks().source.notna().any()

    etdb.connect("files.etdb").load("net.pte", "net.etrecord", reasons, model="net")
    found, wanted = canonical_rows(db_path), canonical_rows(tmp_path / "files.etdb")
    assert {name: len(rows) for name, rows in found.items()} == {
        name: len(rows) for name, rows in wanted.items()
    }
    assert_same_rows({"blob": found["blob"]}, {"blob": wanted["blob"]})
    for question in ("fallbacks", "delegation", "size", "memory"):
        from_files = getattr(etdb.connect("files.etdb"), question)()
        assert getattr(db, question)().equals(from_files), question
    db.load("net.etrecord", model="net")  # The script's own record agrees.


@pytest.mark.usefixtures("run_in_process")
def test_a_recorded_program_runs_and_is_checked_without_its_files(db):
    with db.record(model="net", tags={"commit": 7}):
        edge = to_edge(programs=exported(Mlp)).transform([RemoveGraphAssertsPass()])
        program = copy.deepcopy(edge).to_backend(XnnpackPartitioner()).to_executorch()
    with pytest.raises(RuntimeError, match="ETRecord was not generated"):
        program.get_etrecord()
    assert stages(db, "net") == {"forward aten", "forward edge", "forward edge_after_transform"}
    assert db.tag("net").to_numpy().tolist() == [["commit", "7", "model"]]
    db.run("net", intermediates=True)
    assert any("layers" in str(module) for module in db.latency(by="module").module)
    errors = db.accuracy().own_error.dropna()
    assert len(errors) and errors.max() < 1e-4


def test_several_programs_are_named_after_their_files(db):
    edge = to_edge({"encode": exported(Mlp), "decode": exported(AddMul)})
    for folder in "ab":
        Path(folder).mkdir()
    with db.record() as stored:
        with Path("a/model.pte").open("wb") as file:  # Opened before the program exists.
            file.write(to_edge(exported(Dynamic)).to_executorch().buffer)
        copy.deepcopy(edge).to_executorch().save("b/model.pte")
        split = to_edge(exported(Mlp)).to_executorch(
            ExecutorchBackendConfig(external_constants=True)
        )
        Path("draft").write_bytes(split.buffer)
        Path("draft").rename("split@1.pte")
        for _ in range(2):
            to_edge(exported(AddMul)).to_executorch()
    assert names(stored) == ["a-model", "b-model", "split_1", "AddMul", "AddMul-2"]
    assert stages(db, "b-model") == {"encode edge", "decode edge"}  # It began before the block.
    assert [file.kind for file in stored[2].files] == ["pte", "ptd", "live_etrecord"]


def test_each_method_has_its_graphs_and_each_build_its_own_reasons(db):
    with db.record(model="m") as stored:
        first = to_edge_transform_and_lower(
            {"encode": exported(Mlp), "decode": exported(Dynamic)},
            partitioner=[PartitionerWithHelper()],
        )
        second = to_edge_transform_and_lower(exported(AddMul), partitioner=[XnnpackPartitioner()])
        first.to_executorch().save("two.pte")
        second.to_executorch().save("one.pte")
    assert names(stored) == ["m-two", "m-one"]
    assert stages(db, "m-two") == {
        f"{m} {s}" for m in ("encode", "decode") for s in ("aten", "edge")
    }
    logs = [result.files[-1].contents for result in stored]
    assert logs[0].startswith("reasons for") and logs[0] != logs[1]


@pytest.mark.matrix
@pytest.mark.parametrize("backend", ["vulkan", "coreml", "tosa"])
def test_another_backends_reasons_are_those_that_collect_reasons_hears(db, backend):
    program = torch.export.export(Unsupported(), (torch.ones(2, 4),))
    with db.record(model="recorded"), etdb.collect_reasons() as reasons:
        edge = to_edge_transform_and_lower(
            program, partitioner=[partitioner_of(backend)], generate_etrecord=True
        )
        manager = edge.to_executorch()
    db.load(manager, reasons, model="loaded")
    assert db.fallbacks("recorded").reason.notna().any()
    assert db.fallbacks("recorded").equals(db.fallbacks("loaded"))


def test_a_manager_that_is_emitted_twice_gives_two_sound_programs(db):
    with db.record(model="m") as stored:
        edge = to_edge(exported(AddMul))
        edge.to_executorch().save("a.pte")
        edge.to_executorch(ExecutorchBackendConfig(segment_alignment=256)).save("b.pte")
    query = """select debug_handle as handle from mapped_handle
        join mapped_instruction on mapped_instruction.id = mapped_instruction_id
        join method on method.id = method_id join model on model.id = model_id
        where model.name = :model order by mapped_instruction.position"""
    first, second = (list(db.sql(query, {"model": name}).handle) for name in names(stored))
    assert len(first) == 5 and first == second


def test_a_name_that_holds_another_build_is_left_alone(db, caplog):
    programs, results = [exported(Mlp), exported(Mlp)], []
    config = ExecutorchBackendConfig(external_constants=True)  # So only the .ptd files differ.
    for index in (0, 1, 0):
        with db.record(model="m") as stored:
            to_edge(programs[index]).to_executorch(config)
        results += stored
    assert names(results) == ["m", "m-2", "m"]
    assert [any(file.is_new for file in result.files) for result in results] == [True, True, False]
    assert "m-2: model 'm' holds another build" in caplog.text


def test_a_build_joins_a_model_that_has_only_a_capture(db):
    module = AddMul().eval()
    db.capture(module, module.example_inputs())
    with db.record() as stored:
        to_edge(exported(AddMul)).to_executorch()
    assert names(stored) == ["AddMul"]


def test_a_failed_block_keeps_its_programs_and_the_graphs_of_the_failure(db, caplog):
    before = dict(vars(EdgeProgramManager)), to_edge.__closure__[0].cell_contents
    with pytest.raises(RuntimeError, match="registers") as raised, db.record(model="m") as stored:
        to_edge(exported(AddMul)).to_executorch()
        to_edge_transform_and_lower(exported(Cnn), partitioner=[BrokenPartitioner()])
    assert names(stored) == ["m", "m-failed"]
    assert stages(db, "m-failed") == {"forward aten", "forward edge"}
    assert "to_edge_transform_and_lower failed (RuntimeError: out of registers)" in caplog.text
    assert "watched" not in [entry.name for entry in raised.traceback]
    assert (dict(vars(EdgeProgramManager)), to_edge.__closure__[0].cell_contents) == before
    assert "handle" not in vars(logging.root) and logging.root.manager.disable == 0


def test_a_lowering_that_is_killed_leaves_its_graphs(db, caplog):
    program = exported(AddMul)
    with db.record() as stored:
        worker = multiprocessing.get_context("fork").Process(
            target=lambda: to_edge(program).to_backend(KilledPartitioner())
        )
        worker.start()
        worker.join()
    assert (worker.exitcode, names(stored)) == (-signal.SIGKILL, ["AddMul-failed"])
    assert stages(db, "AddMul-failed") == {"forward aten", "forward edge"}
    assert "to_backend failed (it did not return)" in caplog.text


def test_a_fault_in_the_hook_does_not_reach_the_block(db, monkeypatch, caplog):
    def fail(*arguments):
        raise OSError("disk full")

    monkeypatch.setattr(Spool, "_add_graph", fail)
    with db.record(model="m") as stored:
        to_edge(exported(AddMul)).to_executorch()
    assert [file.kind for file in stored[0].files] == ["pte"]
    assert "could not keep the graph exported_program: OSError: disk full" in caplog.text

    monkeypatch.setattr(Spool, "append", fail)
    with db.record() as stored:
        assert to_edge(exported(AddMul)).to_executorch().buffer
    assert stored == [] and "nothing was stored" in caplog.text


def test_blocks_can_be_nested(db):
    with db.record() as outer, etdb.connect("inner.etdb").record() as inner:
        to_edge(exported(AddMul)).to_executorch().save("sum.pte")
    assert names(outer) == names(inner) == ["sum"]


def test_a_bad_database_or_name_is_found_before_the_block_runs(db):
    with pytest.raises(etdb.DatabaseError), etdb.connect("no/such/folder.etdb").record():
        pytest.fail("the block ran")
    with pytest.raises(etdb.UsageError, match="'@'"), db.record(model="a@b"):
        pytest.fail("the block ran")
