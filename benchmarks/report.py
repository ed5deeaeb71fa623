"""Measure how long Chromium's main thread takes to open the report of the 100k-event workload.

The times are that thread's CPU time, so other load on the machine hardly changes them.
"""

import argparse
import statistics
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.inspector import Bench
from benchmarks.measuring import BIN, measure
from tests.report.conftest import QUIET
from tests.support import programs

MOST_MS_TO_OPEN = 1500
#: Resolves once what is in the window has been drawn and painted.
SETTLE = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const isInWindow = ({top, bottom}) => top < innerHeight && bottom > 0;
  const waiting = () => [...document.querySelectorAll("[aria-busy=true]")];
  do await frame().then(frame);
  while (waiting().some((holder) => isInWindow(holder.getBoundingClientRect())));
  await new Promise((resolve) => setTimeout(resolve, 500));
}"""


def visit(browser: Browser, report: Path) -> dict[str, float]:
    """Return the milliseconds to open a report, and then to go to each section in turn."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    spent: dict[str, float] = {}

    def note(step: str) -> None:
        page.evaluate(SETTLE)
        metrics = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
        spent[step] = 1000 * metrics["TaskDuration"] - sum(spent.values())

    page.goto(report.resolve().as_uri())
    note("open")
    for link in page.locator("nav .menu a").all():
        link.dispatch_event("click")
        note(link.inner_text())
    page.close()
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a folder for the workload's files, or a report")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    bench, report = Bench(options.path, options.repeats), options.path
    if not report.is_file():
        options.path.mkdir(parents=True, exist_ok=True)
        bench.load(*bench.files("100k"))
        report = options.path / "report.html"
        print(f"etdb report: {measure(BIN / 'etdb', 'report', bench.database, '-o', report)}")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=programs.chromium(), args=QUIET)
        visits = [visit(browser, report) for _ in range(options.repeats)]
    medians = {step: statistics.median(each[step] for each in visits) for step in visits[0]}
    print(f"{report.stat().st_size / 1e6:.1f} MB. Main-thread ms, the median of {len(visits)}:")
    bench.hold("to open", medians.pop("open"), most=MOST_MS_TO_OPEN)
    for section, spent in medians.items():
        print(f"  then to reach {section}: {spent:,.0f}")
    print(f"  all sections: {sum(medians.values()):,.0f}")
    bench.exit()


if __name__ == "__main__":
    main()
