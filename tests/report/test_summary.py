"""The summary's figures against the commands', and the line of sections that have nothing."""

import re

import pytest

from etdb.findings.finding import rounded_bytes
from etdb.text.numbers import quantity
from tests.report.viewer import sections, words
from tests.support.cases import files
from tests.support.retimed import retimed


def metrics(path):
    """Each metric's basis, value and lines, by its name."""
    found = re.findall(
        r'<div class="metric [^>]*><h3>(.*?)</h3>(.*?)</div>', sections(path)["summary"]
    )
    return {words(name): [words(p) for p in rest.split("</p>")[:-1]] for name, rest in found}


def test_the_figures_are_the_commands(report_of, stored):
    found = metrics(report_of("cnn"))
    time = stored.latency("cnn", by="method").iloc[0]
    calls = f"forward, median of {time['count']} calls"
    assert found["Time"] == ["measured", quantity(time.p50_ms, "ms"), calls]
    size = len(stored.program("cnn"))
    assert found["Size"] == ["measured", rounded_bytes(size), f"{size:,} bytes"]
    ram = stored.memory("cnn", by="part").bytes.sum()
    assert found["RAM"] == ["estimated", rounded_bytes(ram), "no run measured it"]
    _, inside, outside = stored.delegation("cnn").iloc[-1]
    share = f"{100 * inside / (inside + outside):.0f}%"
    assert found["Delegated"][1:3] == [share, f"{inside} of {inside + outside} nodes"]


def test_an_estimate_is_labelled_and_its_warning_is_given_once(report_of):
    basis, value, *_ = metrics(report_of("vela"))["Time"]
    assert (basis, value.split()[-1]) == ("estimated", "cycles")
    found = sections(report_of("vela"))
    assert "estimate, not a measurement" in words(found["summary"])
    assert "estimate, not a measurement" not in words(found["findings"])


@pytest.mark.parametrize(
    ("name", "metric", "remedy"),
    [
        ("graph", "Time", "ETDump"),
        ("dump", "Size", ".pte"),
        ("dump", "RAM", ".pte"),
        ("dump", "Delegated", "ETRecord"),
    ],
)
def test_an_unknown_figure_says_what_to_load(report_of, name, metric, remedy):
    basis, value, reason = metrics(report_of(name))[metric]
    assert (basis, value) == ("unknown", "?")
    assert remedy in reason


def test_a_stopped_clock_gives_no_time(db, tmp_path):
    db.load(retimed("cnn_xnnpack", (0, 0, 0)))
    found = metrics(db.report(output=tmp_path / "report.html"))
    assert found["Time"] == ["unknown", "?", "the run's clock never advanced"]


def test_a_comparison_with_no_figures_joins_the_empty_sections(report_of):
    found = sections(report_of("overflow_target", "overflow_reference"))
    for anchor in ("builds", "change-from-the-baseline"):
        assert re.search('class="missing">[^<]*load[^<]*ETDump of each', found[anchor])


def test_a_size_without_the_weights_is_a_lower_bound(db, tmp_path):
    db.load(*files("external_weights", "model.pte"))
    basis, value, *lines = metrics(db.report(output=tmp_path / "report.html"))["Size"]
    assert (basis, value[0]) == ("lower bound", "≥")
    assert "load the .ptd" in lines[-1]


def test_the_verdict_is_the_worst_finding(report_of):
    wrong = words(sections(report_of("overflow_target", "overflow_reference"))["summary"])
    assert "The model gives wrong output. 1 finding needs action." in wrong
    unchecked = words(sections(report_of("graph"))["summary"])
    assert "Nothing needs action.Not checked: the time of each layer;" in unchecked


def test_empty_sections_share_a_line_and_are_not_in_the_menu(report_of):
    text = report_of("graph").read_text(encoding="utf-8")
    line, reasons = re.search(
        r'id="empty"><summary>(.*?)</summary>(.*?)</main>', text, re.S
    ).groups()
    titles = re.findall("<h2>(.*?)</h2>", reasons)
    assert {"Timeline", "Size"} < set(titles)
    assert line == f"Nothing to show for: {', '.join(titles)}"
    menu = re.findall(r'href="#([\w-]+)"', re.search("<nav.*?</nav>", text)[0])
    assert menu == list(sections(report_of("graph")))[: -len(titles)]


def test_a_finding_about_a_module_links_to_the_graph_if_there_is_one(report_of, stored):
    found = sections(report_of("cnn"))["findings"]
    rows = stored.findings("cnn")
    assert sorted(map(int, re.findall(r'id="finding-(\d+)"', found))) == [*range(1, len(rows) + 1)]
    assert sorted(re.findall('data-module="(.*?)"', found)) == sorted(rows.module.dropna()) != []
    assert "#graph" not in sections(report_of("overflow_target", "overflow_reference"))["findings"]
