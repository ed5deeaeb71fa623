"""Findings about where the time goes.

They compare medians, because a long cold start would dominate the means.
"""

import re
from collections.abc import Iterator

import pandas as pd
import sqlalchemy as sa

from etdb.findings.finding import (
    Finding,
    Stake,
    details,
    dominant_instance,
    layer,
    phase_options,
    rows_in,
    timed_label,
    timed_with,
)
from etdb.output.cells import Cells, time_unit
from etdb.overview import Overview
from etdb.queries.choice import choose_run
from etdb.queries.latency import caveats
from etdb.queries.latency.answer import latency
from etdb.store import schema as s
from etdb.store.labels import MODULE, PROFILING, TOP_LEVEL, UNATTRIBUTED
from etdb.store.rows import grouped
from etdb.text.arguments import option
from etdb.text.numbers import number, quantity, whole_percent
from etdb.text.words import sentence
from etdb.timing.conditions import (
    clock_is_stopped,
    estimating_backend,
    run_is_slowed,
    setup_ms,
    stopped_clock_warning,
)
from etdb.timing.groups import RUNTIME
from etdb.timing.phases import PREFILL
from etdb.values.frames import frame

_MAX_METHODS = 3
#: A first iteration is reported if it takes this many times the median.
_COLD_RATIO = 2
#: With fewer, a stall or a cold start can make one instance of a repeated layer stand out.
FEWEST_ITERATIONS = 5
#: Quantizing is advised for a layer with this share of its method, and this time.
_HOT_PCT, _HOT_MS = 30, 1
_QUANTIZABLE = re.compile(r"aten\.(convolution|linear|addmm)\.")


def stopped_clock(overview: Overview) -> Iterator[Finding]:
    if any(run["is_stopped"] for run in _conditions(overview)):
        more = details("latency", overview.name, "--by", "event")
        words, fix = _apart(stopped_clock_warning(overview.name))
        yield Finding("stopped_clock", words, details=more, fix=fix, stake=Stake.UNRELIABLE_FIGURE)


def _apart(message: str) -> tuple[str, str | None]:
    """Split a message of the form `what is so; what to do` into two sentences."""
    words, found, remedy = message.rpartition("; ")
    return (sentence(words), sentence(remedy)) if found else (sentence(message), None)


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


def slowest_methods(overview: Overview) -> list[Cells]:
    """Return the rows of the slowest methods. With phases, of the slowest in each, decode first."""
    rows = rows_in(overview.latency("method"))
    if any(row.get("phase") for row in rows):
        rows = [own[0] for own in grouped((row["phase"], row) for row in rows).values()]
    return rows[:_MAX_METHODS]


def slowest_layers(overview: Overview) -> Iterator[Finding]:
    """Report each slow method's slowest layer, after any unattributed time that exceeds it."""
    for position, whole in enumerate(slowest_methods(overview)):
        for finding in _slowest_of(overview, whole):
            yield finding if position == 0 else finding._replace(summary=None)


def _slowest_of(overview: Overview, whole: Cells) -> Iterator[Finding]:
    rows = _timed_rows(overview, "module", whole)
    slowest = next((row for row in rows if row["_kind"] == MODULE), None)
    if slowest is None:
        yield from _slowest_operation(overview, whole)
        return
    slower = rows[: rows.index(slowest)]
    if slowest.get("instances", 1) > 1 and whole["count"] >= FEWEST_ITERATIONS:
        layers = [row for row in rows if row["_kind"] == MODULE]
        each = _timed_rows(overview, "module", whole, fold=False)
        slowest = dominant_instance(overview, layers, each, "typical_share_pct") or slowest
    hidden = next((row for row in slower if row["_kind"] == UNATTRIBUTED), None)
    if hidden:
        more = _more(overview, hidden, "--by", "instruction")
        yield _unattributed(overview, hidden, "unattributed_time", more)
    yield _slowest_layer(overview, slowest, is_certain=hidden is None)


def _slowest_layer(overview: Overview, row: Cells, is_certain: bool) -> Finding:
    module, instances = row["module"], row.get("instances", 1)
    subject = f"The slowest {'part' if module == TOP_LEVEL else 'layer'} of {timed_label(row)}"
    subject += "" if is_certain else " that can be named"
    together = f", its {instances:,} instances together" if instances > 1 else ""
    words = f"{subject} is {layer(module)}{together}: {time_of(overview, row)}."
    more = _more(overview, row, "--by", "module", *["--fold"] * (instances > 1))
    name = "part: the top-level code" if module == TOP_LEVEL else f"layer {layer(module)}"
    finding = _about(row, "slowest_layer", words, more, f"slowest {name}")
    finding = finding._replace(module=module, source=slowest_line(overview, row, module))
    if not is_certain:
        return finding._replace(summary=None)
    if fix := _how_to_quantize(overview, row):
        words += f" XNNPACK computes it in {row['precision']}."
        return finding._replace(finding=words, fix=fix, stake=Stake.COST, summary=None)
    return finding


def _how_to_quantize(overview: Overview, row: Cells) -> str | None:
    """Return the fix for a layer that is much of the time, and is a float matrix product."""
    is_notable = row["typical_share_pct"] >= _HOT_PCT and (row.get("p50_ms") or 0) >= _HOT_MS
    # The rules for an LLM name its exporter's options.
    if not is_notable or row["precision"] != "float32" or row.get("phase"):
        return None
    slowest = _slowest_operator(overview, row, row["module"])
    if slowest is None or slowest["backend"] != "XnnpackBackend":
        return None
    o = s.operator.c
    query = sa.select(o.op).select_from(s.operator.join(s.stage).join(s.method))
    query = query.where(s.method.c.model_id == overview.model_id, s.stage.c.is_linked)
    query = query.where(s.method.c.name == row["method"], o.name == slowest["operator"])
    if not any(_QUANTIZABLE.match(op) for op in overview.connection.scalars(query)):
        return None
    return (
        "Quantize it to 8 bits, at some cost in accuracy: call `prepare_pt2e` with "
        "`XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))`, "
        "calibrate, and call `convert_pt2e`."
    )


def _about(row: Cells, kind: str, words: str, more: str, subject: str) -> Finding:
    """Make a fact whose amount is the row's median."""
    share = row["typical_share_pct"]
    return Finding(
        kind,
        words,
        row["method"],
        **median_of(row),
        details=more,
        phase=row.get("phase"),
        share_pct=share,
        stake=Stake.FACT,
        summary=f"{subject} ({whole_percent(share)} of {row.get('phase') or 'the time'})",
    )


def _slowest_operation(overview: Overview, whole: Cells) -> Iterator[Finding]:
    """Report the slowest operator type, if there is one, when no time is tied to a module."""
    rows = [row for row in _timed_rows(overview, "op_type", whole) if row["op_type"] != RUNTIME]
    rows = [row for row in rows if row["_kind"] != PROFILING]
    for row in rows[:1]:
        more, name = _more(overview, row), row["op_type"]
        if row["_is_remainder"]:
            yield _unattributed(overview, row, "slowest_part", more)
        else:
            words = f"The slowest part of {timed_label(row)} is {name}: {time_of(overview, row)}."
            yield _about(row, "slowest_part", words, more, f"slowest part {name}")


def _unattributed(overview: Overview, row: Cells, kind: str, more: str) -> Finding:
    """Report time that is tied to no layer. It needs action if it can be split."""
    backend = "a delegate" if row["_backend"] == "delegate" else row["_backend"]
    time, share = median_of(row)["amount"], row["typical_share_pct"]
    words = caveats.describe_unattributed(backend, time, share, row["_rounding"], timed_label(row))
    words = f"{sentence(words)} That is {_against_method(overview, row)}."
    why, fix = _apart(row["_why_unsplit"]) if row["_why_unsplit"] else ("", None)
    subject = f"unattributed time in {backend}"
    finding = _about(row, kind, f"{words} {why}".strip(), more, subject)
    if fix is None:
        return finding
    return finding._replace(fix=fix, stake=Stake.UNRELIABLE_FIGURE, summary=None)


def cold_start(overview: Overview) -> Iterator[Finding]:
    """Report a slow first iteration of the slowest method.

    An LLM's is its prefill, which is long because of the prompt, and so is not reported.
    """
    for row in rows_in(overview.latency("method"))[:1]:
        if row.get("phase"):
            return
        unit = time_unit(row, "p50")
        first, median, others = row[f"coldstart_{unit}"], row[f"p50_{unit}"], "the median"
        if setup := _conditions(overview)[0]["setup_ms"]:  # Only a profiled run pays for it.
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


def slowest_line(overview: Overview, whole: Cells, module: str) -> str | None:
    """Return the source line of the slowest operator in a module, which may be a folded one."""
    slowest = _slowest_operator(overview, whole, module)
    return str(slowest["source"]) if slowest and slowest["_has_source"] else None


def _slowest_operator(overview: Overview, whole: Cells, module: str) -> Cells | None:
    members = set(overview.folding.members(module))
    operators = rows_by(overview, "operator", whole)
    return next((row for row in operators if row["module"] in members), None)


def median_of(row: Cells) -> Cells:
    unit = time_unit(row, "p50")
    return {"amount": row.get(f"p50_{unit}"), "unit": unit}


def time_of(overview: Overview, row: Cells) -> str:
    """Describe the row's share of its method's time, and how that is known."""
    amount, unit = median_of(row).values()
    if not amount and (bound := row.get(f"resolution_{unit}")):
        return f"less than {quantity(bound, unit)}, which is too short for the timer"
    share, times = row["typical_share_pct"], _against_method(overview, row)
    return times if share is None else f"{whole_percent(share)} of the time ({times})"


def _against_method(overview: Overview, row: Cells) -> str:
    [whole] = [row["_whole"]] if "_whole" in row else rows_by(overview, "method", row)
    times = " out of ".join(quantity(**median_of(each)) for each in (row, whole))
    if overview.is_estimated:
        return f"an estimated {times}"
    is_prefill = whole.get("phase") == PREFILL
    if whole["count"] == 1:
        words = [times if is_prefill else f"{times}, in one cold iteration"]
    else:
        words = [f"a median of {times}" + " a call" * is_prefill]
    [run] = _conditions(overview)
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


def _conditions(overview: Overview) -> list[Cells]:
    return rows_in(overview.ask(_read_conditions, overview.name))


def _read_conditions(connection: sa.Connection, name: str) -> pd.DataFrame:
    """Return one row, which says what is wrong with the times of the run."""
    _, run = choose_run(connection, name, None)
    is_slowed, backend = run_is_slowed(connection, run), estimating_backend(connection, run.id)
    setup = setup_ms(connection, run) if backend and not is_slowed else None
    columns = {"is_stopped": bool, "is_slowed": bool, "estimated_by": str, "setup_ms": float}
    return frame([(clock_is_stopped(connection, run), is_slowed, backend, setup)], columns)


def rows_by(overview: Overview, by: str, whole: Cells) -> list[Cells]:
    """Return the latency rows of the same method and phase as `whole`. Modules are folded."""
    return timed_with(rows_in(overview.latency(by, fold=by == "module")), whole)


def _timed_rows(overview: Overview, by: str, whole: Cells, fold: bool = True) -> list[Cells]:
    """Return the rows whose median is above 0. Nothing can be said about the order of the rest.

    Of two kinds of iteration, they cover the slower, and each has the method's time in `_whole`.
    """
    fold = fold and by == "module" and bool(overview.folding)
    rows = timed_with(rows_in(overview.latency(by, fold=fold)), whole)
    if found := whole["_populations"]:
        chosen = found.slow.iterations
        asked = overview.name, whole["method"], whole.get("phase"), chosen
        [whole] = rows_in(overview.ask(_latency_of, *asked, "method", False))
        rows = rows_in(overview.ask(_latency_of, *asked, by, fold))
        rows = [row | {"_whole": whole, "_iterations": chosen} for row in rows]
    return [row for row in rows if (row["typical_share_pct"] or 0) > 0]


def _latency_of(
    connection: sa.Connection,
    name: str,
    method: str,
    phase: str | None,
    iterations: str,
    by: str,
    fold: bool,
) -> pd.DataFrame:
    return latency(connection, name, by, method, 0, None, iterations, True, phase=phase, fold=fold)


def _more(overview: Overview, row: Cells, *options: str) -> str:
    """Return the command that shows the row."""
    chosen = ("--iterations", row["_iterations"]) if "_iterations" in row else ()
    return details("latency", overview.name, *options, *phase_options(row), *chosen)
