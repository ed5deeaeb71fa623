"""What the file holds, checked against the answers of the commands."""

import base64
import gzip
import re
from collections import Counter

import pytest
from click.testing import CliRunner

from etdb import UsageError
from etdb.cli import main
from etdb.report.page import plotly_script
from tests.report.viewer import figures, sections, tables, words
from tests.support.cases import files


@pytest.fixture
def report(stored, tmp_path):
    def report(name, baseline=None):
        return sections(stored.report(name, baseline=baseline, output=tmp_path / "report.html"))

    return report


def legend(figure):
    return dict(figure["legend"])


def test_the_findings_and_their_lines_follow_the_summary(report, stored):
    (top, _), (anchor, first), *_ = report("cnn", "old").items()
    found = stored.findings("cnn", baseline="old")
    assert (top, anchor) == ("summary", "findings")
    assert found.source.notna().any()
    for text in [*found.finding, *found.code.dropna()]:
        assert text in words(first)
    for source in found.source.dropna():
        assert source.rpartition("/")[2] in words(first)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("cnn", "ms"),
        ("methods", "ms"),
        ("branches", "ms"),
        ("dump", "ms"),
        ("cycles", "cycles"),
        ("vela", "cycles"),
    ],
)
def test_the_icicle_gives_each_operator_its_median_time(report, stored, name, unit):
    drawn = figures(report(name)["time-by-module"])
    by_operator = stored.latency(name, by="operator")
    assert set(drawn) == set(by_operator.method)
    for method, rows in by_operator.groupby("method"):
        (trace,) = drawn[method]["data"]
        boxes = Counter()
        for label, value in zip(trace["labels"], trace["values"], strict=True):
            boxes[label] += value
        for row in rows[rows[f"p50_{unit}"] > 0].to_dict("records"):
            # Time outside any operator is split by module, and its medians add up only roughly.
            tolerance = 0.15 if row["operator"].startswith("(") else 1e-9
            assert boxes[row["operator"]] == pytest.approx(row[f"p50_{unit}"], rel=tolerance)
        colours = dict(zip(trace["labels"], trace["marker"]["colors"], strict=True))
        for operator, backend in zip(rows.operator, rows.backend, strict=True):
            if operator in colours and backend in legend(drawn[method]):
                assert colours[operator] == legend(drawn[method])[backend]
        assert trace["text"][0].endswith(unit)


def column(table, name):
    return next(each["cells"] for each in table["columns"] if each["name"] == name)


def test_a_modules_box_holds_its_delegates_as_its_total_does(report):
    section = report("branches")["time-by-module"]
    (trace,) = figures(section)["forward"]["data"]
    box = trace["ids"][trace["labels"].index("pre")]
    inside = [
        v for v, parent in zip(trace["values"], trace["parents"], strict=True) if parent == box
    ]
    table = tables(section)["By module"]
    row = column(table, "module").index("pre")
    assert column(table, "own_p50_ms")[row] == "<0.001"
    assert sum(inside) == pytest.approx(float(column(table, "total_p50_ms")[row]), rel=0.1)


def test_tables_lead_with_the_median_and_its_share(report):
    for table in tables(report("cnn")["time-by-module"]).values():
        names = [each["name"] for each in table["columns"]]
        assert "share_pct" not in names
        assert names[1] in ("p50_ms", "own_p50_ms")


def test_one_iteration_is_not_called_a_median(report):
    found = report("device")
    for anchor in ("summary", "time-by-module", "timeline"):
        assert "median" not in words(found[anchor])
        assert "ran only once" in words(found[anchor])


def test_warnings_stand_above_the_chart(report):
    for anchor in ("time-by-module", "timeline"):
        section = report("vela")[anchor]
        assert section.index("estimate, not a measurement") < section.index('class="chart"')


def test_a_module_on_several_backends_has_the_colour_of_none(report):
    figure = figures(report("cnn")["time-by-module"])["forward"]
    (trace,) = figure["data"]
    colours = legend(figure)
    assert trace["marker"]["colors"][0] not in (colours["CPU"], colours["XnnpackBackend"])
    assert "CPU: " in trace["hovertext"][0]
    assert "XnnpackBackend: " in trace["hovertext"][0]


def test_a_backend_keeps_its_colour(report):
    found = report("vela")
    charts = [figures(found[anchor]) for anchor in ("time-by-module", "timeline", "delegation")]
    colours = {legend(figure)["EthosUBackend"] for chart in charts for figure in chart.values()}
    assert all(charts)
    assert len(colours) == 1


def test_iterations_memory_and_size_are_the_commands_figures(report, stored):
    found = report("cnn")
    times = stored.latency("cnn", by="iteration").sort_values("iteration")
    assert figures(found["iterations"])["forward"]["data"][-1]["y"] == times.p50_ms.tolist()
    live, peak, arenas = figures(found["memory"])["forward"]["data"]
    assert live["y"] == stored.memory("cnn", by="instruction").bytes.tolist()
    assert peak["y"] == [max(live["y"])]
    assert arenas["y"][0] == stored.memory("cnn").bytes.sum()
    (boxes,) = figures(found["size"])["all files"]["data"]
    assert sum(boxes["values"]) == len(stored.program("cnn"))


def test_the_change_is_that_of_diff(report, stored):
    section = report("cnn", "old")["change-from-the-baseline"]
    changes = stored.diff("old", "cnn")
    figure = figures(section)["forward"]
    drawn = dict(zip(figure["layout"]["yaxis"]["ticktext"], figure["data"][0]["x"], strict=True))
    assert drawn.items() <= dict(zip(changes.module, changes.change_ms, strict=True)).items()
    assert max(map(abs, drawn.values())) == changes.change_ms.abs().max()
    bounds = changes.set_index("module").loc[next(iter(drawn))]
    assert figure["data"][1]["x"][:2] == [bounds.change_low_ms, bounds.change_high_ms]
    assert changes.attrs["headline"] in words(section)


@pytest.mark.parametrize("case", ["two_steps", "md5_mode", "overflow"])
def test_the_cause_is_marked_in_the_first_figure(report, stored, case):
    pair = f"{case}_target", f"{case}_reference"
    nodes = stored.accuracy(*pair)
    cause = nodes[nodes.cause].iloc[0]
    figure = next(iter(figures(report(*pair)["accuracy"]).values()))
    own = nodes[nodes.iteration == cause.iteration]
    assert sum(len(trace["x"]) for trace in figure["data"]) == len(own)
    assert figure["data"][-1]["x"] == [own.node.tolist().index(cause.node)]
    assert figure["layout"]["annotations"][0]["text"] == f"cause: {cause.node}"


@pytest.mark.parametrize(
    ("name", "anchor", "remedy"),
    [
        ("program", "time-by-module", "ETDump"),
        ("program", "timeline", "ETDump"),
        ("program", "iterations", "ETDump"),
        ("vela", "iterations", "ETDump"),
        ("dump", "delegation", "ETRecord"),
        ("dump", "fallbacks", "ETRecord"),
        ("graph", "memory", ".pte"),
        ("graph", "size", ".pte"),
        ("program", "accuracy", "debug buffer"),
        ("two_steps_target", "accuracy", "--baseline"),
        ("program", "change-from-the-baseline", "--baseline"),
    ],
)
def test_an_empty_section_says_what_would_fill_it(report, name, anchor, remedy):
    section = report(name)[anchor]
    assert remedy in words(section)
    assert not figures(section)


@pytest.mark.parametrize("anchor", ["summary", "time-by-module", "timeline"])
def test_notes_stand_beside_their_answers(report, anchor, caplog):
    assert "assumed to be nanoseconds" in words(report("cnn")[anchor])
    assert "estimate, not a measurement" in words(report("vela")[anchor])
    assert caplog.records == []


def test_a_tables_own_note_goes_with_it(report):
    section = report("cnn")["size"]
    assert "SELECT_OPS_LIST" in tables(section)["By kernel"]["notes"][0]
    assert "SELECT_OPS_LIST" not in words(section)


@pytest.mark.parametrize(
    ("name", "baseline"),
    [("cnn", "old"), ("vela", None), ("two_steps_target", "two_steps_reference")],
)
def test_it_tells_nobody_where_files_are(stored, tmp_path, name, baseline):
    text = stored.report(name, baseline=baseline, output=tmp_path / "r.html").read_text("utf-8")
    text = text.replace(plotly_script(), "").replace("http://www.w3.org/2000/svg", "")
    for packed in re.findall(r'"packed":"(.*?)"', text):
        text += gzip.decompress(base64.b64decode(packed)).decode()
    assert re.findall(r"private-folder|secret-name|/home/|tests/data|https?:", text) == []
    assert re.search(r"\w\.py:\d", text)


def test_it_keeps_the_licence_and_forbids_requests(stored, tmp_path):
    text = stored.report("graph", output=tmp_path / "r.html").read_text("utf-8")
    assert "Licensed under the MIT license" in text
    assert text.index("default-src 'none'") < text.index("<script")


def test_the_command_writes_report_html(db, db_path, tmp_path, monkeypatch):
    db.load(*files("multi_method"))
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["report", str(db_path)])
    assert (result.exit_code, result.stdout) == (0, "Wrote report.html\n")
    assert db.report(output="again.html").read_bytes() == (tmp_path / "report.html").read_bytes()


def test_it_never_replaces_a_database(db, db_path):
    db.load(*files("addmul_demo", "model.pte"))
    with pytest.raises(UsageError, match="is a database"):
        db.report(output=db_path)
    assert len(db.models()) == 1


def test_a_failure_leaves_the_old_report(stored, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(UsageError, match="nowhere"):
        stored.report("cnn", baseline="nowhere", output=path)
    monkeypatch.setattr("etdb.report.page.find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install plotly"):
        stored.report("cnn", output=path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
