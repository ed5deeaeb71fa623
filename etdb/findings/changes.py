"""Findings about how times differ from a baseline."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, details, phase_options, rows_in
from etdb.findings.time import slowest_line
from etdb.output.cells import Cells, time_unit
from etdb.overview import Overview
from etdb.queries.diff.medians import CANNOT_TELL, FASTER, SLOWER, WITHIN_NOISE
from etdb.text.numbers import percent_change, quantity

_MAX_METHODS = 3
#: How each verdict opens its sentence, the most important first.
_OPENINGS = {
    SLOWER: "{method} is slower than in {baseline}",
    FASTER: "{method} is faster than in {baseline}",
    WITHIN_NOISE: "{method} differs from {baseline} by no more than the noise",
    CANNOT_TELL: "Cannot tell whether {method} is slower than in {baseline}, because {reason}",
}


def whole_time(overview: Overview) -> Iterator[Finding]:
    """Report the change in each method's total time, changed methods first."""
    answer = overview.diff("method")
    if answer.with_kinds is None or answer.with_kinds.empty:
        return
    accounts = answer.with_kinds.attrs["_methods"]
    rows = [r for r in rows_in(answer) if r["verdict"] in _OPENINGS and r["_label"] in accounts]
    rows.sort(key=lambda row: list(_OPENINGS).index(row["verdict"]))
    for row in rows[:_MAX_METHODS]:
        label, unit = row["_label"], time_unit(row, "change")
        basis, reason = accounts[label]
        words = _OPENINGS[row["verdict"]].format(
            method=label, baseline=overview.baseline, reason=reason
        )
        is_known = row["verdict"] != CANNOT_TELL
        yield Finding(
            "time_change",
            f"{words}: {_times(row, unit)}. That compares {basis}." if is_known else f"{words}.",
            row["method"],
            amount=row[f"change_{unit}"] if is_known else None,
            unit=unit if is_known else None,
            details=details("diff", str(overview.baseline), overview.name, "--by", "method"),
            phase=row.get("phase"),
        )


def _times(row: Cells, unit: str) -> str:
    before, after = (quantity(row[f"{side}_{unit}"], unit) for side in ("base", "new"))
    change = "" if row["change_pct"] is None else f" ({percent_change(row['change_pct'])})"
    return f"it went from {before} to {after}{change}"


def slowest_change(overview: Overview) -> Iterator[Finding]:
    """Report where the method that slowed the most lost its time."""
    frame = overview.diff("module").with_kinds
    if frame is None or frame.empty or not frame.attrs["_slowdowns"]:
        return
    slowdown = frame.attrs["_slowdowns"][0]
    method, module = slowdown.method, slowdown.module
    # Both this and the slowdowns have decode first.
    slower = (row for row in rows_in(overview.diff("method")) if row["verdict"] == SLOWER)
    whole = next((row for row in slower if row["method"] == method), {"method": method})
    options = [*phase_options(whole), *["--fold"] * (overview.folding.instances(module or "") > 1)]
    yield Finding(
        "slowdown",
        slowdown.sentence,
        method,
        module,
        module and slowest_line(overview, whole, module),
        amount=slowdown.change,
        unit=module and time_unit(frame, "change"),
        details=details("diff", str(overview.baseline), overview.name, *options),
        phase=whole.get("phase"),
    )
