"""Render a section's blocks as HTML. Text is escaped; figures and tables are embedded as JSON."""

import html
import json
import re
import sys
from collections.abc import Collection, Sequence
from math import inf
from typing import Any

import msgspec

from etdb.findings.markup import as_html
from etdb.output.cells import column_names, column_values
from etdb.output.readable import Column, readable_lists
from etdb.output.terminal import visible, visible_lines
from etdb.output.wide_table import wide_table
from etdb.report.parts import (
    Block,
    Chart,
    CodeBlock,
    DrawnBlock,
    FindingsBlock,
    Metric,
    Section,
    SummaryBlock,
    TableBlock,
    VerdictBlock,
)
from etdb.text.numbers import Below

MAX_ROWS = 5000
_UNFOLDED_LINES = 8
_PLAIN = (float, int)
_CODE_OR_FLAG = re.compile(r"`([^`]*)`|(?<=\s)(--[a-z][\w-]*)")
#: What tables.js and the chart script draw around their rows and plots, in pixels.
_TABLE_FRAME, _ROW_HEIGHT, _PAGE_ROWS, _CHART_FRAME = 110, 29, 10, 30


def anchor(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower())


def escaped(text: str) -> str:
    return html.escape(visible(text))


def _with_code(text: str) -> str:
    text = " ".join(map(escaped, text.split("\n")))
    return _CODE_OR_FLAG.sub(_code, text)


def _code(found: re.Match[str]) -> str:
    code, flag = found.groups()
    text = flag or code
    return f'<code class="flag">{text}</code>' if text.startswith("-") else f"<code>{text}</code>"


def _prose(text: str) -> str:
    """Render a note or an error as one sentence of HTML."""
    return _with_code(text) + "." * (not text.endswith("."))


def section_html(section: Section, shown: Collection[str]) -> str:
    """Render a section. `shown` has the titles of the sections that it may link to."""
    parts = [f"<h2>{escaped(section.title)}</h2>"]
    if section.missing:
        parts.append(f'<p class="missing">{_prose(section.missing)}</p>')
    elif section.guide:
        parts.append(f'<p class="guide">{_with_code(section.guide)}</p>')
    # The summary's warnings follow its figures, which open the page. Others come before theirs.
    blocks = section.blocks
    parts += [_summary(block, shown) for block in blocks if isinstance(block, SummaryBlock)]
    parts += _list("warnings", section.warnings)
    parts += filter(None, (_block(block, shown) for block in blocks))
    parts += _list("notes", [note for note in section.notes if note not in section.warnings])
    if tables := [block for block in blocks if isinstance(block, TableBlock)]:
        height = _TABLE_FRAME + _ROW_HEIGHT * min(len(tables[0].frame), _PAGE_ROWS)
        parts.append(_holder("tables", [_table(table, section) for table in tables], height))
    return f'<section id="{anchor(section.title)}">\n' + "\n".join(parts) + "\n</section>\n"


def _list(kind: str, messages: Sequence[str]) -> list[str]:
    items = "".join(f"<li>{_prose(message)}</li>" for message in messages)
    return [f'<ul class="{kind}">{items}</ul>'] if items else []


def _block(block: Block, shown: Collection[str]) -> str | None:
    """Render a block that stands between a section's warnings and its notes."""
    match block:
        case Chart():
            return _chart(block)
        case DrawnBlock():
            return _holder(block.kind, block.content, block.height)
        case CodeBlock():
            return f'<pre tabindex="0"><code>{html.escape(visible_lines(block.code))}</code></pre>'
        case FindingsBlock():
            return as_html(block.frame, has_graph="Graph" in shown)
        case VerdictBlock():
            return _verdict(block)
    return None


def _summary(summary: SummaryBlock, shown: Collection[str]) -> str:
    stake = summary.stake.value if summary.stake else ""
    remarks = "".join(f'<p class="remark">{_prose(remark)}</p>' for remark in summary.remarks)
    metrics = "".join(_metric(metric, shown) for metric in summary.metrics)
    return (
        f'<p class="headline {stake}">{escaped(summary.verdict)}</p>{remarks}'
        f'<div class="metrics">{metrics}</div>'
    )


def _metric(metric: Metric, shown: Collection[str]) -> str:
    name, basis = escaped(metric.name), metric.basis.value
    if metric.section and metric.section in shown:
        name = f'<a href="#{anchor(metric.section)}">{name}</a>'
    lines = "".join(f"<p>{_with_code(line)}</p>" for line in metric.lines)
    return (
        f'<div class="metric {anchor(basis)}"><h3>{name}</h3><p class="basis">{basis}</p>'
        f'<p class="amount">{escaped(metric.value)}</p>{lines}</div>'
    )


def _chart(block: Chart) -> str:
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
    title = f"<h3>{escaped(block.title)}</h3>" if block.title else ""
    content = {"choice": block.choice, "title": visible(block.title), "views": views}
    return title + _holder(
        "chart", content, next(iter(block.views.values())).layout["height"] + _CHART_FRAME
    )


def _verdict(verdict: VerdictBlock) -> str:
    items = [f"<li>{_with_code(line)}</li>" for line in verdict.lines]
    body = f"<ul>{''.join(items[:_UNFOLDED_LINES])}</ul>"
    if rest := items[_UNFOLDED_LINES:]:
        body += f"<details><summary>{len(rest):,} more</summary><ul>{''.join(rest)}</ul></details>"
    return f'<div class="verdict"><p>{escaped(verdict.headline)}</p>{body}</div>'


def _table(table: TableBlock, section: Section) -> dict[str, Any]:
    frame = wide_table(table.frame).head(MAX_ROWS)
    lists = column_values(frame)
    columns = list(map(_column, readable_lists(column_names(frame), lists), lists))
    own = [note for note in table.notes if note not in section.notes]
    warnings = [visible(note) for note in own if note in table.warnings]
    notes = [visible(note) for note in own if note not in table.warnings]
    if len(frame) < len(table.frame):
        notes.append(
            f"this file holds the first {len(frame):,} of {len(table.frame):,} rows; "
            f"etdb {table.command} gives all"
        )
    return {"title": visible(table.title), "columns": columns, "notes": notes, "warnings": warnings}


def _column(column: Column, values: list[Any]) -> dict[str, Any]:
    cells: Sequence[str | None] = column.cells
    if None in values:
        cells = [None if v is None else cell for v, cell in zip(values, cells, strict=True)]
    numbers = None
    if column.is_numeric:
        numbers = [v if type(v) in _PLAIN and -inf < v < inf else _sortable(v) for v in values]
    return {"name": column.name, "cells": cells, "numbers": numbers}


def _sortable(number: float | None) -> float | None:
    """Clamp to a finite number, since JSON has no infinity."""
    if number is None:
        return None
    if isinstance(number, Below):
        return 0
    return max(-sys.float_info.max, min(float(number), sys.float_info.max))


def _holder(kind: str, content: object, height: int) -> str:
    """Return an element that the scripts fill from the JSON inside it."""
    if kind == "tables":  # Most of a large report. They hold only plain values and visible text.
        data = msgspec.json.encode(content).decode()
    else:
        data = json.dumps(content, allow_nan=False, separators=(",", ":"))
    # Without `<`, nothing in a script element can end it or begin a comment.
    data = data.replace("<", "\\u003c")
    return (
        f'<div class="{kind}" aria-busy="true" style="--reserved:{height}px">'
        f'<script type="application/json">{data}</script></div>'
    )
