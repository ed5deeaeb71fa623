"""Findings about how values and times differ from a reference or a baseline."""

from collections.abc import Iterator

from etdb.accuracy.compare.results import AGREES
from etdb.accuracy.messages import describe_error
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


def mismatch(overview: Overview) -> Iterator[Finding]:
    frame = overview.accuracy().frame
    if frame is None:
        return
    more, cause = details("accuracy", *overview.compared), overview.cause
    if cause is None:
        verdict = frame.attrs["headline"].removeprefix("No cause: ")
        if frame["verdict"].eq(AGREES).any():  # Otherwise a note says why nothing was compared.
            words = f"Against {overview.reference}, {verdict[0].lower()}{verdict[1:]}."
            yield Finding("accuracy", words, details=more)
        return
    node = cause.node.target
    where = f" in {node.module}" if node.module and node.module not in node.name else ""
    if cause.node.reference is None:
        words = f"The first NaN comes from {node.name}{where}."
    else:
        distance = describe_error(cause.output, frame["mode"][frame["cause"]].iloc[0])
        words = f"The numbers first part from {overview.reference} at {node.name}{where}: "
        words += f"{distance}; {cause.explanation}."
    yield Finding(
        "mismatch",
        words,
        module=node.module or None,
        source=node.source,
        code=node.code,
        amount=cause.output.error,
        unit=None if cause.output.error is None else "relative L2 error",
        details=more,
    )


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
