"""Findings about the operators that were not delegated."""

import re
from collections import Counter
from collections.abc import Iterator

from etdb.findings.finding import Finding, details, layer, phase_options, rows_in, timed_label
from etdb.findings.time import median_of, rows_by, slowest_methods, time_of
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.fallbacks.reasons import why_no_reason
from etdb.store.labels import TOP_LEVEL
from etdb.text.numbers import counted, whole_percent
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, ORDINARY

#: Operators that are often numerous, but seldom what a user should change: first those that
#: view a tensor or convert it for a delegate, then those that copy it.
_MINOR_OPS = (
    re.compile(r"^executorch_prim|[.:]view_copy|[.:](de)?quantize_"),
    re.compile(r"_copy\b|[.:]_?clone"),
)
_CONVERSION = re.compile(r"[.:](de)?quantize_per_tensor\b")
_COPY = "aten::copy_"
#: Writing buffers back is reported from this share of a method on.
_NOTABLE_PCT = 5


def costliest_fallback(overview: Overview) -> Iterator[Finding]:
    """Report the slowest fallback or, if none has a time, the commonest."""
    on_cpu = [row for row in _each_once(overview) if row["kind"] != BOOKKEEPING]
    rows = [row for row in on_cpu if row["kind"] == ORDINARY]
    more = details("fallbacks", overview.name)
    count: Cells = {"amount": len(rows), "unit": "operators"}
    delegates = {row["delegated_subgraphs"] for row in rows_in(overview.delegation("method"))}
    table = overview.fallbacks().frame
    libraries = {} if table is None else table.attrs["kernel_libraries"]
    if on_cpu and delegates == {0} and not libraries:
        words = _no_delegate(len(on_cpu), len(on_cpu) - len(rows))
        count["amount"] = len(on_cpu)
        yield Finding("nothing_delegated", words, **count, details=more)
        return
    if not rows:
        return
    library = libraries.get(rows[0]["method"])
    target = f"from {library}'s optimised kernels to the portable ones" if library else "to the CPU"
    if median_of(rows[0])["amount"]:
        row = _slowest_repeat(overview, rows)
        words, figure = _slowest(overview, rows, row, target), median_of(row)
        options = [*phase_options(row), *["--fold"] * ("instances" in row)]
        more = details("fallbacks", overview.name, *options)
    else:
        row, figure = _as_repeated(overview, _commonest(_major(rows)), rows), count
        words = _most_common(rows, row, target)
    if row["reason"]:
        words += f" The partitioner's reason: {row['reason'].rstrip('.')}."
    elif all(_CONVERSION.search(each["op"] or "") and not each["splits"] for each in rows):
        words += (
            " The CPU only converts between float and integers. If the application can pass and "
            "take integers, ExecuTorch's QuantizeInputs and QuantizeOutputs passes remove the "
            "conversions of inputs and outputs."
        )
    elif row["inferred_reason"]:
        words += f" The likeliest reason, {row['inferred_reason']}."
    else:
        why = why_no_reason(overview.connection, overview.model_id, row["method"], library)
        words += f" No reason is known for it: {why.summary}."
    where = row["method"], row["module"], row["source"]
    yield Finding("fallback", words, *where, **figure, details=more, phase=row.get("phase"))


def _each_once(overview: Overview, fold: bool = False) -> list[Cells]:
    """Return the operators on the CPU, with each method's times from its first phase: decode."""
    rows = rows_in(overview.fallbacks(fold=fold))
    first = {row["method"]: row.get("phase") for row in reversed(rows)}
    return [row for row in rows if row.get("phase") == first[row["method"]]]


def _slowest_repeat(overview: Overview, rows: list[Cells]) -> Cells:
    """Return the slowest fallback, taking those of a repeated block's instances together."""
    repeats = (row for row in _each_once(overview, fold=True) if row.get("instances", 1) > 1)
    candidates = [rows[0], *(row for row in repeats if row["kind"] == ORDINARY)]
    return max(candidates, key=lambda row: median_of(row)["amount"] or 0)


def _as_repeated(overview: Overview, row: Cells, rows: list[Cells]) -> Cells:
    """Give the row its folded module, if other instances of that have the same fallback."""
    folded = overview.folding.fold(row["module"] or "")
    having = {each["module"] for each in rows if each["op"] == row["op"]}
    is_repeated = len(having.intersection(overview.folding.members(folded))) > 1
    return row | {"module": folded} if is_repeated else row


def _no_delegate(operators: int, custom: int) -> str:
    words = f"Nothing is delegated: the CPU runs {counted(operators, 'operator')}"
    return f"{words}, {custom:,} of them with custom kernels." if custom else f"{words}."


def _slowest(overview: Overview, rows: list[Cells], row: Cells, target: str) -> str:
    calls = row.get("operators", 1)
    takes = f"whose {calls:,} calls together take" if calls > 1 else "which takes"
    what = f"{_described(row)}, {takes} {time_of(overview, row)}."
    if len(rows) == 1:
        return f"The only operator that falls back {target} is {what}"
    words = f"{len(rows):,} operators fall back {target}"
    shares: list[float] = [
        r["typical_share_pct"] or 0 for r in rows if r["method"] == row["method"]
    ]
    if len(shares) > 1 and any(shares):
        share = whole_percent(min(sum(shares), 100))
        words += f", and the timed ones take {share} of {timed_label(row)}"
    return f"{words}. The slowest timed is {what}"


def _most_common(rows: list[Cells], row: Cells, target: str) -> str:
    if len(rows) == 1:
        return f"The only operator that falls back {target} is {_described(row)}."
    words = f"{len(rows):,} operators fall back {target}, and no run shows what they cost."
    count = sum(other["op"] == row["op"] for other in rows)
    if count == 1:
        return f"{words} One is {_described(row)}."
    subject = "The commonest"
    if row["op"] != _commonest(rows)["op"]:
        subject = "Apart from checks, copies and conversions, the commonest"
    return f"{words} {subject} is {row['op']}, {count:,} times{_place(row, ', first')}."


def fragmentation(overview: Overview) -> Iterator[Finding]:
    """Report the method with the most fallbacks between two delegates of one backend."""
    between = [row for row in _each_once(overview) if row["splits"]]
    splitters = [row for row in between if row["kind"] == ORDINARY]
    for method, count in Counter(row["method"] for row in splitters).most_common(1):
        own = _major([row for row in splitters if row["method"] == method])
        # One row for each gap and type, so that the commonest type is in the most gaps.
        gaps: dict[tuple[str, str], Cells] = {}
        for row in own:
            gaps.setdefault((row["op"], row["splits"]), row)
        row = _as_repeated(overview, _commonest(list(gaps.values())), own)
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
        if chosen := [r for r in between if r["kind"] == CUSTOM and r["method"] == method]:
            words += f" Custom kernels, such as {chosen[0]['op']}, will still divide it."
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


def write_backs(overview: Overview) -> Iterator[Finding]:
    """Report the copies that write mutated buffers back, if they take much of a method."""
    for whole in slowest_methods(overview)[:1]:
        copies = (row for row in rows_by(overview, "op_type", whole) if row["op_type"] == _COPY)
        row = next(copies, None)
        if row is None or (row["typical_share_pct"] or 0) < _NOTABLE_PCT:
            return
        words = (
            f"After each call of {timed_label(row)}, the buffers that it changed are copied back "
            f"whole, which takes {time_of(overview, row)}. Export with "
            "ExecutorchBackendConfig(run_reinplace_pass=True), which updates them in place where "
            "the change is an index_put."
        )
        more = details("latency", overview.name, "--by", "op_type", *phase_options(row))
        figure, phase = median_of(row), row.get("phase")
        yield Finding("write_back", words, row["method"], **figure, details=more, phase=phase)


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
