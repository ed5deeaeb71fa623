"""The JSON of the report's graph: its layouts, and what is left if Graphviz fails."""

import base64
import gzip
import json
import re
import runpy
from itertools import combinations
from pathlib import Path

import pytest
import torch
from torch import nn

from etdb.report.graph import layout
from etdb.report.graph.layout import Layout, Link, Structure, lay_out
from tests.report.viewer import sections, without_values

ROOT = Path(__file__).resolve().parents[2]
CHAIN = Structure((112, 112), (Link(-1, 0), Link(0, 1), Link(1, -1, 1)))


def graphs(path):
    """Each method's JSON in a report."""
    packed = re.findall(r'"packed": ?"([^"]+)"', sections(path)["graph"])
    return [json.loads(gzip.decompress(base64.b64decode(each))) for each in packed]


def assert_laid_out(graph):
    nodes = graph["nodes"]

    def within(id_):
        return {id_}.union(*(within(child) for child in nodes[id_].get("children", ())))

    read = {id_: set(node.get("inputs", ())) for id_, node in enumerate(nodes)}
    for id_, group in enumerate(nodes):
        if "children" not in group:
            continue
        drawn = graph["layouts"][group["layout"]]
        boxes = drawn["boxes"]
        assert len(boxes) == len(group["children"])
        for x, y, width, height in boxes:
            assert 0 <= x <= drawn["width"] + 1 - width
            assert 0 <= y <= drawn["height"] + 1 - height
        for a, b in combinations(boxes, 2):
            assert any(a[i] + a[i + 2] <= b[i] or b[i] + b[i + 2] <= a[i] for i in (0, 1))
        # Whatever is not in a child is beyond the border.
        place = {n: p for p, child in enumerate(group["children"]) for n in within(child)}
        wanted = {
            (source, target, value)
            for reader, values in read.items()
            for value in values
            if (source := place.get(graph["values"][value]["node"], -1))
            != (target := place.get(reader, -1))
        }
        edges = list(zip(drawn["edges"], group.get("wires", ()), strict=True))
        assert {(s, t, value) for (s, t, _), values in edges for value in values} == wanted, id_
        for (source, target, path), _ in edges:
            assert len(path) % 6 == 2
            assert path[1] == 0 if source == -1 else is_on(path[:2], boxes[source])
            assert path[-1] == drawn["height"] if target == -1 else is_on(path[-2:], boxes[target])
            assert path[1] < path[-1]


def is_on(point, box):
    return all(box[i] - 2 <= point[i] <= box[i] + box[i + 2] + 2 for i in (0, 1))


@pytest.mark.parametrize("model", ["cnn", "branches", "methods", "program", "graph"])
def test_each_group_has_a_layout_with_exactly_its_edges(stored, tmp_path, model):
    found = graphs(stored.report(model, output=tmp_path / "a.html"))
    assert found
    for graph in found:
        assert_laid_out(graph)


def test_a_dump_alone_says_which_file_the_graph_needs(stored, tmp_path):
    page = stored.report("dump", output=tmp_path / "a.html").read_text(encoding="utf-8")
    assert "load its ETRecord, its .pt2 or its .pte" in page


@pytest.mark.slow
def test_equal_blocks_share_their_layouts(db, tmp_path):
    record = tmp_path / "large.etrecord"
    runpy.run_path(str(ROOT / "benchmarks/graph_size.py"))["write_record"](record, 1000)
    db.load(record)
    [graph] = graphs(db.report(output=tmp_path / "a.html"))
    assert sum("layout" in node for node in graph["nodes"]) > 200
    assert len(graph["layouts"]) < 20
    assert graph["nodes"][0]["operators"] == 1000


def test_a_models_names_never_reach_graphviz(db, tmp_path, monkeypatch):
    name = 'odd"]; } <b> \\N'
    module = nn.Sequential()
    module.add_module("odd", nn.ReLU())
    db.load(torch.export.export(module, (torch.ones(2),)), model="m")
    with db._store.writing() as writer:
        writer.connection.exec_driver_sql(
            "update graph set name = ?, module = ? where kind = 'module'", (name, name)
        )
    given, run_dot = [], layout._run_dot
    monkeypatch.setattr(layout, "_run_dot", lambda dots: given.extend(dots) or run_dot(dots))
    [graph] = graphs(db.report(output=tmp_path / "a.html"))
    assert name in [node["label"] for node in graph["nodes"]]
    assert_laid_out(graph)
    assert given
    assert not any("odd" in dot or "relu" in dot for dot in given)


def dot_that(tmp_path, monkeypatch, fails):
    """Use the real script, but do `fails` at any graph that has a third node."""
    script = tmp_path / "dot.py"
    source = layout._SCRIPT.read_text(encoding="utf-8")
    line = "        plain = "
    script.write_text(source.replace(line, f"        if 'n2' in source: {fails}\n{line}"))
    monkeypatch.setattr(layout, "_SCRIPT", script)


def test_a_crash_of_graphviz_costs_one_layout(tmp_path, monkeypatch):
    dot_that(tmp_path, monkeypatch, "__import__('os')._exit(9)")
    before, failed, after = lay_out([CHAIN, Structure((112,) * 3, ()), CHAIN])
    assert isinstance(before, Layout)
    assert after == before
    assert failed == "Graphviz could not lay this out: it ended with status 9"


def test_a_hang_of_graphviz_is_cut_short(tmp_path, monkeypatch):
    dot_that(tmp_path, monkeypatch, "__import__('time').sleep(600)")
    monkeypatch.setattr(layout, "_TIMEOUT_S", 0.2)
    assert lay_out([Structure((112,) * 3, ())]) == [
        "Graphviz could not lay this out: it took over 0.2 s"
    ]


def test_the_report_survives_without_graphviz(db, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "find_spec", lambda name: None)
    db.load(*without_values("cnn_xnnpack"))
    path = db.report(output=tmp_path / "a.html")
    [graph] = graphs(path)
    assert "pip install pygraphviz" in graph["nodes"][0]["layout_note"] == graph["warnings"][0]
    assert "layouts" not in graph
    assert {"delegation", "fallbacks", "size"} <= set(sections(path))
