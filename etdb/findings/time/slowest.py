"""Findings about a method's slowest layer, and about time that is tied to no layer."""

import re
from collections.abc import Iterator

import pandas as pd
import sqlalchemy as sa

from etdb.findings.finding import (
    DOMINANT_SHARE,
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
from etdb.findings.time.rows import (
    FEWEST_ITERATIONS,
    has_slow_instance,
    median_of,
    own_times,
    slowest_line,
    slowest_methods,
    slowest_operator,
)
from etdb.findings.time.words import against_method, fact_and_fix, time_of
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.latency import caveats
from etdb.queries.latency.answer import latency
from etdb.store import schema as s
from etdb.store.labels import MODULE, PROFILING, TOP_LEVEL, UNATTRIBUTED
from etdb.text.numbers import whole_percent
from etdb.text.words import sentence
from etdb.timing.groups import RUNTIME

#: Quantizing is advised for a layer with this share of its method, and this time.
_HOT_PCT, _HOT_MS = 30, 1
_QUANTIZABLE = re.compile(r"aten\.(convolution|linear|addmm)\.")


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
    if whole["count"] >= FEWEST_ITERATIONS and _may_have_dominant(overview, slowest, whole):
        layers = [row for row in rows if row["_kind"] == MODULE]
        each = _timed_rows(overview, "module", whole, fold=False)
        slowest = dominant_instance(overview, layers, each, "typical_share_pct") or slowest
    hidden = next((row for row in slower if row["_kind"] == UNATTRIBUTED), None)
    if hidden:
        more = _more(overview, hidden, "--by", "instruction")
        yield _unattributed(overview, hidden, "unattributed_time", more)
    yield _slowest_layer(overview, slowest, is_certain=hidden is None)


def _may_have_dominant(overview: Overview, row: Cells, whole: Cells) -> bool:
    """Return whether one instance may take most of a folded row's time."""
    if row.get("instances", 1) <= 1:
        return False
    if "_iterations" in row:  # The stored medians are not those of one kind of iteration.
        return True
    together = median_of(whole)["amount"] * row["typical_share_pct"] / 100
    least = 0.99 * DOMINANT_SHARE * together  # A little less, to allow for rounding.
    return has_slow_instance(overview, whole, least)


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
    slowest = slowest_operator(overview, row, row["module"])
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
    words = f"{sentence(words)} That is {against_method(overview, row)}."
    why, fix = fact_and_fix(row["_why_unsplit"]) if row["_why_unsplit"] else ("", None)
    subject = f"unattributed time in {backend}"
    finding = _about(row, kind, f"{words} {why}".strip(), more, subject)
    if fix is None:
        return finding
    return finding._replace(fix=fix, stake=Stake.UNRELIABLE_FIGURE, summary=None)


def _timed_rows(overview: Overview, by: str, whole: Cells, fold: bool = True) -> list[Cells]:
    """Return the rows whose median is above 0. Nothing can be said about the order of the rest.

    Of two kinds of iteration, they cover the slower, and each has the method's time in `_whole`.
    """
    fold = fold and by == "module" and bool(overview.folding)
    rows = timed_with(rows_in(own_times(overview, by, fold)), whole)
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
