"""The peak RAM that `etdb run` measures, on programs whose needs follow from their shapes."""

import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from etdb.cli import main
from etdb.runner.child import peak_ram
from tests.runner.exports import WIDE_BYTES, LargeTable, Wide, WideInside, doubling
from tests.support.exports import build
from tests.support.models import Dynamic, Mlp

SLACK = 1 << 20  # The runtime's tables, and pages that are partly used.


def stored_peaks(db):
    return list(db.sql("select value from counter where counter = 'peak_ram'").value)


@pytest.mark.slow
def test_the_peak_is_the_arena_without_logged_values_or_copies_of_outputs(db, db_path):
    made = build(Wide, "portable")
    db.load(made.program, model="m")
    result = CliRunner().invoke(main, ["run", str(db_path), "--intermediates", "--iterations", "2"])
    [peak] = stored_peaks(db)
    assert peak == pytest.approx(WIDE_BYTES, abs=SLACK)
    assert f"raised the peak RAM by {peak / 1e6:.1f} MB" in result.output
    db.load(made.record, model="m")  # This links the run again.
    assert list(db.counters().value) == [peak]


@pytest.mark.slow
@pytest.mark.matrix
@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (lambda: build(WideInside).program, WIDE_BYTES),
        (lambda: build(LargeTable, "portable").program, WIDE_BYTES),
        (lambda: doubling(is_planned=True), 2 * WIDE_BYTES),
        (lambda: doubling(is_planned=False), 2 * WIDE_BYTES),
        (lambda: build(Mlp).program, 0),
    ],
    ids=["inside a delegate", "weights", "planned input", "unplanned input", "tiny"],
)
def test_each_part_counts_once(db, program, expected):
    db.load(program(), model="m")
    peak = db.run(iterations=2).attrs["peak_ram_bytes"]
    assert peak == pytest.approx(expected, abs=SLACK)
    assert stored_peaks(db) == [peak]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_largest_case_is_measured_and_a_larger_bound_is_noted(db, caplog):
    made = build(Dynamic, "portable")
    [x] = made.inputs["forward"]
    db.load(made.bundle({"forward": [(x[:2],), (x[:3],), (x[:2],)]}), model="m")
    db.run()
    [note] = db.counters().note
    assert f"is for {[3, *x.shape[1:]]} as input 0 of forward, and may be higher" in note
    assert note in caplog.text


def test_another_system_says_why_it_is_unknown(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(peak_ram.CannotMeasure, match="only on Linux"):
        peak_ram._reset_peak()


@pytest.mark.usefixtures("run_in_process")
def test_a_run_is_stored_without_a_peak_that_was_not_measured(db):
    db.load(build(Mlp).program, model="m")
    assert db.run(inputs=[np.ones((2, 4))]).attrs["peak_ram_bytes"] is None
    assert not stored_peaks(db)
    assert not db.latency().empty


@pytest.mark.slow
def test_the_child_registers_optional_kernels_without_importing_the_exporter():
    script = """
import sys
from etdb.runner.child import HostRuntime, job
kernels = ["llama::custom_sdpa.out", "quantized_decomposed::embedding_byte.out", "no::such.out"]
lacks = HostRuntime(None, job.Job([], kernels, [], [], [], None)).lacks()
print(lacks["kernel"], {"executorch.exir", "torch._inductor", "pandas"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['no::such.out'] set()\n", done.stderr
