"""Put a row's time into words, with how it is known."""

from etdb.findings.time.rows import median_of, rows_by, run_conditions
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.text.numbers import quantity, whole_percent
from etdb.text.words import sentence
from etdb.timing.phases import PREFILL


def time_of(overview: Overview, row: Cells) -> str:
    """Describe the row's share of its method's time, and how that is known."""
    amount, unit = median_of(row).values()
    if not amount and (bound := row.get(f"resolution_{unit}")):
        return f"less than {quantity(bound, unit)}, which is too short for the timer"
    share, times = row["typical_share_pct"], against_method(overview, row)
    return times if share is None else f"{whole_percent(share)} of the time ({times})"


def against_method(overview: Overview, row: Cells) -> str:
    [whole] = [row["_whole"]] if "_whole" in row else rows_by(overview, "method", row)
    times = " out of ".join(quantity(**median_of(each)) for each in (row, whole))
    if overview.is_estimated:
        return f"an estimated {times}"
    is_prefill = whole.get("phase") == PREFILL
    if whole["count"] == 1:
        words = [times if is_prefill else f"{times}, in one cold iteration"]
    else:
        words = [f"a median of {times}" + " a call" * is_prefill]
    [run] = run_conditions(overview)
    if row.get("_has_estimates"):
        words.append(f"by {run['estimated_by']}'s estimate")
    if run["setup_ms"] and whole["count"] == 1:
        words.append(f"with {quantity(run['setup_ms'], 'ms')} spent setting up its profiling")
    if "_iterations" in row:
        words.append("in the slower kind of iteration")
    elif whole["_populations"]:
        words.append("over both kinds of iteration")
    if run["is_slowed"]:
        words.append("slowed by logging values")
    return ", ".join(words)


def fact_and_fix(message: str) -> tuple[str, str | None]:
    """Split a message of the form `what is so; what to do` into two sentences."""
    words, found, remedy = message.rpartition("; ")
    return (sentence(words), sentence(remedy)) if found else (sentence(message), None)
