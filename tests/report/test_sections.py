"""What a reader of the sections on time, fallbacks, memory and accuracy must be able to find."""

import math
import re

import pytest

from etdb.report import charts
from etdb.report.sections.accuracy import accuracy
from etdb.results import Answer
from tests.report.viewer import figures, sections, tables, words

CHARTED = (
    *("time-by-module", "timeline", "iterations", "delegation", "fallbacks", "memory", "size"),
    *("accuracy", "change-from-the-baseline", "history"),
)
OVERFLOW = "overflow_target", "overflow_reference"


def cells(table):
    return {column["name"]: column["cells"] for column in table["columns"]}


def test_fallbacks_without_a_log_say_so_and_how_to_get_one(report_of):
    section = sections(report_of("cnn", "old"))["fallbacks"]
    assert "no partitioner's log is loaded" in words(section)
    assert "etdb.collect_reasons()" in words(section)
    found = tables(section)
    assert all(cells(found.pop("Fixes"))["fix"])
    assert list(found) == ["By cause", "By operator"]
    for table in found.values():
        assert all(reason.startswith("inferred: ") for reason in cells(table)["reason"])
        assert cells(table)["splits"] == ["0→1"]
        assert "leaves delegate 0" in " ".join(table["notes"])


def test_the_reason_column_stays_when_no_reason_is_known(report_of):
    section = sections(report_of("program"))["fallbacks"]
    assert "no reason is known" in words(section)
    assert "load the ETRecord" in words(section)
    assert set(cells(tables(section)["By operator"])["reason"]) == {"unknown"}


def test_a_modules_box_gives_the_own_and_total_time_of_its_row(report_of):
    section = sections(report_of("branches"))["time-by-module"]
    (trace,) = figures(section)["forward"]["data"]
    hover = trace["hovertext"][trace["labels"].index("pre")]
    table = cells(tables(section)["By module"])
    assert list(table)[:4] == ["module", "own_p50_ms", "own_share_pct", "total_p50_ms"]
    assert "own time: &lt;0.001 ms" in hover
    total = float(table["total_p50_ms"][table["module"].index("pre")])
    assert float(re.search(r"total time: ([\d.]+)", hover)[1]) == pytest.approx(total, rel=0.01)


@pytest.mark.parametrize("name", ["methods", "program"])
def test_memory_opens_on_what_is_alive_at_the_peak(report_of, stored, name):
    section = sections(report_of(name))["memory"]
    title, table = next(iter(tables(section).items()))
    alive = stored.memory(name, by="tensor").query("at_peak")
    assert title == "Alive at the peak"
    assert [int(size.replace(",", "")) for size in cells(table)["bytes"]] == alive.bytes.tolist()
    assert None not in cells(table)["name"] + cells(tables(section)["By tensor"])["name"]
    peaks = stored.memory(name, by="instruction").groupby("method").bytes.max()
    for method, peak in peaks.items():
        count = (alive.method == method).sum()
        assert f"{method} peaks at {peak:,} bytes in {count} tensors" in words(section)
    assert peaks[next(iter(figures(section)))] == peaks.max()


def test_a_sum_of_medians_that_is_a_little_off_is_explained(report_of, stored):
    figure = figures(sections(report_of("methods"))["time-by-module"])["decode"]
    drawn = sum(figure["data"][0]["values"])
    whole = stored.latency("methods", by="method").set_index("method").p50_ms["decode"]
    assert 1 < drawn / whole < 1.02
    assert f"the method's is {charts.amount(whole, 'ms')}" in " ".join(figure["notes"])


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("layers.12.attention.rope.apply: mul", "layers.12….rope.apply: mul"),
        ("model.layer.3.attention.output.norm", "…layer.3…ntion.output.norm"),
        ("a_long_name_of_a_model.layers.3.mlp", "…e_of_a_model.layers.3.mlp"),
    ],
)
def test_a_shortened_name_keeps_its_instance(name, label):
    assert charts.text(name, 26) == label


def test_the_accuracy_table_opens_on_the_cause(report_of, stored):
    nodes = stored.accuracy(*OVERFLOW)
    table = cells(tables(sections(report_of(*OVERFLOW))["accuracy"])["By node"])
    (cause,) = nodes.index[nodes.cause]
    assert cause >= 10
    first = [table[name][0] for name in ("node", "verdict", "output_error", "position")]
    assert first == [nodes.node[cause], "cause", "inf", str(cause)]
    differing = (nodes.verdict == "differs").sum()
    assert set(table["verdict"][1:differing]) == {"differs"}


def rows_drawn_in(axis, trace):
    labels = dict(zip(axis["tickvals"], axis["ticktext"], strict=True))
    return [labels.get(height) for height in trace["y"]]


def test_nan_and_infinity_are_drawn_highest(report_of):
    (figure,) = figures(sections(report_of(*OVERFLOW))["accuracy"]).values()
    axis = figure["layout"]["yaxis"]
    agrees, differs, cause = figure["data"][-3:]
    assert rows_drawn_in(axis, cause) == ["NaN or ∞"]
    assert cause["y"] == [max(axis["tickvals"])]
    assert min(differs["y"]) > max(agrees["y"])


@pytest.mark.parametrize("error", [math.nan, 0])
def test_a_difference_without_a_figure_is_drawn_high_and_survives_thinning(stored, error):
    count = 3 * charts.MAX_POINTS
    nodes = stored.accuracy(*OVERFLOW).iloc[[0] * count].reset_index(drop=True)
    nodes = nodes.assign(output_error=0.01)
    nodes.loc[4321, ["output_error", "verdict"]] = error, "differs"
    section = accuracy(Answer(nodes, with_kinds=nodes.assign(_is_non_finite=False)))
    (figure,) = section.blocks[1].views.values()
    agrees, differs = figure.data
    assert differs["x"] == [4321]
    assert rows_drawn_in(figure.layout["yaxis"], differs) == ["differs, no figure"]
    assert differs["y"][0] > max(agrees["y"])


def test_the_largest_change_leads_whichever_way_it_goes(report_of, stored):
    table = tables(sections(report_of("cnn", "old"))["change-from-the-baseline"])["By module"]
    changes = stored.diff("old", "cnn").set_index("module").change_ms
    assert changes.min() < 0 < changes.max()
    assert changes[cells(table)["module"]].abs().is_monotonic_decreasing


@pytest.mark.parametrize("names", [("cnn", "old"), ("methods",), OVERFLOW])
def test_every_figure_is_described_and_says_which_rows_it_shows(report_of, names):
    found = sections(report_of(*names))
    charted = {anchor: figures(found.get(anchor, "")) for anchor in CHARTED}
    assert any(charted.values())
    for anchor, views in charted.items():
        for name, figure in views.items():
            assert figure["description"], anchor
            if anchor not in ("delegation", "size"):  # These show the whole program.
                assert all(str(value) in name for value in figure["where"].values())
                assert figure["where"], anchor


@pytest.mark.chromium
def test_the_columns_that_matter_need_no_scrolling(report_of, view):
    viewer = view(report_of("cnn", "old"))
    wanted = {
        "time-by-module": ("own_p50_ms", "total_p50_ms"),
        "fallbacks": ("splits", "reason"),
        "memory": ("name", "module", "bytes", "shape"),
        "change-from-the-baseline": ("verdict", "change_ms"),
    }
    for anchor, names in wanted.items():
        section = viewer.reach(anchor)
        for name in names:
            box = section.get_by_role("columnheader", name=name, exact=True).bounding_box()
            assert box["x"] + box["width"] <= 1280, (anchor, name)
