"""`etdb run` of a program that fails on the real runtime."""

import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.ingest.decoding.span import Span
from etdb.runner import job
from etdb.runner.failure import instruction_after
from tests.runner.exports import TwoTables, with_huge_arena
from tests.support.cases import DATA
from tests.support.device_models import Lookup
from tests.support.exports import ITERATIONS, build
from tests.support.models import Mlp

pytestmark = pytest.mark.slow


def failures(db):
    return list(db.sql("select * from failure order by run_id").itertuples())


def load(db, model):
    made = build(model, "portable")
    db.load(made.record, made.program, model="m")


def test_a_failed_kernel_is_stored_with_its_layer_line_check_and_case(db, db_path):
    made = build(Lookup, "portable")
    cases = [(torch.tensor([0, 1]),), (torch.tensor([0, 99]),)]
    bundle = made.bundle({"forward": cases}, {"forward": lambda _: torch.zeros(2, 2)})
    db.load(made.record, bundle, model="m")
    result = CliRunner().invoke(main, ["run", str(db_path), "--tag", "commit=abc"])
    assert result.exit_code == 2
    for words in (
        "aten::embedding.out failed in table",
        "99 >= weight.size(0) 4",
        "InvalidArgument",
        "iteration 1, on bundled case 1",
        "return self.table(indices)",
        "stored as m@failed",
    ):
        assert words in result.stderr
    [stored] = failures(db)
    assert (stored.method, stored.module, stored.error_code) == ("forward", "table", 0x12)
    assert "KernelCall failed at instruction 0:0" in stored.messages
    assert dict(db.sql("select name, tag_value from tag").values)["commit"] == "abc"
    assert db.findings().kind[0] == "failure"


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("inputs", "layer"), [([[0, 1], [2, 7]], "place"), ([[7, 1], [2, 3]], "word")]
)
def test_an_abort_is_tied_to_its_layer_though_no_message_names_it(db, inputs, layer):
    load(db, TwoTables)
    with pytest.raises(etdb.RunError, match=rf"failed in {layer},.*index 7.*\(SIGABRT\)"):
        db.run(inputs=inputs)
    [stored] = failures(db)
    assert stored.module == layer
    assert "return embed(" in stored.code


@pytest.mark.usefixtures("run_in_process")
def test_failing_again_takes_no_name_and_hides_no_good_run(db):
    load(db, Lookup)
    db.run(run="good")
    for name in (None, None, "retry", "retry"):
        with pytest.raises(etdb.RunError, match="on the given inputs"):
            db.run(inputs=[[0, 99]], run=name)
    assert len({each.run for each in failures(db)}) == 4
    assert db.latency().equals(db.latency("m@good"))
    assert set(db.run(run="retry").run) == {"retry"}


@pytest.mark.usefixtures("run_in_process")
def test_an_arena_that_cannot_be_allocated_is_a_lack_of_memory(db):
    db.load(with_huge_arena(), model="m")
    with pytest.raises(etdb.RunError, match=r"ran out of memory \(std::bad_alloc\)"):
        db.run()
    assert [each.kind for each in failures(db)] == ["out_of_memory"]


def test_no_instruction_is_named_from_a_dump_of_another_call_or_from_none():
    dump = Span.of_bytes(build(Lookup, "portable").dump)
    assert instruction_after(dump, ITERATIONS - 1) == 1
    assert instruction_after(dump, ITERATIONS) is None
    assert instruction_after(Span.of_bytes(b""), 0) is None


@pytest.mark.exhaustive
def test_a_backend_that_only_a_device_has_is_named(db):
    db.load(DATA / "arm_cnn_u55/model.pte", model="m")
    with pytest.raises(etdb.RunError, match=r"EthosUBackend(?s:.*)run it there"):
        db.run()
    [stored] = failures(db)
    assert (stored.kind, stored.backend) == ("missing_backend", "EthosUBackend")


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("ending", "kind", "words"),
    [
        (None, "timeout", "did not finish within 600 s"),
        (signal.SIGKILL, "out_of_memory", r"killed \(SIGKILL\)"),
        (signal.SIGTERM, "crash", "SIGTERM"),
    ],
)
def test_a_child_that_is_ended_leaves_the_call_that_it_was_in(db, monkeypatch, ending, kind, words):
    def run_until_the_third_call(command, timeout, cwd, **_):
        steps = Path(cwd, job.STEPS)
        with subprocess.Popen(command, cwd=cwd, stderr=subprocess.DEVNULL) as child:
            while child.poll() is None and not (steps.exists() and b":2," in steps.read_bytes()):
                time.sleep(0.01)
            child.send_signal(ending or signal.SIGKILL)
        if ending is None:
            raise subprocess.TimeoutExpired(command, timeout)
        return subprocess.CompletedProcess(command, child.returncode, b"", b"")

    load(db, Mlp)
    monkeypatch.setattr(subprocess, "run", run_until_the_third_call)
    with pytest.raises(etdb.RunError, match=words):
        db.run(iterations=200_000)
    [stored] = failures(db)
    assert (stored.kind, stored.method, stored.module) == (kind, "forward", None)
    assert stored.failed_call.endswith("on random inputs")
