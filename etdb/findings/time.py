"""Findings about where the time goes.

They compare medians, because a long cold start would dominate the means.
"""

from collections.abc import Iterator

from etdb.findings.finding import Finding, details, layer, rows_in
from etdb.output.cells import Cells, time_unit
from etdb.overview import Overview
from etdb.store.labels import MODULE, TOP_LEVEL, UNATTRIBUTED
from etdb.text.numbers import quantity
from etdb.timing.groups import RUNTIME

_MAX_METHODS = 3
#: A first iteration is reported if it takes this many times the median.
_COLD_RATIO = 2


def slowest_layers(overview: Overview) -> Iterator[Finding]:
    """Report each slow method's slowest layer, and any unattributed time that exceeds it."""
    for whole in rows_in(overview.latency("method"))[:_MAX_METHODS]:
        rows = _rows(overview, "module", whole["method"])
        slowest = next((row for row in rows if row["_kind"] == MODULE), None)
        if slowest is None:
            yield from _slowest_operation(overview, whole["method"])
            continue
        slower = rows[: rows.index(slowest)]
        hidden = next((row for row in slower if row["_kind"] == UNATTRIBUTED), None)
        yield _slowest_layer(overview, slowest, is_certain=hidden is None)
        if hidden:
            yield _unattributed(overview, hidden)


def _slowest_layer(overview: Overview, row: Cells, is_certain: bool) -> Finding:
    method, module = row["method"], row["module"]
    subject = f"The slowest {'part' if module == TOP_LEVEL else 'layer'} of {method}"
    subject += "" if is_certain else " that can be named"
    return Finding(
        "slowest_layer",
        f"{subject} is {layer(module)}: {time_of(overview, row)}.",
        method,
        module,
        slowest_line(overview, method, module),
        **median_of(row),
        details=details("latency", overview.name, "--by", "module"),
    )


def _slowest_operation(overview: Overview, method: str) -> Iterator[Finding]:
    """Report the slowest operator type, if there is one, when no time is tied to a module."""
    for row in [row for row in _rows(overview, "op_type", method) if row["op_type"] != RUNTIME][:1]:
        words = f"The slowest part of {method} is {row['op_type']}: {time_of(overview, row)}."
        more = details("latency", overview.name)
        yield Finding("slowest_part", words, method, **median_of(row), details=more)


def _unattributed(overview: Overview, row: Cells) -> Finding:
    backend = row["_backend"]
    return Finding(
        "unattributed_time",
        f"More of {row['method']} is spent in {backend}, on layers that the files do not name: "
        f"{time_of(overview, row)}.",
        row["method"],
        **median_of(row),
        details=details("latency", overview.name, "--by", "instruction"),
    )


def cold_start(overview: Overview) -> Iterator[Finding]:
    """Report a slow first iteration of the slowest method."""
    for row in rows_in(overview.latency("method"))[:1]:
        unit = time_unit(row, "p50")
        first, median = row[f"coldstart_{unit}"], row[f"p50_{unit}"]
        if median and first >= _COLD_RATIO * median:
            yield Finding(
                "cold_start",
                f"The first iteration of {row['method']} takes {quantity(first, unit)}, against a "
                f"median of {quantity(median, unit)}. Means and shares include it.",
                row["method"],
                amount=first,
                unit=unit,
                details=details("latency", overview.name, "--by", "iteration"),
            )


def slowest_line(overview: Overview, method: str, module: str) -> str | None:
    """Return the source line of the module's slowest operator."""
    operators = (row for row in _rows(overview, "operator", method) if row["module"] == module)
    slowest = next(operators, None)
    return str(slowest["source"]) if slowest and slowest["_has_source"] else None


def median_of(row: Cells) -> Cells:
    unit = time_unit(row, "p50")
    return {"amount": row.get(f"p50_{unit}"), "unit": unit}


def time_of(overview: Overview, row: Cells) -> str:
    """Describe the row's median time, out of its method's."""
    [whole] = _rows(overview, "method", row["method"])
    own, total = (quantity(**median_of(each)) for each in (row, whole))
    return f"{'an estimated' if overview.is_estimated else 'a median of'} {own}, out of {total}"


def _rows(overview: Overview, by: str, method: str) -> list[Cells]:
    return [row for row in rows_in(overview.latency(by)) if row["method"] == method]
