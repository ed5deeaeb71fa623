"""The report's graph, in a browser: by mouse, keyboard and touch."""

import re

import pytest
from playwright.sync_api import expect

import etdb
from tests.report.test_browser import ODD_NAMES, rename
from tests.report.viewer import without_values
from tests.support.exports import build
from tests.support.phased import load_chat
from tests.support.repeated_blocks import ThreeLayers

#: Arranges a method's graph with more and more of it open, and lists what is wrong in any of them.
FAULTS = """async (holder) => {
  const faults = [];
  const counts = {edges: 0, paths: 0};
  const inside = ([x, y], box, margin) =>
    x > box.x + margin && x < box.x + box.width - margin &&
    y > box.y + margin && y < box.y + box.height - margin;
  for (const {packed} of JSON.parse(holder.firstElementChild.textContent).methods) {
    const graph = await MethodGraph.unpack(packed);
    const folding = new GraphFolding(graph);
    let shown;
    for (const group of graph.nodes.filter((node) => node.isGroup)) {
      folding.setFolded(group, false);
      shown = new GraphArrangement(graph, folding);
      const within = (parent) => parent.children.map((child) => shown.boxes.get(child));
      for (const a of shown.boxes.values()) {
        const around = shown.boxes.get(a.node.parent) ?? {...shown, x: 0, y: 0};
        const corners = [[a.x, a.y], [a.x + a.width, a.y + a.height]];
        if (!corners.every((at) => inside(at, around, 0))) faults.push(`${a.node.name} juts out`);
        for (const b of within(a.node.parent)) {
          const meet = a.x < b.x + b.width && b.x < a.x + a.width &&
                       a.y < b.y + b.height && b.y < a.y + a.height;
          if (a !== b && meet) faults.push(`${a.node.name} overlaps ${b.node.name}`);
        }
      }
      for (const edge of shown.edges) {
        counts.edges++;
        const hit = within(edge.group).find((box) => edge.points.some((at) => inside(at, box, 1)));
        if (hit) faults.push(`an edge crosses ${hit.node.name}`);
      }
    }
    // With all open, an unbroken line leads from each value's producer to each of its readers.
    const touch = ([x, y], [u, v]) => Math.hypot(x - u, y - v) < 0.01;
    for (const value of graph.values) {
      const edges = shown.edges.filter(({values}) => values.includes(value));
      const reached = new Set(edges.filter(({from}) => from === value.node));
      for (const {points} of reached) {
        edges.filter((next) => touch(points.at(-1), next.points[0])).forEach((e) => reached.add(e));
      }
      for (const reader of value.readers) {
        counts.paths++;
        const arrives = [...reached].some(({to}) => to === reader);
        if (!arrives) faults.push(`no line from ${value.node.name} to ${reader.name}`);
      }
    }
  }
  return {faults: [...new Set(faults)], ...counts};
}"""


class Graph:
    def __init__(self, viewer):
        viewer.reach("graph")
        self.page = viewer.page
        self.section = self.page.locator("#graph")
        self.tree = self.section.get_by_role("tree")
        self.details = self.section.locator(".graph-details")
        self.title = self.details.locator("h3")
        self.selected = self.tree.get_by_role("treeitem", selected=True)
        self.search = self.section.get_by_label("Find in the graph")
        self.page.emulate_media(reduced_motion="reduce")

    def box(self, name):
        label = f"[aria-label='{name}'], [aria-label^='{name},']"
        return self.tree.locator(label)

    def find(self, words):
        self.search.fill(words)
        self.search.press("Enter")

    def closed(self, name):
        """Bring a module into view, closed and not selected, whatever the first view opened."""
        self.find(name)
        if self.box(name).get_attribute("aria-expanded") == "true":
            self.tree.press("Enter")
        self.tree.press("Escape")
        return self.box(name)

    def click(self, button):
        self.section.get_by_role("button", name=button, exact=True).click()

    def fact(self, name):
        return self.details.locator(f"dt:text-is('{name}') + dd")

    def camera(self):
        """The scale, and where the graph's corner is in the viewport."""
        return self.tree.locator(".scene").evaluate(
            "scene => { const {a, e, f} = scene.getCTM(); return [a, e, f]; }"
        )

    def middle(self):
        box = self.tree.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def scroll(self):
        return self.page.evaluate("scrollY")

    def swipe(self, *fingers):
        """Move each finger from (x, y) by (dx, dy), measured from the graph's middle."""
        tools, (left, top) = self.page.context.new_cdp_session(self.page), self.middle()
        for step in range(9):
            points = [
                {"id": i, "x": left + x + dx * step / 8, "y": top + y + dy * step / 8}
                for i, (x, y, dx, dy) in enumerate(fingers)
            ]
            kind = "touchMove" if step else "touchStart"
            tools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            self.page.evaluate("new Promise(requestAnimationFrame)")
        tools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.fixture(scope="module")
def reports(tmp_path_factory, stored):
    folder = tmp_path_factory.mktemp("graphs")
    paths = {}
    with etdb.connect(folder / "layers.etdb") as db:
        built = build(ThreeLayers, "portable")
        db.load(built.record, built.program, built.dump, model="m")
        paths["layers"] = db.report(output=folder / "layers.html")
    with etdb.connect(folder / "chat.etdb") as db:
        paths["chat"] = load_chat(db).report(output=folder / "chat.html")
    for model in ("cnn", "methods", "branches"):
        paths[model] = stored.report(model, output=folder / f"{model}.html")
    return paths


@pytest.fixture
def show(reports, view):
    return lambda name, **options: Graph(view(reports[name], **options))


@pytest.mark.parametrize("name", ["layers", "chat", "branches"])
def test_open_groups_make_room_and_keep_every_edge(show, name):
    found = show(name).section.locator(".graph").evaluate(FAULTS)
    assert found["faults"] == []
    assert min(found["edges"], found["paths"]) > 5


def test_the_first_view_is_readable_and_shows_one_instance(show):
    graph = show("layers")
    expect(graph.box("layers.0.fc1")).to_be_in_viewport()
    expect(graph.box("layers.1")).to_have_count(0)
    assert graph.camera()[0] > 0.7


def test_a_mouse_opens_and_closes_a_module_in_place(show):
    graph = show("chat")
    module = graph.closed("layers.0.feed_forward")
    module.click()
    expect(graph.title).to_have_text("layers.0.feed_forward")
    expect(module).to_have_attribute("aria-expanded", "false")
    module.locator("[data-action=toggle]").click()
    expect(graph.box("layers.0.feed_forward.w1")).to_be_in_viewport()
    module.locator("[data-action=toggle]").click()
    expect(graph.box("layers.0.feed_forward.w1")).to_have_count(0)
    module.dblclick()
    expect(module).to_have_attribute("aria-expanded", "true")


def test_opening_a_wide_module_zooms_out_but_stays_readable(show):
    graph = show("chat", width=390)
    module = graph.closed("layers.0.attention")
    scale = graph.camera()[0]
    module.locator("[data-action=toggle]").click()
    assert 0.7 < graph.camera()[0] < scale


def test_another_instance_keeps_the_place_and_all_can_be_shown(show):
    graph = show("layers")
    graph.closed("layers.0.fc1").click()
    graph.tree.locator("[data-action=next]").click()
    expect(graph.title).to_have_text("layers.1.fc1")
    graph.section.get_by_label("Instance", exact=True).select_option(index=2)
    expect(graph.title).to_have_text("layers.2.fc1")
    graph.tree.press("]")
    expect(graph.title).to_have_text("layers.0.fc1")
    graph.click("Unfold all 3")
    for instance in range(3):
        expect(graph.box(f"layers.{instance}")).to_have_attribute("aria-expanded", "false")
    graph.click("Fold")
    expect(graph.box("layers.2")).to_have_count(0)


def test_a_fallback_is_marked_and_explained(show, stored):
    graph = show("cnn")
    fallback = stored.fallbacks("cnn").iloc[0]
    graph.click("Open all")
    graph.find("fallback")
    expect(graph.selected.locator(".pill.fallback")).to_have_text("▲ CPU")
    expect(graph.details).to_contain_text("Why it falls back")
    expect(graph.fact("Backend")).to_have_text("CPU")
    graph.find(fallback.module)
    graph.click("Close")
    expect(graph.selected.locator(".pill.fallback")).to_contain_text("▲")
    source = graph.title.inner_text()
    graph.details.locator("h4:text-is('Inputs') + ul button").first.click()
    expect(graph.title).not_to_have_text(source)
    expect(graph.selected.locator(".pill.partition")).to_contain_text("#")


def test_neighbouring_partitions_differ_in_colour(show):
    graph = show("cnn")
    graph.click("Open all")
    graph.find("fallback")
    pills = graph.tree.locator(".pill.partition").evaluate_all(
        "all => all.map((pill) => [pill.textContent, getComputedStyle(pill.firstChild).fill])"
    )
    colours = dict(pills)
    assert len(set(map(tuple, pills))) == len(colours) == len(set(colours.values())) > 1


def test_search_lists_matches_and_opens_the_chosen_one(show):
    graph = show("layers")
    graph.search.fill("no such layer")
    expect(graph.section.locator(".results")).to_have_text("Nothing found")
    graph.click("Open all")
    graph.tree.press("/")
    graph.page.keyboard.press("ControlOrMeta+a")
    graph.page.keyboard.type("FC1")
    expect(graph.search).to_have_value("FC1")
    expect(graph.box("layers.0.fc2")).to_have_css("opacity", "0.3")
    for match_or_around_it in ("layers.0.fc1", "layers.0"):
        expect(graph.box(match_or_around_it)).to_have_css("opacity", "1")
    graph.search.press("ArrowDown")
    graph.search.press("Enter")
    expect(graph.title).to_have_text("layers.1.fc1")
    graph.search.click()
    graph.section.get_by_role("listbox").get_by_role("option").nth(2).click()
    expect(graph.box("layers.2.fc1")).to_be_in_viewport()
    source = graph.details.locator("h4:text-is('Source') + p")
    expect(source).to_have_text(re.compile(r"^repeated_blocks\.py:\d+$"))
    expect(graph.details).to_contain_text("float32[")
    expect(graph.fact("Total time")).to_contain_text("ms")


def test_a_findings_link_opens_its_place(reports, view):
    page = view(reports["chat"]).page
    link = page.locator(".finding a[href='#graph'][data-module]").first
    module = link.get_attribute("data-module")
    link.click()
    selected = page.locator("#graph [role=treeitem][aria-selected=true]")
    expect(selected).to_be_in_viewport()
    expect(page.locator("#graph .graph-details")).to_contain_text(module.split(".")[-1])
    number = link.evaluate("link => link.closest('.finding').id")
    expect(page.locator(f"#graph .graph-details a[href='#{number}']")).to_have_count(1)


def test_a_link_to_a_folded_name_visits_each_instance(show):
    graph = show("layers")
    follow = """(module) => {
      const link = element("a", {href: "#graph"});
      link.dataset.module = module;
      document.body.appendChild(link).click();
    }"""
    graph.page.evaluate(follow, "layers.*.fc2")
    expect(graph.title).to_have_text("layers.0.fc2")
    graph.click("Previous place")
    expect(graph.title).to_have_text("layers.2.fc2")
    graph.page.evaluate(follow, "gone(")
    expect(graph.details).to_contain_text("gone( is not drawn.")


def test_each_measure_has_a_legend_and_unknown_is_not_zero(show):
    graph = show("chat")
    legend, menu = graph.section.get_by_label("Legend"), graph.section.get_by_label("Colour by")
    for measure, word in [
        ("Backend", "XnnpackBackend"),
        ("Precision", "float32"),
        ("Bytes", "bytes"),
        ("Time", "unknown or shared"),
    ]:
        menu.select_option(label=measure)
        expect(legend).to_contain_text(word)
    graph.find("checks on sizes")
    expect(graph.selected.locator(".body")).to_have_css("fill", 'url("#graph-unknown")')
    menu.select_option(label="Error (no data)")
    expect(legend.locator(".lacking")).not_to_be_empty()
    expect(legend.locator(".ramp")).to_have_count(0)


def test_the_phase_and_the_method_can_be_chosen(show):
    graph = show("chat")
    decode = graph.fact("Total time").inner_text()
    graph.section.get_by_label("Phase").select_option(label="prefill")
    expect(graph.fact("Total time")).not_to_have_text(decode, use_inner_text=True)
    expect(graph.section.get_by_label("Method", exact=True)).to_be_hidden()

    graph = show("methods")
    menu = graph.section.get_by_label("Method", exact=True)
    other = menu.locator("option").nth(1).inner_text()
    menu.select_option(label=other)
    expect(graph.tree).to_have_accessible_name(f"Graph of {other}")
    expect(graph.title).to_have_text(other)


def test_the_keyboard_walks_opens_and_zooms(show):
    graph = show("layers")
    graph.closed("layers.0.fc1")
    graph.find("layers.0.fc1")
    press = graph.page.keyboard.press
    press("ArrowRight")
    expect(graph.selected).to_have_attribute("aria-expanded", "true")
    press("ArrowDown")
    expect(graph.title).to_contain_text("aten")
    expect(graph.tree).to_have_attribute(
        "aria-activedescendant", graph.selected.get_attribute("id")
    )
    press("ArrowLeft")
    press("Enter")
    expect(graph.box("layers.0.fc1")).to_have_attribute("aria-expanded", "false")
    press("End")
    expect(graph.selected).to_be_in_viewport()
    scale, left, _ = graph.camera()
    press("Shift+ArrowRight")
    assert graph.camera()[1] == pytest.approx(left - 80)
    press("+")
    assert graph.camera()[0] == pytest.approx(scale * 1.25)
    press("0")
    for box in graph.tree.get_by_role("treeitem").all():
        expect(box).to_be_in_viewport(ratio=0.99)
    press("Tab")
    expect(graph.section.get_by_label("Zoom in")).to_be_focused()
    graph.section.get_by_role("button", name="Full window").press("Enter")
    expect(graph.section.locator(".alone")).to_have_count(1)
    press("Escape")
    expect(graph.section.locator(".alone")).to_have_count(0)
    menu = graph.section.get_by_label("Colour by")
    menu.select_option(label="Time")
    menu.press("ArrowDown")
    expect(menu).to_have_value("Backend")


def test_a_mouse_pans_and_zooms_and_the_page_keeps_the_wheel(show):
    graph = show("layers")
    mouse, (x, y) = graph.page.mouse, graph.middle()
    camera, scroll = graph.camera(), graph.scroll()
    mouse.move(x, y)
    mouse.wheel(0, 40)
    graph.page.wait_for_function("scroll => scrollY === scroll + 40", arg=scroll)
    assert graph.camera() == camera

    mouse.down()
    mouse.move(x + 60, y + 30, steps=3)
    mouse.up()
    assert graph.camera() == pytest.approx([camera[0], camera[1] + 60, camera[2] + 30], abs=0.01)
    expect(graph.selected).to_have_count(0)

    scene = graph.tree.locator(".scene")
    before = scene.get_attribute("transform")
    graph.page.keyboard.down("Control")
    mouse.wheel(0, -100)
    expect(scene).not_to_have_attribute("transform", before)
    assert graph.camera()[0] > camera[0]
    assert graph.scroll() == scroll + 40


def test_fingers_choose_pinch_and_scroll_the_page(show):
    graph = show("layers", width=390, touch=True, dark=True)
    assert graph.page.evaluate("document.documentElement.scrollWidth") == 390
    graph.closed("layers.0.fc1").tap()
    expect(graph.title).to_have_text("layers.0.fc1")
    graph.box("layers.0.fc1").locator("[data-action=toggle]").tap()
    expect(graph.selected).to_have_attribute("aria-expanded", "true")

    scale, scroll = graph.camera()[0], graph.scroll()
    graph.swipe((0, -30, 0, -30), (0, 30, 0, 30))
    assert graph.camera()[0] == pytest.approx(2 * scale, rel=0.1)
    assert graph.scroll() == scroll

    graph.click("Full window")
    top = graph.camera()[2]
    graph.swipe((0, 0, 0, -80))
    assert graph.camera()[2] == pytest.approx(top - 80, abs=1)
    graph.click("Back to the report")
    scroll = graph.scroll()
    graph.swipe((0, 0, 0, -120))
    graph.page.wait_for_function("scroll => scrollY > scroll + 50", arg=scroll)


def test_names_stay_text(db, db_path, tmp_path, view):
    db.load(*without_values("cnn_xnnpack"), model="cnn")
    name = "".join(ODD_NAMES[:2])
    for old in ("forward", "XnnpackBackend", db.fallbacks().module[0]):
        rename(db_path, old, name)
    graph = Graph(view(db.report(output=tmp_path / "report.html")))
    expect(graph.section.get_by_label("Legend")).to_contain_text(name)
    graph.search.fill(name)
    expect(graph.section.get_by_role("listbox")).to_contain_text(name)
    graph.search.press("Enter")
    expect(graph.title).to_have_text(name)
    expect(graph.selected.locator(".label")).to_contain_text("</script>")
    assert graph.selected.get_attribute("aria-label").startswith(name)
    expect(graph.section.locator("img, b, a[href='#']")).to_have_count(0)
