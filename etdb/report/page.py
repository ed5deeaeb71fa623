"""Render sections as HTML. Text is escaped here; figures and tables are embedded as JSON."""

import base64
import hashlib
import html
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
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
from etdb.report.parts import Chart, CodeBlock, FindingsBlock, Section, TableBlock, VerdictBlock
from etdb.text.numbers import Below

MAX_ROWS = 5000
_UNFOLDED_LINES = 8
_OWN_SCRIPTS = ("elements.js", "tables.js", "charts.js")


def page(name: str, baseline: str | None, sections: Sequence[Section]) -> Iterator[str]:
    """Yield the HTML file in chunks. Sections that have no data come last."""
    scripts = [plotly_script(), *map(_static, _OWN_SCRIPTS)]
    sections = sorted(sections, key=lambda section: section.missing is not None)
    against = f" <span>against {_text(baseline)}</span>" if baseline else ""
    yield (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_policy(scripts)}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(name)}: etdb report</title>\n<style>\n{_static('report.css')}</style>\n"
        f"</head>\n<body>\n<header><h1>{_text(name)}{against}</h1>"
        f"<p>Report by etdb {__version__}</p></header>\n"
        f"<nav>{''.join(map(_link, sections))}</nav>\n<main>\n"
        '<noscript><p class="missing">The charts and tables need JavaScript.</p></noscript>\n'
    )
    yield from map(_section, sections)
    yield "</main>\n"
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


def _section(section: Section) -> str:
    parts = [f"<h2>{_text(section.title)}</h2>"]
    if section.missing:
        parts.append(f'<p class="missing">{_prose(section.missing)}</p>')
    elif section.guide:
        parts.append(f'<p class="guide">{_text(section.guide)}</p>')
    tables = [block for block in section.blocks if isinstance(block, TableBlock)]
    parts += _list("warnings", section.warnings)
    parts += [_block(block) for block in section.blocks if not isinstance(block, TableBlock)]
    parts += _list("notes", [note for note in section.notes if note not in section.warnings])
    if tables:
        parts.append(_holder("tables", [_table(table, section) for table in tables]))
    return f'<section id="{_anchor(section)}">\n' + "\n".join(parts) + "\n</section>\n"


def _list(kind: str, messages: Sequence[str]) -> list[str]:
    items = "".join(f"<li>{_prose(message)}</li>" for message in messages)
    return [f'<ul class="{kind}">{items}</ul>'] if items else []


def _block(block: Chart | CodeBlock | FindingsBlock | VerdictBlock) -> str:
    if isinstance(block, CodeBlock):
        return f"<pre><code>{html.escape(visible_lines(block.code))}</code></pre>"
    if isinstance(block, FindingsBlock):
        return as_html(block.frame)
    if isinstance(block, VerdictBlock):
        return _verdict(block)
    views = [
        {
            "name": visible(name),
            "data": figure.data,
            "layout": figure.layout,
            "legend": [[visible(label), colour] for label, colour in figure.legend.items()],
            "notes": figure.notes,
        }
        for name, figure in block.views.items()
    ]
    return _holder("chart", {"choice": block.choice, "views": views})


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


def _holder(kind: str, content: object) -> str:
    """Return an element that the scripts fill from the JSON inside it."""
    data = json.dumps(content, allow_nan=False, separators=(",", ":"))
    # Without `<`, nothing in a script element can end it or begin a comment.
    data = data.replace("<", "\\u003c")
    return f'<div class="{kind}"><script type="application/json">{data}</script></div>'


def _policy(allowed: Iterable[str]) -> str:
    """Return a Content-Security-Policy that runs only these scripts, and fetches nothing."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()) for script in allowed)
    hashes = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    # Plotly styles its elements inline, and older versions decode a tiny image that they carry.
    return (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _static(name: str) -> str:
    return (files("etdb.report") / "static" / name).read_text(encoding="utf-8")


def plotly_script() -> str:
    """Read plotly.js, with its licence banner, without importing plotly, which is slow."""
    spec = find_spec("plotly")
    for folder in (spec and spec.submodule_search_locations) or ():
        bundle = Path(folder, "package_data", "plotly.min.js")
        if bundle.is_file():
            return bundle.read_text(encoding="utf-8")
    raise UsageError("a report needs plotly.min.js, which is missing; run `pip install plotly`")
