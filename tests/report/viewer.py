"""Reading a report: as a file, and as a browser shows it."""

import html
import json
import re

from tests.support.cases import files

#: Scrolls to an element, and draws what that brings near, which would otherwise move it later.
SCROLL_TO = """async (place, block) => {
  const isNear = ({top, bottom}) => top < innerHeight + 400 && bottom > -400;
  for (;;) {
    place.scrollIntoView({block});
    const waiting = [...document.querySelectorAll("[aria-busy=true]")];
    const near = waiting.filter((holder) => isNear(holder.getBoundingClientRect()));
    if (!near.length) return;
    await Promise.all(near.map(reach));
  }
}"""


def without_values(case):
    """A dump's bytes have no debug buffer beside them, so no graph has to be evaluated."""
    record, program, dump = files(case)
    return record, program, dump.read_bytes()


def sections(path):
    """Each section's HTML, by its anchor."""
    text = path.read_text(encoding="utf-8")
    return dict(re.findall(r'<section id="([\w-]+)">(.*?)</section>', text, flags=re.DOTALL))


def words(section):
    """The text outside the charts and tables."""
    return html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", "", section))


def _held(section, kind):
    found = re.search(rf'<div class="{kind}"[^>]*><script[^>]*>(.*?)</script>', section)
    return found and json.loads(found[1])


def figures(section):
    chart = _held(section, "chart")
    return {view["name"]: view for view in chart["views"]} if chart else {}


def tables(section):
    return {table["title"]: table for table in _held(section, "tables") or ()}


class Viewer:
    def __init__(self, browser, path, width, dark=False, touch=False):
        self.problems = []
        self._address = path.resolve().as_uri()
        self.page = browser.new_page(
            viewport={"width": width, "height": 900},
            offline=True,
            color_scheme="dark" if dark else "light",
            has_touch=touch,
            is_mobile=touch,
        )
        self.page.on("request", self._on_request)
        self.page.on("console", self._on_message)
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("dialog", lambda dialog: self.problems.append(dialog.message))
        self.page.goto(self._address)

    def _on_request(self, request):
        if request.url != self._address:
            self.problems.append(f"request for {request.url}")

    def _on_message(self, message):
        if message.type in ("error", "warning"):
            self.problems.append(message.text)

    def reach(self, anchor=None):
        """Scroll to a section and wait until it is drawn. Without one, draw them all."""
        place = self.page.locator(f"#{anchor}" if anchor else "main")
        place.evaluate("place => reach(place)")
        place.evaluate(SCROLL_TO, "start")
        return place

    def _draw(self, selector):
        """Draw the section that a selector begins with, if it does, without scrolling."""
        if found := re.match(r"#[\w-]+", selector):
            self.page.locator(found[0]).evaluate_all("all => Promise.all(all.map(reach))")

    def texts(self, selector):
        self._draw(selector)
        return self.page.locator(selector).all_text_contents()

    def count(self, selector):
        self._draw(selector)
        return self.page.locator(selector).count()

    def column(self, section, name):
        place = self.texts(f"#{section} th").index(name) + 1
        return self.texts(f"#{section} td:nth-child({place})")

    def click(self, section, button):
        self._draw(f"#{section}")
        self.page.locator(f"#{section}").get_by_role("button", name=button, exact=True).click()

    def hover(self, selector):
        """Point at the middle of the first such shape, and return the lines that appear."""
        self._draw(selector)
        shape = self.page.locator(selector).first
        shape.evaluate(SCROLL_TO, "center")
        box = shape.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
        lines = f"{selector.split()[0]} .hovertext tspan.line"
        self.page.locator(lines).first.wait_for(state="attached")
        return self.texts(lines)
