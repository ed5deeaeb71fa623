"""Findings about how times differ from a baseline."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, details, layer, rows_in
from etdb.findings.time import slowest_line
from etdb.output.cells import time_unit
from etdb.overview import Overview
from etdb.queries.diff.medians import FASTER, SLOWER, WITHIN_NOISE
from etdb.store.labels import MODULE
from etdb.text.numbers import percent_change, quantity

_MAX_METHODS = 3
_VERDICT_WORDS = {
    SLOWER: "slower than",
    FASTER: "faster than",
    WITHIN_NOISE: "within noise of its time",
}


def whole_time(overview: Overview) -> Iterator[Finding]:
    """Report the change in each method's total time, changed methods first."""
    judged = [row for row in rows_in(overview.diff("method")) if row["verdict"] in _VERDICT_WORDS]
    judged.sort(key=lambda row: list(_VERDICT_WORDS).index(row["verdict"]))
    for row in judged[:_MAX_METHODS]:
        unit = time_unit(row, "change")
        before, after = (quantity(row[f"{side}_{unit}"], unit) for side in ("base", "new"))
        change = "" if row["change_pct"] is None else f" ({percent_change(row['change_pct'])})"
        yield Finding(
            "time_change",
            f"{row['method']} is {_VERDICT_WORDS[row['verdict']]} in {overview.baseline}: "
            f"from {before} to {after}{change}, leaving out the first iteration.",
            row["method"],
            amount=row[f"change_{unit}"],
            unit=unit,
            details=details("diff", str(overview.baseline), overview.name, "--by", "method"),
        )


def slowest_change(overview: Overview) -> Iterator[Finding]:
    """Report the layer that slowed down the most, in a method that is slower overall."""
    slower = {row["method"] for row in rows_in(overview.diff("method")) if row["verdict"] == SLOWER}
    for row in rows_in(overview.diff("module")):
        unit = time_unit(row, "change")
        change, module = row.get(f"change_{unit}") or 0, row["module"]
        is_real = change > 0 and row["verdict"] != WITHIN_NOISE
        if row["method"] in slower and is_real and row["_kind"] == MODULE:
            yield Finding(
                "slowdown",
                f"The layer that slowed the most is {layer(module)}, by {quantity(change, unit)}.",
                row["method"],
                module,
                slowest_line(overview, row["method"], module),
                amount=change,
                unit=unit,
                details=details("diff", str(overview.baseline), overview.name),
            )
            return
