"""Findings about where the time goes."""

from __future__ import annotations

from collections.abc import Iterator

from etdb.actions.findings.finding import (
    Cells,
    Finding,
    details,
    is_layer,
    layer,
    percent,
    quantity,
    rows_of,
    unit_of,
)
from etdb.actions.overview import Overview
from etdb.timing.groups import UNATTRIBUTED

_MOST_METHODS = 3
#: The share of a method's time above which the slowest layer may be hidden in it.
_UNATTRIBUTED_PCT = 20
#: How many times the median a first iteration must take to be worth a word.
_COLD_RATIO = 2


def slowest_layers(overview: Overview) -> Iterator[Finding]:
    """For each of the slowest methods; or, where no time is on a module, its slowest part."""
    for whole in rows_of(overview.latency("method"))[:_MOST_METHODS]:
        method = whole["method"]
        layers = [row for row in _rows(overview, "module", method) if is_layer(row["module"])]
        if layers:
            module, row, by = layers[0]["module"], layers[0], "module"
            subject = f"slowest layer of {method} is {layer(module)}"
        else:
            module, row, by = None, _rows(overview, "op_type", method)[0], "op_type"
            subject = f"slowest part of {method} is {row['op_type']}"
        unit = unit_of(row, "p50")
        median = row[f"p50_{unit}"]
        share = "" if row["share_pct"] is None else f", {percent(row['share_pct'])} of the time"
        yield Finding(
            "slowest_layer",
            f"The {subject}: {_estimated(overview)}{quantity(median, unit)}{share}.",
            method,
            module,
            module and slowest_line(overview, method, module),
            amount=median,
            unit=unit,
            details=details("latency", overview.name, "--by", by),
        )


def slowest_line(overview: Overview, method: str, module: str) -> str | None:
    """That of the module's slowest operator."""
    operators = (row for row in _rows(overview, "operator", method) if row["module"] == module)
    source = next(operators, {}).get("source")
    return None if source is None or source.startswith("(") else str(source)


def unattributed_time(overview: Overview) -> Iterator[Finding]:
    methods = {row["method"] for row in rows_of(overview.latency("method"))[:_MOST_METHODS]}
    for row in rows_of(overview.latency("module")):
        share = row["share_pct"] or 0
        is_large = share > _UNATTRIBUTED_PCT and row["method"] in methods
        if is_large and row["module"].endswith(UNATTRIBUTED):
            backend = row["module"].removesuffix(UNATTRIBUTED).strip("( ")
            yield Finding(
                "unattributed_time",
                f"{percent(share)} of the time of {row['method']} is spent in {backend}, "
                "and the files do not say on which layers.",
                row["method"],
                amount=share,
                unit="%",
                details=details("latency", overview.name, "--by", "instruction"),
            )


def cold_start(overview: Overview) -> Iterator[Finding]:
    """For the slowest method only."""
    for row in rows_of(overview.latency("method"))[:1]:
        unit = unit_of(row, "p50")
        first, median = row[f"coldstart_{unit}"], row[f"p50_{unit}"]
        if median and first >= _COLD_RATIO * median:
            yield Finding(
                "cold_start",
                f"The first iteration of {row['method']} takes {quantity(first, unit)}, "
                f"{first / median:.1f} times the median. Means and shares include it.",
                row["method"],
                amount=first,
                unit=unit,
                details=details("latency", overview.name, "--by", "iteration"),
            )


def _rows(overview: Overview, by: str, method: str) -> list[Cells]:
    return [row for row in rows_of(overview.latency(by)) if row["method"] == method]


def _estimated(overview: Overview) -> str:
    return "an estimated " if overview.is_estimated else ""
