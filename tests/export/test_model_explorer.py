"""The export for Model Explorer: its files, and what Model Explorer shows of them."""

import json
import math
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from etdb import NoDataError
from etdb.diagram.nodes import (
    METHOD,
    MODULE,
    OPERATOR,
    Amount,
    Diagram,
    DiagramNode,
    Measure,
    Timing,
)
from etdb.export.model_explorer.attributes import warnings_of
from etdb.export.model_explorer.graph import ExplorerGraph
from etdb.export.model_explorer.overlays import overlays
from etdb.notes import collect_notes
from tests.export.explorer import PATIENCE_MS, opened
from tests.ingest.backends.test_boards import neutron_call, record_for
from tests.support.cases import DATA, files
from tests.support.phased import load_chat
from tests.support.quantized import quantized


def exported(db, folder, name=None):
    paths = db.export(folder / "graph", name, to="model-explorer")
    return {path.stem: json.loads(path.read_text()) for path in paths}


def nodes_of(written):
    [graph] = written["graphs"]["graphs"]
    return {node["id"]: node for node in graph["nodes"]}


def values(overlay):
    [graph] = overlay.values()
    return {id_: result["value"] for id_, result in graph["results"].items()}


def total(overlay):
    return sum(value for value in values(overlay).values() if not isinstance(value, str))


def attributes(node):
    return {pair["key"]: pair["value"] for pair in node["attrs"]}


def test_operators_are_nested_by_module_with_their_shapes_sources_and_reasons(db, tmp_path):
    db.load(*files("cnn_xnnpack", "model.etrecord", "model.pte"))
    written = exported(db, tmp_path)
    nodes = nodes_of(written)
    conv, norm = nodes["aten_convolution_default_1"], nodes["aten_native_group_norm_default"]
    assert conv["label"] == "conv: convolution"
    assert conv["namespace"].endswith("/blocks.0/expand")
    assert [edge["sourceNodeId"] for edge in conv["incomingEdges"]] == ["aten_hardtanh_default"]
    assert conv["outputsMetadata"][0]["attrs"][0]["value"].startswith("float32[1, 16, ")
    assert attributes(conv)["partition"] == "XnnpackBackend #0"
    assert attributes(norm)["source"].endswith("models.py:49")
    assert "does not support" in attributes(norm)["reason"]
    fallbacks = [id_ for id_, at in values(written["delegation"]).items() if at == "CPU fallback"]
    assert fallbacks == list(db.fallbacks().operator) == [norm["id"]]


def test_a_shared_time_is_counted_once_and_an_unknown_one_is_no_number(db, tmp_path):
    db.load(record_for("NeutronBackend", {0: [1, 2], 1: [3], 2: [], 3: []}), neutron_call())
    written = exported(db, tmp_path)
    times = values(written["time"])
    shared = nodes_of(written)["time: aten_linear_default + aten_relu_default"]
    assert times[shared["id"]] == 0.05
    assert shared["label"] == "(time of linear + relu)"
    assert [times[id_] for id_ in attributes(shared)["time of"]["nodeIds"]] == ["shared"] * 2
    assert total(written["time"]) == pytest.approx(db.latency(by="method").p50_ms[0])


@pytest.mark.parametrize(("first", "by"), [(0, "operator"), (1, "instruction")])
def test_no_time_inside_control_flow_is_counted_twice(db, tmp_path, first, by):
    db.load(*files("control_flow")[first:])
    written = exported(db, tmp_path)
    assert total(written["time"]) == pytest.approx(db.latency(by=by).p50_ms.sum(), rel=1e-5)
    assert set(values(written["time"])) <= set(nodes_of(written))


def test_a_sum_that_is_far_from_the_method_s_time_is_warned_of():
    root = DiagramNode(METHOD, "forward", "forward", total=[Amount(10, "10 ms")])
    root.children.append(add := DiagramNode(OPERATOR, "add", "add", total=[Amount(9.5, "")]))
    diagram = Diagram("forward", "edge", root, timings=[Timing(None, "ms", "")], other_times=[[]])
    assert warnings_of(diagram) == []
    add.total = [Amount(5, "")]
    assert "come to 5 ms, but that of forward is 10 ms" in warnings_of(diagram)[0]


def test_each_phase_has_an_overlay(db, tmp_path):
    written = exported(load_chat(db), tmp_path)
    for phase in ("prefill", "decode"):
        rows = db.latency(by="operator", phase=phase)
        assert total(written[f"time-{phase}"]) == pytest.approx(rows.p50_ms.sum(), rel=1e-5)
    assert "time" not in written


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_saved_ranking_colours_the_operators_of_the_harmful_module(db, tmp_path):
    planted = quantized("int8", activation_outlier="block.conv1").write(tmp_path)
    db.load(planted.quantized)
    ranking = db.quantization(inputs=[planted.inputs], save=True)
    harms = ranking.groupby("module").harm_pct.sum()
    written = exported(db, tmp_path)
    nodes, shown = nodes_of(written), {}
    for id_, value in values(written["error"]).items():
        shown[attributes(nodes[id_]).get("module")] = value
    assert shown[harms.idxmax()] == pytest.approx(harms.max(), rel=1e-5)
    assert max(shown.values()) == shown[harms.idxmax()]


def test_a_missing_overlay_is_explained_and_not_written(db, tmp_path):
    db.load(DATA / "addmul_demo" / "model.pt2")
    with collect_notes() as notes:
        written = exported(db, tmp_path)
    assert list(written) == ["graphs"]
    about = written["graphs"]["graphs"][0]["groupNodeAttributes"][""]
    for overlay in ("delegation", "time", "error"):
        assert any(
            f"no {overlay} overlay: {about[f'no {overlay} overlay']}" in text for text in notes
        )
    assert "ETDump" in about["no time overlay"]


def test_a_model_with_no_graph_is_left_out_or_refused(db, tmp_path):
    db.load(files("control_flow")[-1], model="dump")
    with pytest.raises(NoDataError, match="load its ETRecord"):
        exported(db, tmp_path)
    assert not (tmp_path / "graph").exists()
    db.load(DATA / "addmul_demo" / "model.pt2", model="graph")
    with collect_notes() as notes:
        [graph] = exported(db, tmp_path)["graphs"]["graphs"]
    assert graph["id"] == "graph: forward"
    assert any(text.startswith("dump is left out") for text in notes)


def test_odd_names_stay_apart_and_an_infinite_error_stays_json():
    root = DiagramNode(METHOD, "forward", "forward")
    for label in ("a/b", "a;b"):
        root.children.append(module := DiagramNode(MODULE, label, label, parent=root))
        for error in (Amount(math.inf, "NaN or infinite"), Amount(0.5, "0.5")):
            module.children.append(DiagramNode(OPERATOR, "add", "add", parent=module, error=error))
    measures = {"error": Measure("Error")} | dict.fromkeys(("time", "backend"), Measure("", "none"))
    graph = ExplorerGraph("m", Diagram("forward", "edge", root, measures=measures))
    nodes = graph.as_json()["nodes"]
    assert [node["namespace"] for node in nodes] == ["a_b", "a_b", "a_b (2)", "a_b (2)"]
    [(_, overlay)] = overlays(graph)
    assert list(values({"m": overlay}).values()) == ["NaN or infinite", 0.5] * 2


@pytest.mark.sqlite_only
def test_the_printed_command_is_quoted_and_a_path_that_cannot_work_is_warned_of(db, db_path, run):
    db.load(DATA / "addmul_demo" / "model.pt2")
    result = run("export", db_path, "--to", "model-explorer", "--", "-my graph")
    assert result.stdout.endswith("  model-explorer './-my graph/graphs.json'\n")
    assert "may not read" not in result.stderr
    result = run("export", db_path, "c++,1", "--to", "model-explorer")
    assert "may not read a path with '+' and ','" in result.stderr
    assert Path("c++,1/graphs.json").exists()


@pytest.mark.chromium
@pytest.mark.slow
@pytest.mark.sqlite_only
def test_model_explorer_shows_the_layers_the_attributes_and_the_overlays(db, db_path, run):
    db.load(DATA / "cnn_xnnpack", model="cnn")
    db.load(record_for("NeutronBackend", {0: [1, 2], 1: [3]}), neutron_call(), model="fused")
    times = db.latency("cnn", by="operator").set_index("operator").p50_ms
    error = db.accuracy("cnn").query("module == 'norm'").output_error.iloc[0]
    command = run("export", db_path, "my graph", "--to", "model-explorer").stdout.splitlines()[-1]

    def shows(locator, text):
        expect(locator).to_contain_text(text, timeout=PATIENCE_MS)

    with opened(command) as explorer:
        shows(explorer.overlays(), ["Delegation", "Relative error", "Time (ms), median of 20"])
        place, shown_error, time = explorer.table("norm: native_group_norm").all_inner_texts()
        assert place == "CPU fallback"
        assert float(shown_error) == pytest.approx(error, rel=1e-5)
        assert float(time) == pytest.approx(times["aten_native_group_norm_default"])
        error_sum, time_sum = explorer.table("Sum").all_inner_texts()[-2:]
        assert (error_sum, float(time_sum)) == ("-", pytest.approx(times.sum()))

        explorer.click("norm: native_group_norm")
        shows(explorer.attribute("source"), "models.py:49")
        shows(explorer.attribute("reason"), "XNNPACK does not support this operator")
        shows(explorer.page.locator("info-panel .section.outputs"), "float32[1, 12, 4, 4]")

        expect(explorer.labels().get_by_text("conv: convolution")).to_have_count(0)
        explorer.click("stem")
        shows(explorer.attribute("module"), "stem")
        shows(explorer.attribute("total time"), re.compile(r"\d ms"))
        shows(explorer.table("act: hardtanh"), ["XnnpackBackend", "-", "shared"])
        explorer.open_layers()
        shows(explorer.labels(), ["conv: convolution"])

        explorer.choose_graph("fused@run: forward")
        shows(explorer.table("(time of linear + relu)"), ["-", "0.05"])
        assert float(explorer.table("Sum").last.inner_text()) == pytest.approx(1)
