"""Findings about the operators that were not delegated."""

import re
from collections import Counter
from collections.abc import Iterator

import sqlalchemy as sa

from etdb.findings.finding import Finding, details, layer, rows_in
from etdb.findings.time import median_of, time_of
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.fallbacks.reasons import why_no_reason
from etdb.store import schema as s
from etdb.store.labels import TOP_LEVEL
from etdb.text.numbers import counted, whole_percent

#: Operators that are often numerous, but seldom what a user should change: first those that
#: check sizes, view a tensor or convert it for a delegate, then those that copy it.
_MINOR_OPS = (
    re.compile(
        r"^(operator\.|executorch_prim)|[.:](_assert|sym_|_local_scalar_dense|view_copy)"
        r"|[.:](de)?quantize_"
    ),
    re.compile(r"_copy\b|[.:]_?clone"),
)
_CONVERSION = re.compile(r"[.:](de)?quantize_per_tensor\b")


def costliest_fallback(overview: Overview) -> Iterator[Finding]:
    """Report the slowest fallback or, if none has a time, the commonest."""
    rows = rows_in(overview.fallbacks())
    if not rows:
        return
    more = details("fallbacks", overview.name)
    count: Cells = {"amount": len(rows), "unit": "operators"}
    delegates = {row["delegated_subgraphs"] for row in rows_in(overview.delegation("method"))}
    if delegates == {0}:
        yield Finding("nothing_delegated", _no_delegate(overview, len(rows)), **count, details=more)
        return
    if median_of(rows[0])["amount"]:
        row, words, figure = rows[0], _slowest(overview, rows), median_of(rows[0])
    else:
        row, figure = _commonest(_major(rows)), count
        words = _most_common(rows, row)
    if row["reason"]:
        words += f" The partitioner's reason: {row['reason'].rstrip('.')}."
    elif all(_CONVERSION.search(each["op"] or "") and not each["splits"] for each in rows):
        words += (
            " The CPU only converts between float and integers. If the application can pass and "
            "take integers, ExecuTorch's QuantizeInputs and QuantizeOutputs passes remove the "
            "conversions of inputs and outputs."
        )
    else:
        why = why_no_reason(overview.connection, overview.model_id, row["method"])
        words += f" No reason is known for it: {why.summary}."
    where = row["method"], row["module"], row["source"]
    yield Finding("fallback", words, *where, **figure, details=more)


def _no_delegate(overview: Overview, operators: int) -> str:
    query = sa.select(s.instruction.c.kernel).join(s.method)
    query = query.where(s.method.c.model_id == overview.model_id, s.instruction.c.kernel != "")
    kernels = overview.connection.scalars(query).all()
    if optimised := sum(kernel.startswith("cortex_m::") for kernel in kernels):
        return (
            f"Cortex-M needs no delegate: {optimised:,} of the program's "
            f"{counted(len(kernels), 'kernel call')} use its optimised kernels."
        )
    return f"Nothing is delegated: the CPU runs {counted(operators, 'operator')}."


def _slowest(overview: Overview, rows: list[Cells]) -> str:
    row = rows[0]
    what = f"{_described(row)}, which takes {time_of(overview, row)}."
    if len(rows) == 1:
        return f"The only operator that falls back to the CPU is {what}"
    words = f"{len(rows):,} operators fall back to the CPU"
    shares: list[float] = [
        r["typical_share_pct"] or 0 for r in rows if r["method"] == row["method"]
    ]
    if len(shares) > 1 and any(shares):
        share = whole_percent(min(sum(shares), 100))
        words += f", and the timed ones take {share} of {row['method']}"
    return f"{words}. The slowest timed is {what}"


def _most_common(rows: list[Cells], row: Cells) -> str:
    if len(rows) == 1:
        return f"The only operator that falls back to the CPU is {_described(row)}."
    words = f"{len(rows):,} operators fall back to the CPU, and no run shows what they cost."
    count = sum(other["op"] == row["op"] for other in rows)
    if count == 1:
        return f"{words} One is {_described(row)}."
    subject = "The commonest"
    if row["op"] != _commonest(rows)["op"]:
        subject = "Apart from checks, copies and conversions, the commonest"
    return f"{words} {subject} is {row['op']}, {count:,} times{_place(row, ', first')}."


def fragmentation(overview: Overview) -> Iterator[Finding]:
    """Report the method with the most fallbacks between two delegates of one backend."""
    splitters = [row for row in rows_in(overview.fallbacks()) if row["splits"]]
    for method, count in Counter(row["method"] for row in splitters).most_common(1):
        own = _major([row for row in splitters if row["method"] == method])
        # One row for each gap and type, so that the commonest type is in the most gaps.
        gaps: dict[tuple[str, str], Cells] = {}
        for row in own:
            gaps.setdefault((row["op"], row["splits"]), row)
        row = _commonest(list(gaps.values()))
        [whole] = [r for r in rows_in(overview.delegation("method")) if r["method"] == method]
        delegates = whole["delegated_subgraphs"]  # A record lists none that are in branches.
        parts = "several" if delegates is None else f"{delegates:,}"
        words = f"The method {method} is split into {parts} delegates"
        if count == 1:
            words += f", and {_described(row)} runs on the CPU between two of them."
        else:
            words += (
                f", with {count:,} fallbacks between them, such as {_described(row)}. Two "
                "delegates can merge only when every fallback between them is gone."
            )
        yield Finding(
            "fragmentation",
            words,
            method,
            row["module"],
            row["source"],
            amount=delegates,
            unit="delegates",
            details=details("delegation", overview.model, "--by", "delegate"),
        )


def _major(rows: list[Cells]) -> list[Cells]:
    """Leave out each kind of minor operator, unless that would leave nothing."""
    for pattern in _MINOR_OPS:
        rows = [row for row in rows if not pattern.search(row["op"] or "")] or rows
    return rows


def _commonest(rows: list[Cells]) -> Cells:
    """Return the first row of the commonest operator type."""
    [(op, _)] = Counter(row["op"] for row in rows).most_common(1)
    return next(row for row in rows if row["op"] == op)


def _described(row: Cells) -> str:
    return f"{row['op']}{_place(row)}"


def _place(row: Cells, lead: str = "") -> str:
    return "" if row["module"] in (None, TOP_LEVEL) else f"{lead} in {layer(row['module'])}"
