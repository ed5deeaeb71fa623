"""Findings about memory and file size."""

from __future__ import annotations

from collections.abc import Iterator

from etdb.actions.findings.finding import Finding, details, is_layer, layer, percent, rows_in
from etdb.actions.overview import Overview


def memory_peak(overview: Overview) -> Iterator[Finding]:
    """The module that holds the most at any method's peak."""
    rows = [row for row in rows_in(overview.memory("module")) if row["bytes"]]
    if not rows:
        return
    row = max(rows, key=lambda row: row["bytes"])
    peak = sum(each["bytes"] for each in rows if each["method"] == row["method"])
    module = row["module"] if is_layer(row["module"]) else None
    holder = f", of which {layer(module)} holds {percent(row['share_pct'])}" if module else ""
    yield Finding(
        "memory_peak",
        f"The planned memory of {row['method']} peaks at {peak:,} bytes{holder}.",
        row["method"],
        module,
        amount=peak,
        unit="bytes",
        details=details("memory", overview.model, "--by", "module"),
    )


def largest_module(overview: Overview) -> Iterator[Finding]:
    rows = rows_in(overview.size("module"))
    if not rows:
        return
    total, row = sum(row["bytes"] for row in rows), rows[0]
    module = row["module"] if is_layer(row["module"]) else None
    holder = (
        f", of which the weights of {layer(module)} are {percent(row['share_pct'])}"
        if module
        else ""
    )
    yield Finding(
        "size",
        f"The program takes {total:,} bytes{holder}.",
        module=module,
        amount=total,
        unit="bytes",
        details=details("size", overview.model, "--by", "module" if module else "section"),
    )
