"""The report in Chromium. The `view` fixture also fails a test on any request or console error."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.report.viewer import figures, sections, without_values
from tests.support.cases import DATA

pytestmark = pytest.mark.chromium

SHAPES = ".slice, .point"
#: Each piece would be markup to HTML, to a script element or to Plotly.
ODD_NAMES = [
    "</script><!--<img src=x onerror=alert(1)>",
    '<b>x</b><a href="#">%{x}&amp;$y$',
    "a\u2028b'\"\\",
]


@pytest.fixture
def report(stored, tmp_path):
    return lambda name, baseline=None: stored.report(
        name, baseline=baseline, output=tmp_path / "report.html"
    )


def shapes_in(figure):
    traces = [trace for trace in figure["data"] if trace.get("mode") != "lines"]
    return sum(len(trace.get("ids") or trace["x"]) for trace in traces)


@pytest.mark.parametrize(
    ("name", "baseline", "charts"),
    [
        ("cnn", "old", 12),
        ("cycles", None, 9),
        ("device", None, 8),
        ("vela", None, 7),
        ("overflow_target", "overflow_reference", 1),
    ],
)
@pytest.mark.matrix
def test_every_chart_is_drawn_whole(report, view, name, baseline, charts):
    path = report(name, baseline)
    viewer = view(path)
    viewer.reach()
    first = {
        anchor: next(iter(found.values()))
        for anchor, section in sections(path).items()
        if (found := figures(section))
    }
    assert len(first) == charts
    assert ("accuracy" in first) == (name in ("device", "overflow_target"))
    for anchor, figure in first.items():
        plot = viewer.page.locator(f"#{anchor} .plot").first
        assert plot.locator(SHAPES).count() == shapes_in(figure) > 0, anchor
    assert viewer.count("a:not([href^='#']), .modebar-btn") == 0


def test_widths_are_the_times_and_a_click_zooms(report, view, stored):
    viewer = view(report("cnn"))
    viewer.reach("time-by-module")
    boxes = viewer.page.locator("#time-by-module .slice")
    times = stored.latency("cnn", by="operator")
    slowest = times.nlargest(1, "p50_ms").iloc[0]
    box = boxes.filter(has_text=slowest.operator).first
    whole = boxes.first.bounding_box()["width"]
    share = slowest.p50_ms / times.p50_ms.sum()
    assert box.bounding_box()["width"] / whole == pytest.approx(share, abs=0.005)
    box.click()
    viewer.page.locator("#time-by-module .chart-path button").first.wait_for(state="attached")


def test_tables_sort_by_number_filter_and_page(report, view, stored):
    viewer = view(report("cnn"))
    viewer.click("size", "By tensor")
    tensors = stored.size("cnn", by="tensor")
    sizes = [f"{size:,}" for size in sorted(tensors.bytes)]
    assert sizes != sorted(sizes)
    viewer.click("size", "bytes")
    assert viewer.column("size", "bytes") == sizes[::-1][:10]
    viewer.page.click("#size th[aria-sort] button")
    assert viewer.column("size", "bytes") == sizes[:10]
    viewer.click("size", "Next")
    assert viewer.column("size", "bytes") == sizes[10:20]

    viewer.click("size", "module")
    assert viewer.column("size", "module")[0] == min(tensors.module.dropna())

    viewer.page.fill("#size [type=search]", "WEIGHT stem")
    wanted = [name for name in tensors.tensor if "weight" in name and "stem" in name]
    assert sorted(viewer.column("size", "tensor")) == sorted(wanted) != []
    for typed in (sizes[-1], sizes[-1].replace(",", "")):
        viewer.page.fill("#size [type=search]", typed)
        assert sizes[-1] in viewer.column("size", "bytes")
        assert sizes[0] not in viewer.column("size", "bytes")
    viewer.page.fill("#size [type=search]", "no such row")
    assert viewer.texts("#size .count") == ["No rows"]


def test_each_method_can_be_chosen(report, view, stored):
    viewer = view(report("methods"))
    methods = sorted(stored.latency("methods", by="method").method)
    assert viewer.texts("#time-by-module option") == methods
    assert len(methods) > 1
    for method in methods:
        viewer.page.select_option("#time-by-module select", method)
        assert viewer.texts("#time-by-module .slice text")[0].startswith(method)


def test_it_fits_a_narrow_window(report, view):
    viewer = view(report("cnn", "old"), width=400)
    viewer.reach()
    assert viewer.page.evaluate("document.documentElement.scrollWidth") == 400
    widths = viewer.page.locator(".main-svg").evaluate_all("all => all.map(s => s.clientWidth)")
    assert 300 < min(widths) <= max(widths) < 400


def test_the_policy_lets_no_other_script_run(report, view):
    path = report("graph")
    path.write_bytes(path.read_bytes().replace(b"<main>", b"<main><script>ran = 1</script>", 1))
    viewer = view(path)
    assert viewer.page.evaluate("typeof ran") == "undefined"
    assert "Content Security Policy" in viewer.problems.pop()


def rename(path, old, new):
    """Change a word in every text of a database, as if the model had been written with it."""
    with closing(sqlite3.connect(path)) as connection, connection:
        columns = connection.execute(
            "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c "
            "where t.type = 'table' and c.type = 'TEXT'"
        )
        for table, column in columns.fetchall():
            word = f'iif(json_valid("{column}"), :in_json, :new)'
            change = f'update "{table}" set "{column}" = replace("{column}", :old, {word})'
            connection.execute(change, {"old": old, "new": new, "in_json": json.dumps(new)[1:-1]})


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text(db, db_path, tmp_path, view, name):
    db.load(*without_values("cnn_xnnpack"), model="the_model")
    modules = db.fallbacks().module
    for old in ("the_model", "forward", "XnnpackBackend", modules[0]):
        rename(db_path, old, name)
    viewer = view(db.report(baseline=name, output=tmp_path / "report.html"))
    shown = name.replace("\u2028", "\\u2028")
    assert viewer.page.title().startswith(shown)
    assert shown in viewer.texts(".finding")[0]
    assert shown in viewer.column("fallbacks", "module")
    assert shown in viewer.texts("#timeline .legend span")
    assert viewer.texts("#time-by-module .slice tspan.line")[0] == shown
    assert shown in viewer.texts("#timeline .bartext")
    assert viewer.hover("#time-by-module .slice")[0] == shown
    assert f"module: {shown}" in viewer.hover("#fallbacks .point")
    ticks = viewer.texts("#change-from-the-baseline .ytick")
    assert any(tick.endswith(shown[-30:]) for tick in ticks)
    assert viewer.count("main :is(img, a[href='#'], b)") == 0


def test_a_causes_name_stays_text(db, db_path, tmp_path, view):
    for side in ("target", "reference"):
        db.load(DATA / "msprobe" / "two_steps" / side, model=side)
    name = "<i>%{y}&lt;</i>"
    rename(db_path, "Functional.linear", name)
    viewer = view(db.report("target", baseline="reference", output=tmp_path / "report.html"))
    assert viewer.texts("#accuracy .annotation-text") == [f"cause: {name}.2.forward"]
    assert name in viewer.texts("#accuracy .verdict p")[0]
