"""Make docs/images/report.png: the top of the report on the sample that `etdb demo` loads.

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
WIDTH = 1100


def photograph(report: Path, chromium: str) -> None:
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1600}, offline=True)
        page.goto(report.as_uri())
        bottom = page.locator("#time-by-module .chart").evaluate(
            "chart => chart.getBoundingClientRect().bottom"
        )
        page.screenshot(path=IMAGE, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 8})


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
