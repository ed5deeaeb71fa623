"""Findings about the operators that were not delegated."""

from collections import Counter
from collections.abc import Iterator

from etdb.findings.finding import Finding, details, layer, rows_in
from etdb.findings.time import median_of, time_of
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.store.labels import TOP_LEVEL
from etdb.text.numbers import counted


def costliest_fallback(overview: Overview) -> Iterator[Finding]:
    rows = rows_in(overview.fallbacks())
    if not rows:
        return
    delegates = {row["delegated_subgraphs"] for row in rows_in(overview.delegation("method"))}
    if delegates == {0}:
        yield Finding(
            "nothing_delegated",
            f"Nothing is delegated: the CPU runs {counted(len(rows), 'operator')}.",
            amount=len(rows),
            unit="operators",
            details=details("fallbacks", overview.name),
        )
        return
    row, figure = rows[0], median_of(rows[0])
    if figure["amount"] is None:
        row, figure = _of_commonest_op(rows), {"amount": len(rows), "unit": "operators"}
        subject, time = f"The commonest of {len(rows):,} fallbacks", ""
    else:
        subject, time = f"The costliest of {len(rows):,} fallbacks", f": {time_of(overview, row)}"
    words = f"{subject if len(rows) > 1 else 'The only fallback'} is {_described(row)}{time}."
    if row["reason"]:
        words += f" The partitioner's reason: {row['reason'].rstrip('.')}."
    where = row["method"], row["module"], row["source"]
    more = details("fallbacks", overview.name)
    yield Finding("fallback", words, *where, **figure, details=more)


def fragmentation(overview: Overview) -> Iterator[Finding]:
    """Report the method with the most fallbacks between two delegates of one backend."""
    splitters = [row for row in rows_in(overview.fallbacks()) if row["splits"]]
    for method, count in Counter(row["method"] for row in splitters).most_common(1):
        row = _of_commonest_op([row for row in splitters if row["method"] == method])
        [whole] = [r for r in rows_in(overview.delegation("method")) if r["method"] == method]
        delegates = whole["delegated_subgraphs"]  # A record lists none that are in branches.
        parts = "several" if delegates is None else f"{delegates:,}"
        cause = _described(row)
        if count > 1:
            cause = f"{counted(count, 'fallback')} between them, such as {cause}"
        yield Finding(
            "fragmentation",
            f"Delegation of {method} is split into {parts} delegates by {cause}.",
            method,
            row["module"],
            row["source"],
            amount=delegates,
            unit="delegates",
            details=details("delegation", overview.model, "--by", "delegate"),
        )


def _of_commonest_op(rows: list[Cells]) -> Cells:
    [(op, _)] = Counter(row["op"] for row in rows).most_common(1)
    return next(row for row in rows if row["op"] == op)


def _described(row: Cells) -> str:
    is_nested = row["module"] not in (None, TOP_LEVEL)
    return f"{row['op']} in {layer(row['module'])}" if is_nested else str(row["op"])
