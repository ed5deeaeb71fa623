"""Reading the README and the pages under docs/."""

import re
from pathlib import Path

import etdb

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").rglob("*.md"))
SAMPLE = Path(etdb.__file__).parent / "sample"


def read(page):
    return page.read_text(encoding="utf-8")


def sections(page):
    """The text under each second-level heading; what comes before the first is under ''."""
    return split_at_headings(read(page), level=2)


def split_at_headings(text, level):
    parts = ["", *re.split(rf"^{'#' * level} (.+)\n", text, flags=re.MULTILINE)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def first_column(text, heading):
    """The names in backticks in the first column of the one table that has this heading."""
    [table] = re.findall(rf"^\| {re.escape(heading)} \|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    cells = [row.split("|")[1] for row in table.splitlines()]
    return [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
