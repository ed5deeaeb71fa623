"""Make docs/images/browser.svg: the browser on the packaged sample, at its slowest layer."""

import asyncio
import re
import tempfile
from importlib.resources import files
from pathlib import Path

import etdb
from etdb.browser.app import Browser
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store import Store

IMAGE = Path(__file__).resolve().parents[1] / "docs" / "images" / "browser.svg"
SIZE = (140, 29)


async def screenshot(database: Path) -> str:
    app = Browser(Store(database), Viewpoint())
    async with app.run_test(size=SIZE) as pilot:
        await app.workers.wait_for_complete()
        await pilot.press("right")  # Opens the layer, to show its operator and weights.
        svg = app.export_screenshot(title="etdb browse demo.etdb")
    # Showing the image should fetch no font.
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)


def main(image: Path = IMAGE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "demo.etdb")
        etdb.connect(database).load(str(files("etdb") / "sample"), model="demo")
        svg = asyncio.run(screenshot(database))
    image.parent.mkdir(exist_ok=True)
    image.write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
