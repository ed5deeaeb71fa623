"""Make docs/images/report.png: the summary and graph of the sample that `etdb demo` loads.

Run it in the environment that `make test` creates, with Chromium on PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import etdb

ROOT = Path(__file__).resolve().parents[1]
IMAGE = ROOT / "docs" / "images" / "report.png"
WIDTH = 1000
#: The findings stand between the summary and the graph, and would double the picture's height.
STYLE = "#findings { display: none; } .graph-place { height: 720px; }"


def photograph(report: Path, chromium: str) -> None:
    with sync_playwright() as playwright:
        # Grey text edges compress better than coloured ones.
        flags = ["--disable-background-networking", "--disable-lcd-text"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1600}, offline=True)
        page.goto(report.as_uri())
        page.add_style_tag(content=STYLE)
        page.locator("#graph").get_by_role("button", name="Reset").click()
        search = page.get_by_label("Find in the graph")
        search.fill("fallback")
        search.press("Enter")
        page.mouse.move(0, 0)
        page.locator(".graph-viewport").blur()
        bottom = page.locator(".graph-frame").evaluate(
            "frame => frame.getBoundingClientRect().bottom"
        )
        page.screenshot(path=IMAGE, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 4})


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        sys.exit("no chromium on PATH; install it, as with `apt-get install chromium`")
    with tempfile.TemporaryDirectory() as folder, etdb.connect(Path(folder, "demo.etdb")) as db:
        db.load(ROOT / "etdb" / "sample", model="demo")
        photograph(db.report(output=Path(folder, "report.html")), chromium)
    print(f"Wrote {IMAGE.relative_to(ROOT)}, {IMAGE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
