"""Render sections as HTML. Text is escaped here; figures and tables are embedded as JSON."""

import base64
import hashlib
import html
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from etdb import __version__
from etdb.errors import UsageError
from etdb.findings.markup import as_html
from etdb.output.cells import column_values
from etdb.output.readable import readable_columns
from etdb.output.terminal import visible, visible_lines
from etdb.output.wide_table import wide_table
from etdb.report.parts import (
    Chart,
    CodeBlock,
    DrawnBlock,
    FindingsBlock,
    Section,
    TableBlock,
    VerdictBlock,
)
from etdb.text.numbers import Below

MAX_ROWS = 5000
_UNFOLDED_LINES = 8
_STATIC = Path(__file__).with_name("static")


def page(name: str, baseline: str | None, sections: Sequence[Section]) -> Iterator[str]:
    """Yield the HTML file in chunks. Sections that have no data come last."""
    plotly, scripts = plotly_script(), _static("js")
    has_graph = any(_anchor(each) == "graph" and not each.missing for each in sections)
    sections = sorted(sections, key=lambda section: section.missing is not None)
    against = f" <span>against {_text(baseline)}</span>" if baseline else ""
    yield (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_policy([plotly, *scripts])}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(name)}: etdb report</title>\n<style>\n{''.join(_static('css'))}</style>\n"
        f"</head>\n<body>\n<header><h1>{_text(name)}{against}</h1>"
        f"<p>Report by etdb {__version__}</p></header>\n"
        f"<nav>{''.join(map(_link, sections))}</nav>\n<main>\n"
        '<noscript><p class="missing">The charts and tables need JavaScript.</p></noscript>\n'
    )
    yield from (_section(section, has_graph) for section in sections)
    yield f'</main>\n<script type="text/plain" id="plotly-source">{plotly}</script>\n'
    yield from (f"<script>{script}</script>\n" for script in scripts)
    yield "</body>\n</html>\n"


def _text(text: str) -> str:
    return html.escape(visible(text))


def _prose(text: str) -> str:
    """Render a note or an error as one sentence of HTML."""
    text = " ".join(map(_text, text.split("\n")))
    text = re.sub(r"`(etdb [^`]*)`", r"<code>\1</code>", text)
    return text if text.endswith(".") else f"{text}."


def _anchor(section: Section) -> str:
    return re.sub(r"\W+", "-", section.title.lower())


def _link(section: Section) -> str:
    state = ' class="empty"' if section.missing else ""
    return f'<a href="#{_anchor(section)}"{state}>{_text(section.title)}</a>'


def _section(section: Section, has_graph: bool) -> str:
    parts = [f"<h2>{_text(section.title)}</h2>"]
    if section.missing:
        parts.append(f'<p class="missing">{_prose(section.missing)}</p>')
    elif section.guide:
        parts.append(f'<p class="guide">{_text(section.guide)}</p>')
    tables = [block for block in section.blocks if isinstance(block, TableBlock)]
    parts += _list("warnings", section.warnings)
    parts += [
        _block(block, has_graph) for block in section.blocks if not isinstance(block, TableBlock)
    ]
    parts += _list("notes", [note for note in section.notes if note not in section.warnings])
    if tables:
        parts.append(_holder("tables", [_table(table, section) for table in tables], 300))
    return f'<section id="{_anchor(section)}">\n' + "\n".join(parts) + "\n</section>\n"


def _list(kind: str, messages: Sequence[str]) -> list[str]:
    items = "".join(f"<li>{_prose(message)}</li>" for message in messages)
    return [f'<ul class="{kind}">{items}</ul>'] if items else []


def _block(
    block: Chart | CodeBlock | DrawnBlock | FindingsBlock | VerdictBlock, has_graph: bool
) -> str:
    if isinstance(block, DrawnBlock):
        return _holder(block.kind, block.content, block.height)
    if isinstance(block, CodeBlock):
        return f"<pre><code>{html.escape(visible_lines(block.code))}</code></pre>"
    if isinstance(block, FindingsBlock):
        return as_html(block.frame, has_graph)
    if isinstance(block, VerdictBlock):
        return _verdict(block)
    views = [
        {
            "name": visible(name),
            "data": figure.data,
            "layout": figure.layout,
            "legend": [[visible(label), colour] for label, colour in figure.legend.items()],
            "notes": figure.notes,
            "where": {
                column: visible(value) if isinstance(value, str) else value
                for column, value in figure.where.items()
            },
            "description": visible(figure.description),
        }
        for name, figure in block.views.items()
    ]
    title = f"<h3>{_text(block.title)}</h3>" if block.title else ""
    content = {"choice": block.choice, "title": visible(block.title), "views": views}
    return title + _holder("chart", content, next(iter(block.views.values())).layout["height"])


def _verdict(verdict: VerdictBlock) -> str:
    items = [f"<li>{_text(line)}</li>" for line in verdict.lines]
    body = f"<ul>{''.join(items[:_UNFOLDED_LINES])}</ul>"
    if rest := items[_UNFOLDED_LINES:]:
        body += f"<details><summary>{len(rest):,} more</summary><ul>{''.join(rest)}</ul></details>"
    return f'<div class="verdict"><p>{_text(verdict.headline)}</p>{body}</div>'


def _table(table: TableBlock, section: Section) -> dict[str, Any]:
    frame = wide_table(table.frame).head(MAX_ROWS)
    columns = [
        {
            "name": column.name,
            "cells": [None if v is None else c for v, c in zip(values, column.cells, strict=True)],
            "numbers": list(map(_sortable, values)) if column.is_numeric else None,
        }
        for column, values in zip(readable_columns(frame), column_values(frame), strict=True)
    ]
    own = [note for note in table.notes if note not in section.notes]
    warnings = [visible(note) for note in own if note in table.warnings]
    notes = [visible(note) for note in own if note not in table.warnings]
    if len(frame) < len(table.frame):
        notes.append(
            f"this file holds the first {len(frame):,} of {len(table.frame):,} rows; "
            f"etdb {table.command} gives all"
        )
    return {"title": visible(table.title), "columns": columns, "notes": notes, "warnings": warnings}


def _sortable(number: float | None) -> float | None:
    """Clamp to a finite number, since JSON has no infinity."""
    if isinstance(number, Below):
        return 0
    return None if number is None else max(-sys.float_info.max, min(number, sys.float_info.max))


def _holder(kind: str, content: object, height: int) -> str:
    """Return an element that the scripts fill from the JSON inside it."""
    data = json.dumps(content, allow_nan=False, separators=(",", ":"))
    # Without `<`, nothing in a script element can end it or begin a comment.
    data = data.replace("<", "\\u003c")
    return (
        f'<div class="{kind}" aria-busy="true" style="--reserved:{height}px">'
        f'<script type="application/json">{data}</script></div>'
    )


def _policy(allowed: Iterable[str]) -> str:
    """Return a Content-Security-Policy that runs only these scripts, and fetches nothing."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()) for script in allowed)
    hashes = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    # Plotly styles its elements inline, and older versions decode a tiny image that they carry.
    return (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _static(extension: str) -> list[str]:
    """Read the scripts or the styles: first the one that the others build on, then by path."""
    paths = sorted(
        _STATIC.rglob(f"*.{extension}"),
        key=lambda path: (path.name not in ("elements.js", "report.css"), path.as_posix()),
    )
    return [path.read_text(encoding="utf-8") for path in paths]


def plotly_script() -> str:
    """Read plotly.js, with its licence banner, without importing plotly, which is slow."""
    spec = find_spec("plotly")
    for folder in (spec and spec.submodule_search_locations) or ():
        bundle = Path(folder, "package_data", "plotly.min.js")
        if bundle.is_file():
            return bundle.read_text(encoding="utf-8")
    raise UsageError("a report needs plotly.min.js, which is missing; run `pip install plotly`")
