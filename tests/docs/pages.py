"""Reading the README and the pages under docs/."""

import re
from pathlib import Path

import etdb

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
SAMPLE = Path(etdb.__file__).parent / "sample"


def read(page):
    return page.read_text(encoding="utf-8")


def sections(page):
    """The text under each second-level heading; what comes before the first is under ''."""
    parts = ["", *re.split(r"^## (.+)\n", read(page), flags=re.MULTILINE)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
