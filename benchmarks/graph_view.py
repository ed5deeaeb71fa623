"""Measure how long Chromium's main thread takes for each thing done to a report's graph.

The times are that thread's CPU time, so other load on the machine hardly changes them.
"""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tests.report.conftest import QUIET
from tests.support import programs

PAN_FRAMES = 60
#: Resolves once every animation has ended, and the result is painted.
SETTLE = """async () => {
  await Promise.allSettled(document.getAnimations().map((animation) => animation.finished));
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
}"""


def visit(browser: Browser, report: Path, query: str) -> dict[str, float]:
    """Return the milliseconds of each step."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    spent = {}

    def clock() -> float:
        page.evaluate(SETTLE)
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(m["value"] for m in metrics if m["name"] == "TaskDuration")

    def time(step: str, action: Callable[[], object], frames: int = 1) -> None:
        start = clock()
        action()
        spent[step] = (clock() - start) / frames

    def open_report() -> None:
        page.goto(report.resolve().as_uri() + "#graph")
        page.locator("#graph .node").first.wait_for()

    def pan() -> None:
        page.mouse.move(400, 700)
        page.mouse.down()
        page.mouse.move(400, 100, steps=PAN_FRAMES)
        page.mouse.up()

    def click(name: str) -> None:
        page.locator(f"#graph button:has-text('{name}')").dispatch_event("click")

    open_report()
    spent["open the report at its graph"] = clock()
    time("search", lambda: page.locator(".graph-search input").fill(query))
    time("go to the first match", lambda: page.keyboard.press("Enter"))
    time("open it, with the animation", lambda: page.keyboard.press("Enter"))
    time("pan, per frame", pan, PAN_FRAMES)
    click("Unfold all")
    time("open everything, unfolded", lambda: click("Open all"))
    time("pan that, per frame", pan, PAN_FRAMES)
    time("fit all of that in view", lambda: page.locator(".graph-viewport").press("0"))
    time("pan all of that, per frame", pan, PAN_FRAMES)
    page.close()
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="the report of a model with a repeated block")
    parser.add_argument("--query", default="layers.7.attention", help="a module in that block")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=programs.chromium(), args=QUIET)
        visits = [visit(browser, options.report, options.query) for _ in range(options.repeats)]
    for step in visits[0]:
        print(f"{statistics.median(each[step] for each in visits):8.1f} ms  {step}")


if __name__ == "__main__":
    main()
