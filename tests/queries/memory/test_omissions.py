"""Every answer that gives the planned memory says what it leaves out."""

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass

from tests.support.cases import DATA
from tests.support.hard_models import KvCache


def test_the_delegates_are_named_wherever_the_figure_is_given(db, tmp_path):
    db.load(DATA / "cnn_xnnpack")
    words = "leaves out the memory inside XnnpackBackend delegates"
    memory, checked = db.memory(), db.check(max_memory=3904)
    assert words in memory.attrs["warnings"][0]
    assert words in checked.attrs["warnings"][0]
    assert checked.found[0] == "3,904 bytes planned, without the delegates' own memory"
    finding = db.findings().set_index("kind").loc["memory_peak"]
    assert words in finding.finding
    assert "allocate 3,904 bytes" in finding.finding
    assert "3,840 are live" in finding.finding
    assert finding.amount == 3840
    db.report(output=tmp_path / "report.html")
    assert words in (tmp_path / "report.html").read_text()


def test_a_blob_s_scratch_is_given(db):
    db.load(DATA / "arm_cnn_u55" / "model.pte")
    scratch = db.sql("select max(scratch_bytes) as n from delegate").n[0]
    assert f"up to {scratch:,} bytes of scratch" in db.memory().attrs["warnings"][0]
    assert f"{scratch:,} bytes of Ethos-U scratch" in db.check(max_memory="1MB").found[0]


@pytest.mark.slow
def test_what_the_application_provides_is_named_only_if_it_is_unplanned(db):
    model = KvCache()
    for name, is_planned in [("planned", True), ("unplanned", False)]:
        planning = MemoryPlanningPass(
            alloc_graph_input=is_planned,
            alloc_graph_output=is_planned,
            alloc_mutable_buffers=is_planned,
        )
        config = ExecutorchBackendConfig(
            memory_planning_pass=planning, emit_mutable_buffer_names=True
        )
        edge = to_edge(torch.export.export(model, model.example_inputs()))
        db.load(edge.to_executorch(config).buffer, model=name)
    [planned], [unplanned] = (db.memory(n).attrs["warnings"] for n in ("planned", "unplanned"))
    assert "application" not in planned
    assert "delegates" not in planned
    assert "the inputs, outputs and mutable buffers that the application provides" in unplanned
