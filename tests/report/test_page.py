"""The page around the charts, by mouse, keyboard and touch: menu, tables, theme and printing."""

import pytest
from playwright.sync_api import expect

from tests.support.cases import DATA, files

pytestmark = pytest.mark.chromium

WAITING = "[aria-busy=true]"
THEME = "document.documentElement.dataset.theme"


@pytest.fixture(scope="module")
def cnn(stored, tmp_path_factory):
    return stored.report("cnn", output=tmp_path_factory.mktemp("page") / "report.html")


def swipe(page, x, y, *, across):
    tools = page.context.new_cdp_session(page)
    steps = [("touchMove", [{"x": x + across * step / 8, "y": y}]) for step in range(1, 9)]
    for kind, points in [("touchStart", [{"x": x, "y": y}]), *steps, ("touchEnd", [])]:
        tools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def test_a_section_is_drawn_when_it_is_reached(cnn, view):
    page = view(cnn, width=390).page
    assert page.evaluate("typeof Plotly") == "undefined"
    assert page.locator("td").count() == 0
    link = page.locator("nav").get_by_role("link", name="Size", exact=True)
    link.click()
    expect(page.locator("#size .slice").first).to_be_visible()
    expect(page.locator(f"#size {WAITING}")).to_have_count(0)
    expect(link).to_have_attribute("aria-current", "true")
    bar = page.locator("body > nav").bounding_box()
    assert page.locator("#size").bounding_box()["y"] == pytest.approx(bar["height"], abs=2)
    assert page.locator(f"#timeline {WAITING}").count() > 0

    page.locator("#timeline").evaluate("section => section.scrollIntoView()")
    expect(page.locator("#timeline .point").first).to_be_attached()


def test_an_empty_sections_reason_unfolds(cnn, view):
    page = view(cnn).page
    reason = page.locator("#change-from-the-baseline .missing")
    expect(reason).to_be_hidden()
    page.locator("#empty > summary").press("Enter")
    expect(reason).to_be_visible()


def test_tables_follow_the_charts_menu(stored, view, tmp_path):
    viewer = view(stored.report("methods", output=tmp_path / "report.html"))
    section = viewer.reach("time-by-module")
    viewer.click("time-by-module", "By operator")
    operators = stored.latency("methods", by="operator")
    for method, rows in reversed(list(operators.groupby("method"))):
        section.locator("select").select_option(method)
        expect(section.locator(".scope")).to_have_text(f"Only {method}")
        assert set(viewer.column("time-by-module", "method")) == {method}
        assert viewer.texts("#time-by-module .count")[0].endswith(f" of {len(rows)}")
    viewer.click("time-by-module", "By method")
    assert set(viewer.column("time-by-module", "method")) == set(operators.method)

    viewer.click("time-by-module", "By operator")
    section.get_by_role("checkbox").uncheck()
    assert viewer.texts("#time-by-module .count")[0].endswith(f" of {len(operators)}")


def test_the_menu_and_its_tables_answer_keys_and_taps(stored, view, tmp_path):
    viewer = view(stored.report("methods", output=tmp_path / "report.html"), width=390, touch=True)
    section = viewer.reach("time-by-module")
    section.locator("select").press("ArrowDown")
    expect(section.locator(".scope")).to_have_text("Only encode")
    assert set(viewer.column("time-by-module", "method")) == {"encode"}
    section.locator(".scope").tap()
    assert {"encode", "decode"} <= set(viewer.column("time-by-module", "method"))
    section.get_by_role("checkbox").press("Space")
    assert set(viewer.column("time-by-module", "method")) == {"encode"}
    viewer.page.get_by_role("button", name="Dark theme").tap()
    assert viewer.page.evaluate(THEME) == "dark"


def test_a_command_in_a_charts_note_is_shown_as_code(db, view, tmp_path):
    db.load(*files("addmul_demo", "model.pte"), model="program")
    db.load(DATA / "msprobe" / "overflow" / "target", model="values")
    viewer = view(db.report("program", compare="values", output=tmp_path / "report.html"))
    assert "etdb delegation" in viewer.texts("#builds .figure-notes code")


def test_a_table_is_used_by_keyboard(cnn, view, stored):
    viewer = view(cnn)
    page, section = viewer.page, viewer.page.locator("#size")
    focused = page.locator(":focus")

    def tab_to(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if focused.text_content() == text:
                return
        pytest.fail(f"Tab does not reach {text}")

    page.locator("nav").get_by_role("link", name="Size", exact=True).press("Enter")
    expect(section.locator(WAITING)).to_have_count(0)
    tab_to("By tensor")
    page.keyboard.press("Enter")
    tab_to("bytes")
    page.keyboard.press("Space")
    sizes = [f"{size:,}" for size in sorted(stored.size("cnn", by="tensor").bytes, reverse=True)]
    assert viewer.column("size", "bytes") == sizes[:10]
    tab_to("Next")
    for _ in range(len(sizes) // 10 + 2):
        page.keyboard.press("Enter")
    assert viewer.column("size", "bytes") == sizes[(len(sizes) - 1) // 10 * 10 :]
    expect(focused).to_have_text("Next")


def test_tab_does_not_skip_what_is_not_drawn_yet(cnn, view):
    page = view(cnn, width=390).page
    page.locator("#findings summary").last.focus()
    first = page.locator("section > [style*=reserved]").first
    page.keyboard.press("Tab")
    assert first.evaluate("holder => holder.contains(document.activeElement)")
    expect(first).not_to_have_attribute("aria-busy", "true")


def test_on_a_phone_the_menu_and_tables_scroll_and_names_stay(cnn, view):
    viewer = view(cnn, width=390, touch=True)
    page = viewer.page
    before, after = page.locator("nav .before"), page.locator("nav .after")
    expect(after).to_be_visible()
    expect(before).to_be_hidden()
    after.tap()
    expect(before).to_be_visible()

    section = viewer.reach("time-by-module")
    section.get_by_role("button", name="By operator", exact=True).tap()
    frame, name = section.locator(".table-frame"), section.locator("td.name").first
    assert viewer.texts("#time-by-module th.name") == ["operator"]
    expect(frame).to_have_attribute("data-more-after", "")
    name.scroll_into_view_if_needed()
    swipe(page, 350, name.bounding_box()["y"] + 10, across=-300)
    page.wait_for_function(
        "() => document.querySelector('#time-by-module .scroll').scrollLeft > 200"
    )
    box = name.bounding_box()
    assert 0 < box["x"] < box["x"] + box["width"] < 390 * 0.55
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def contrast(page, text, ground):
    """The contrast of two of the theme's colours, as WCAG defines it."""

    def luminance(name):
        colour = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        channels = (value / 255 for value in bytes.fromhex(colour[1:]))
        r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05

    darker, lighter = sorted([luminance(text), luminance(ground)])
    return lighter / darker


def test_the_theme_follows_the_system_and_its_button(cnn, view):
    page = view(cnn, dark=True).page
    button, body = page.get_by_role("button", name="Dark theme"), page.locator("body")
    for is_dark, paper in [("true", "rgb(20, 24, 29)"), ("false", "rgb(255, 255, 255)")]:
        expect(button).to_have_attribute("aria-pressed", is_dark)
        expect(body).to_have_css("background-color", paper)
        for text in ("ink", "faint", "accent", "warning", "danger"):
            assert min(contrast(page, text, "paper"), contrast(page, text, "wash")) >= 4.5, text
        button.press("Enter")
    page.emulate_media(color_scheme="light")
    expect(button).to_have_attribute("aria-pressed", "false")


def test_the_print_keys_wait_until_everything_is_drawn(cnn, view):
    page = view(cnn, width=390).page
    count = f"document.querySelectorAll('{WAITING}').length"
    assert page.evaluate(count) > 0
    page.evaluate(f"() => {{ window.print = () => (window.leftAtPrint = [{count}]) }}")
    page.keyboard.press("Control+p")
    assert page.wait_for_function("() => window.leftAtPrint").json_value() == [0]


def test_paper_gets_the_charts_in_light_colours_and_tables_that_fit(cnn, view):
    page = view(cnn, dark=True).page
    state = f"[{THEME}, document.querySelector('#empty').open]"
    page.evaluate(f"addEventListener('beforeprint', () => (window.printed = {state}))")
    page.pdf()
    assert page.evaluate("printed") == ["light", True]
    assert page.evaluate(state) == ["dark", False]
    page.emulate_media(media="print")
    assert page.locator("#size .plot").bounding_box()["height"] > 50
    assert page.locator(".pager[data-unprinted]").count() > 0
    assert max(table.bounding_box()["width"] for table in page.locator("table").all()) <= 700
