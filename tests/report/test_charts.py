"""Charts in Chromium: by keyboard, mouse and touch, at a phone's width, and in the dark theme."""

import re
from itertools import pairwise

import pandas as pd
import pytest
from playwright.sync_api import expect

from etdb.report import charts, colours
from etdb.report.colours import BLUE, INK, ORANGE, RED, Mark, Palette, pale
from etdb.report.icicle import Leaf, icicle
from etdb.report.page import page
from etdb.report.parts import Chart, Figure, Section

pytestmark = pytest.mark.chromium

NAMES = [f"model.layers.{index}.self_attention.query_projection" for index in range(4)]
ODD_NAME = "<b>x</b>&amp;%{y}$"
FILLS = [value for name, value in vars(colours).items() if name.isupper() and value[0] == "#"]
DEEP = "a.b.c.d.e.f.g.h.i.j"


def hovers(*texts):
    return {
        "hovertext": [charts.hover(title, [fact]) for title, fact in texts],
        "hoverinfo": "text",
    }


def tree():
    leaves = [
        Leaf(f"layers.{layer}.{module}", f"{name}_{layer}", amount * scale, kind, ())
        for layer, scale in enumerate([40, 1])
        for module, name, amount, kind in [
            ("mlp", "up", 3, "CPU"),
            ("mlp", "down", 2, "XnnpackBackend"),
            ("attention", "softmax", 1, "CPU"),
        ]
    ]
    return icicle("forward", leaves, "ms", Palette())


def deep_tree():
    modules = [DEEP[:end] for end in range(1, len(DEEP) + 1, 2)]
    return icicle("deep", [Leaf(name, "add", 1, "CPU", ()) for name in modules], "ms", Palette())


def bars(method):
    sizes = [40_000_000, 30_000_000, 20_000_000, 1_000]
    texts = hovers(
        *((name, f"{size:,} in {method}") for name, size in zip(NAMES, sizes, strict=True))
    )
    layout = charts.bar_layout(NAMES, "bytes", barmode="stack")
    layout["xaxis"]["dtick"] = 5_000_000
    traces = [charts.bars(sizes, colour, **texts) for colour in (BLUE, ORANGE)]
    return Figure(traces, layout, where={"method": method}, description="Bytes by layer.")


def points():
    def trace(places, symbol):
        texts = hovers(*((ODD_NAME if x == 0 else f"run {x}", f"{10**x} ms") for x in places))
        heights = [10**x for x in places]
        return charts.lines(places, heights, mode="markers", marker={"symbol": symbol}, **texts)

    title = "a title that is far too long for a telephone's screen, unless it is put on two lines"
    return Figure(
        [charts.level(0, 4, 50), trace([0, 2, 4], "circle"), trace([1, 3], "diamond")],
        charts.layout(240, xaxis=charts.axis(title), yaxis=charts.axis("ms", type="log")),
        {"plain": BLUE, "run": Mark(BLUE, "circle"), "doubt": Mark(RED, "diamond-open")}
        | {"median": Mark(INK, "dot")},
    )


def lanes():
    events = [("method", 0, 0, 100), ("conv", 1, 0, 30), ("linear", 1, 30, 69), ("add", 1, 99, 1)]
    _, rows, starts, lengths = map(list, zip(*events, strict=True))
    texts = hovers(*((name, f"{length} ms") for name, _, _, length in events))
    down = {"visible": False, "fixedrange": True, "range": [1.5, -0.5]}
    layout = charts.layout(170, barmode="overlay", xaxis=charts.axis("ms"), yaxis=down)
    return Figure([charts.bars(lengths, BLUE, base=starts, **texts) | {"y": rows}], layout)


def palette():
    fills = [*FILLS, *map(pale, FILLS)]
    trace = charts.bars([1] * len(fills), fills, text=["white"] * len(fills), textposition="inside")
    return Figure([trace], charts.bar_layout(fills, "one"))


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    """A report with a small chart of each kind."""
    views = {
        "Tree": {"forward": tree()},
        "Bars": {"forward": bars("forward"), "encode": bars("encode")},
        "Points": {"forward": points()},
        "Lanes": {"forward": lanes()},
        "Deep": {"forward": deep_tree()},
        "Palette": {"forward": palette()},
    }
    sections = [Section(title, "", [Chart(figures)]) for title, figures in views.items()]
    path = tmp_path_factory.mktemp("gallery") / "report.html"
    path.write_text("".join(page("gallery", None, sections)), encoding="utf-8")
    return path


class Plot:
    """One section's chart, and a user's hands."""

    def __init__(self, viewer, anchor):
        self.page = viewer.page
        self.find = viewer.reach(anchor).locator
        self.plot, self.tip = self.find("[role=application]"), self.find(".chart-tip")

    def press(self, keys, title):
        """Press keys, and check which mark is then shown and announced."""
        for key in keys.split():
            self.plot.press(key)
        expect(self.tip.locator("strong")).to_have_text(title)
        expect(self.tip).to_be_visible()
        assert self.find("[role=status]").text_content().startswith(f"{title}. ")

    def expect_path(self, *labels):
        expect(self.find(".chart-path :is(button, strong)")).to_have_text(list(labels))

    def span(self):
        return self.plot.evaluate("plot => plot.layout.xaxis.range")

    def tap(self, shape):
        self.page.touchscreen.tap(*middle(shape))

    def swipe(self, across, down):
        x, y = middle(self.plot)
        session = self.page.context.new_cdp_session(self.page)
        for step in range(11):
            finger = {"x": x + across * step / 10, "y": y + down * step / 10}
            kind = "touchMove" if step else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def middle(shape):
    box = shape.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def boxes(shapes):
    return shapes.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def contrast(first, second):
    """WCAG's contrast ratio of two CSS colours of the form rgb(1, 2, 3)."""

    def luminance(colour):
        levels = [int(level) / 255 for level in colour[4:-1].split(",")]
        linear = [x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in levels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    low, high = sorted(map(luminance, (first, second)))
    return high / low


def test_the_keyboard_reaches_every_mark(gallery, view):
    viewer = view(gallery)
    chart = Plot(viewer, "bars")
    chart.find("select").focus()
    viewer.page.keyboard.press("Tab")
    named = viewer.page.get_by_role("application", name="Bars, forward. Bytes by layer.")
    expect(named).to_be_focused()
    expect(named).to_have_attribute("aria-roledescription", "bar chart")
    expect(chart.tip).to_contain_text("Arrow keys move")
    chart.press("ArrowDown", NAMES[1])
    expect(chart.find("[role=status]")).to_have_text(f"{NAMES[1]}. 30,000,000 in forward. 2 of 4")
    ring, (first, second) = boxes(chart.find(".chart-ring"))[0], boxes(chart.find(".point"))[1::4]
    assert (ring["left"], ring["right"], ring["top"]) == pytest.approx(
        (first["left"], second["right"], first["top"]), abs=2
    )
    chart.press("End ArrowDown ArrowRight", NAMES[3])
    chart.plot.press("Escape")
    expect(chart.tip).to_be_hidden()

    chart = Plot(viewer, "points")
    chart.press("Home", ODD_NAME)
    chart.press("ArrowRight ArrowRight ArrowRight", "run 3")
    last = chart.find(".point").last
    assert middle(chart.find(".chart-ring")) == pytest.approx(middle(last), abs=1)

    chart = Plot(viewer, "lanes")
    chart.press("ArrowDown", "linear")
    chart.press("ArrowRight Enter", "add")
    assert chart.span() == pytest.approx([98.8, 100], abs=0.2)
    chart.press("ArrowLeft ArrowLeft", "conv")
    assert chart.span()[1] < 30
    chart.press("Escape ArrowUp", "method")
    assert chart.span() == pytest.approx([0, 100], abs=6)


def test_an_icicle_zooms_by_keyboard(gallery, view):
    viewer = view(gallery)
    chart = Plot(viewer, "tree")
    expect(chart.plot).to_have_accessible_name(
        "Tree. 246 ms in all, by module. The largest part is layers, with 246 ms."
    )
    chart.press("ArrowDown ArrowDown ArrowRight ArrowDown", "layers.1.mlp")
    chart.press("Enter", "layers.1.mlp")
    chart.expect_path("forward", "layers", "layers.1", "mlp")
    chart.press("ArrowDown End Escape", "down_1")
    chart.expect_path("forward", "layers", "layers.1")

    # A box below the last row is brought into view, and does not hold the zoom there.
    chart = Plot(viewer, "deep")
    chart.press("ArrowDown " * 9, DEEP[:-2])
    chart.expect_path("deep", "a", "b")
    chart.press("Escape Escape", "a")
    chart.expect_path("deep")


def test_zooming_by_mouse_labels_the_way_back_and_the_widened_boxes(gallery, view):
    viewer = view(gallery)
    chart = Plot(viewer, "tree")
    assert "3 ms" not in viewer.texts("#tree .slice tspan.line")
    narrow = next(box for box in boxes(chart.find(".slice path")) if 20 < box["width"] < 26)
    viewer.page.mouse.click(narrow["x"] + 10, narrow["y"] + 10)
    chart.expect_path("forward", "layers", "layers.1", "mlp")
    assert viewer.texts("#tree .slice tspan.line") == [
        *("mlp", "5 ms", "up_1", "3 ms", "down_1", "2 ms")
    ]
    viewer.page.emulate_media(color_scheme="dark")
    viewer.page.set_viewport_size({"width": 800, "height": 900})
    expect(chart.find(".main-svg").first).to_have_attribute(
        "width", str(int(chart.plot.bounding_box()["width"]))
    )
    chart.expect_path("forward", "layers", "layers.1", "mlp")
    viewer.page.mouse.click(*middle(chart.find(".slice").first))
    chart.expect_path("forward", "layers", "layers.1")
    viewer.click("tree", "forward")
    chart.expect_path("forward")

    chart = Plot(viewer, "lanes")
    whole, (x, y) = chart.span(), middle(chart.plot)
    viewer.page.mouse.move(x, y)
    viewer.page.mouse.down()
    viewer.page.mouse.move(x + 100, y, steps=3)
    viewer.page.mouse.up()
    expect(chart.find(".zoomed")).to_be_visible()
    assert 40 < chart.span()[0] < chart.span()[1] < 75
    viewer.page.mouse.dblclick(x, y)
    expect(chart.find(".zoomed")).to_be_hidden()
    assert chart.span() == whole


def test_a_tap_shows_the_amount_and_a_swipe_scrolls(gallery, view):
    viewer = view(gallery, width=390, touch=True)
    chart = Plot(viewer, "tree")
    chart.tap(chart.find(".slice", has_text="mlp").first)
    expect(chart.tip).to_contain_text("layers.0.mlp200 ms")
    chart.expect_path("forward")
    chart.tap(chart.find(".slice", has_text="mlp").first)
    chart.expect_path("forward", "layers", "layers.0", "mlp")

    for anchor, shape, amount in [("bars", 3, "1,000 in"), ("points", 1, "100 ms")]:
        chart = Plot(viewer, anchor)
        chart.tap(chart.find(".point").nth(shape))
        expect(chart.tip).to_contain_text(amount)
        (tip,) = boxes(chart.tip)
        assert 0 <= tip["left"] < tip["right"] <= 390
    chart.find("h2").tap()
    expect(chart.tip).to_be_hidden()

    chart = Plot(viewer, "lanes")
    chart.find("[aria-label='Zoom in']").tap()
    expect(chart.find(".zoomed")).to_be_visible()
    before = chart.span()
    chart.swipe(-100, 0)
    assert chart.span()[0] > before[0] + 10

    for anchor in ("tree", "bars", "points", "lanes"):
        chart = Plot(viewer, anchor)
        start = viewer.page.evaluate("scrollY")
        chart.swipe(0, -60)
        assert viewer.page.evaluate("scrollY") > start + 20, anchor
        expect(chart.tip).to_be_hidden()


def test_labels_keep_apart_on_a_phone(gallery, view):
    viewer = view(gallery, width=390)
    chart = Plot(viewer, "bars")
    ticks = boxes(chart.find(".xtick text:visible"))
    assert 2 <= len(ticks) < chart.find(".xtick").count()
    assert all(left["right"] + 5 < right["left"] for left, right in pairwise(ticks))
    assert viewer.texts("#bars .annotation-text") == NAMES
    names, shapes = boxes(chart.find(".annotation-text")), boxes(chart.find(".point"))[:4]
    rows = [box for pair in zip(names, shapes, strict=True) for box in pair]
    assert all(upper["bottom"] <= lower["top"] + 1 for upper, lower in pairwise(rows))
    assert shapes[0]["width"] > 140
    (title,) = boxes(Plot(viewer, "points").find(".xtitle"))
    assert 0 < title["left"] < title["right"] < 390


def test_a_legend_shows_each_marks_shape(gallery, view):
    paths = Plot(view(gallery), "points").find(".legend path")
    drawn = paths.evaluate_all("all => all.map(p => ['d', 'fill'].map(a => p.getAttribute(a)))")
    assert len({outline for outline, _ in drawn}) == 4
    assert [fill for _, fill in drawn] == [BLUE, BLUE, "none", "none"]


def test_colours_follow_the_theme_and_stay_readable(gallery, view):
    viewer = view(gallery)
    chart = Plot(viewer, "palette")

    def fills(selector):
        return chart.find(selector).evaluate_all("all => all.map(e => getComputedStyle(e).fill)")

    for scheme in ("light", "dark"):
        viewer.page.emulate_media(color_scheme=scheme)
        expect(viewer.page.locator("html")).to_have_attribute("data-theme", scheme)
        paper = viewer.page.evaluate("getComputedStyle(document.body).backgroundColor")
        expect(chart.find(".main-svg").first).to_have_css("background-color", paper)
        assert min(contrast(ink, paper) for ink in fills(".xtick text, .xtitle")) > 7
        shapes = fills(".point path")
        assert min(map(contrast, shapes, fills(".bartext"))) >= 4.5
        assert len(set(shapes)) == 2 * len(FILLS)
    against_paper = [contrast(fill, paper) for fill in shapes]
    full, faded = against_paper[: len(FILLS)], against_paper[len(FILLS) :]
    assert min(full) > 4.5
    assert all(1.5 < weak < strong for weak, strong in zip(faded, full, strict=True))
    assert set(viewer.texts("#palette .bartext")) == {"white"}


def test_the_menu_says_which_rows_it_shows(gallery, view):
    viewer = view(gallery)
    chart = Plot(viewer, "bars")
    viewer.page.evaluate("addEventListener('viewchange', e => window.where = e.detail.where)")
    chart.find("select").select_option("encode")
    assert viewer.page.evaluate("where") == {"method": "encode"}
    chart.press("Home", NAMES[0])
    expect(chart.tip).to_contain_text("in encode")


def test_a_hover_label_separates_bytes_and_keeps_a_long_facts_name():
    rows = pd.DataFrame({"name": ["add"], "bytes": [1234567], "reason": ["x" * 500 + " at last"]})
    (label,) = charts.hovers(rows, "name", ["bytes", "reason"])["hovertext"]
    assert re.fullmatch(r"<b>add</b><br>bytes: 1,234,567<br>reason: x{1,70}…x{1,70} at last", label)
