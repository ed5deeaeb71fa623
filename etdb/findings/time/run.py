"""Findings about a run as a whole: its clock, its counters and its iterations."""

from collections.abc import Iterator

import sqlalchemy as sa

from etdb.findings.finding import Finding, Stake, details, rows_in, timed_label
from etdb.findings.time.rows import run_conditions
from etdb.findings.time.words import fact_and_fix
from etdb.output.cells import time_unit
from etdb.overview import Overview
from etdb.queries.latency import caveats
from etdb.store import schema as s
from etdb.text.arguments import option
from etdb.text.numbers import number, quantity
from etdb.text.words import sentence
from etdb.timing.conditions import stopped_clock_warning

#: A first iteration is reported if it takes this many times the median.
_COLD_RATIO = 2


def stopped_clock(overview: Overview) -> Iterator[Finding]:
    if any(run["is_stopped"] for run in run_conditions(overview)):
        more = details("latency", overview.name, "--by", "event")
        words, fix = fact_and_fix(stopped_clock_warning(overview.name))
        yield Finding("stopped_clock", words, details=more, fix=fix, stake=Stake.UNRELIABLE_FIGURE)


def board_counters(overview: Overview) -> Iterator[Finding]:
    """Report a run's main counters, if they are all that was measured."""
    counters = overview.counters().with_kinds
    if counters is not None and (lines := counters.attrs["lines"]):
        more = details("counters", counters.attrs["run"])
        brief = "; ".join(line.rstrip(".") for line in lines)
        yield Finding("counters", " ".join(lines), details=more, stake=Stake.FACT, summary=brief)


def mixed_iterations(overview: Overview) -> Iterator[Finding]:
    """Report each method whose iterations are of two kinds. The amount is their medians' ratio."""
    for whole in rows_in(overview.latency("method")):
        if found := whole["_populations"]:
            words = caveats.describe_populations(found, timed_label(whole), time_unit(whole, "p50"))
            yield Finding(
                "mixed_iterations",
                sentence(words),
                whole["method"],
                amount=found.slow.median / found.fast.median,
                unit="times",
                details=details("latency", overview.name, "--iterations", found.slow.iterations),
                phase=whole.get("phase"),
                fix=(
                    f"Give `etdb latency` one kind with "
                    f"`{option('iterations', found.slow.iterations)}`, or record again with inputs "
                    "of one size on an idle device."
                ),
                stake=Stake.UNRELIABLE_FIGURE,
            )


def cold_start(overview: Overview) -> Iterator[Finding]:
    """Report a slow first iteration of the slowest method.

    An LLM's is its prefill, which is long because of the prompt, and so is not reported.
    """
    for row in rows_in(overview.latency("method"))[:1]:
        if row.get("phase"):
            return
        unit = time_unit(row, "p50")
        first, median, others = row[f"coldstart_{unit}"], row[f"p50_{unit}"], "the median"
        if setup := run_conditions(overview)[0]["setup_ms"]:  # Only a profiled run pays for it.
            first -= setup
        if row["_populations"]:  # It may only be one of the slower kind.
            median, others = row["_populations"].slow.median, "the slower kind"
        if median and first >= _COLD_RATIO * median:
            words = (
                f"The first iteration of {row['method']} takes {quantity(first, unit)}, "
                f"{number(first / median, digits=2)} times as long as {others}."
            )
            if setup:
                words += " That leaves out the setting up of its backend's profiling."
            if not _has_fixed_inputs(overview, row["method"]):
                words += " That may be a cold start, or a larger input such as an LLM's prompt."
            yield Finding(
                "cold_start",
                f"{words} Means include it.",
                row["method"],
                amount=first,
                unit=unit,
                details=details("latency", overview.name, "--by", "iteration"),
                stake=Stake.FACT,
                summary=f"first call {quantity(first, unit)}",
            )


def _has_fixed_inputs(overview: Overview, method: str) -> bool:
    """Return whether the program shows that the method's inputs have one size in every call."""
    t = s.program_tensor.c
    query = (
        sa.select(t.is_dynamic)
        .join(s.method, s.method.c.id == t.method_id)
        .where(s.method.c.model_id == overview.model_id, s.method.c.name == method)
        .where(t.input_position.is_not(None))
    )
    return set(overview.connection.scalars(query)) == {False}
