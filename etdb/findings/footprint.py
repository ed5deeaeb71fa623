"""Findings about memory and file size."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, details, layer, rows_in
from etdb.output.cells import rows_of
from etdb.overview import Overview
from etdb.queries.catalog.builds import read_build
from etdb.store.labels import MODULE, OTHER
from etdb.text.numbers import percent


def memory_peak(overview: Overview) -> Iterator[Finding]:
    """Report the highest memory peak of any method, and the module that holds most of it."""
    steps = overview.memory("instruction").frame
    if steps is None or not steps["bytes"].any():
        return
    [top] = rows_of(steps.nlargest(1, "bytes"))
    method, peak = top["method"], top["bytes"]
    rows = [row for row in rows_in(overview.memory("module")) if row["method"] == method]
    module = rows[0]["module"] if rows[0]["_kind"] == MODULE else None
    # If tensors share bytes, the modules add up to more than the peak, and percentages mislead.
    is_share = sum(row["bytes"] for row in rows) == peak
    amount = percent(rows[0]["share_pct"]) if is_share else "the most"
    holder = f", of which {layer(module)} holds {amount}" if module else ""
    yield Finding(
        "memory_peak",
        f"The planned memory of {method} peaks at {peak:,} bytes{holder}.",
        method,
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
    module = None if row["_kind"] == OTHER else row["module"]
    holder = (
        f", of which the weights of {layer(module)} are {percent(row['share_pct'])}"
        if module
        else ""
    )
    yield Finding(
        "size",
        f"{_what_is_counted(overview)} takes {total:,} bytes{holder}.",
        module=module,
        amount=total,
        unit="bytes",
        details=details("size", overview.model, "--by", "module" if module else "section"),
    )


def _what_is_counted(overview: Overview) -> str:
    build = read_build(overview.connection, overview.model_id)
    if build.loaded_bytes is None:
        return "The .ptd, without its program,"
    return "The program, without its .ptd," if build.missing_weights else "The program"
