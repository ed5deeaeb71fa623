"""List what matters most about a model, in a few sentences.

A rule picks a row out of an answer and words it; it measures nothing itself. To add one, write a
function that takes the overview and yields findings, and list it here.
"""

from collections.abc import Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.findings import (
    accuracy,
    changes,
    failure,
    llm,
    missing_kernel,
    mistakes,
    quantization,
    roots,
    summary,
    time,
)
from etdb.findings.actions import NOTHING_TO_DO
from etdb.findings.delegation import fallbacks, fragmentation
from etdb.findings.finding import Finding, Stake
from etdb.findings.footprint import duplicate_weights, kv_cache, totals
from etdb.findings.markup import show_in_notebook
from etdb.findings.source import SourceLines
from etdb.findings.time import compute_units, siblings, slow_kernel
from etdb.findings.time.rows import own_times
from etdb.notes import note, warn
from etdb.overview import Overview
from etdb.queries.choice import has_only_failed
from etdb.results import Answer
from etdb.store.sharing import sharing
from etdb.values.frames import frame

#: Their order is that of the summary, and of findings with the same stake and share.
_RULES = (
    failure.failure,
    missing_kernel.missing_kernel,
    mistakes.export_mistakes,
    accuracy.mismatch,
    quantization.measured_error,
    quantization.suspect_quantizer,
    accuracy.agreement,
    time.stopped_clock,
    time.mixed_iterations,
    changes.whole_time,
    changes.slowest_change,
    changes.growth,
    llm.rates,
    llm.advice,
    duplicate_weights.duplicate_weights,
    slow_kernel.slow_kernel,
    siblings.slow_instance,
    quantization.left_in_float,
    time.board_counters,
    compute_units.left_accelerator,
    time.slowest_layers,
    fallbacks.write_backs,
    fallbacks.costliest_fallback,
    fragmentation.fragmentation,
    time.cold_start,
    totals.delegate_workspace,
    totals.memory_peak,
    kv_cache.kv_cache,
    totals.largest_module,
    accuracy.agreement_with_quantized_graph,
)
_COLUMNS = {
    name: float if name in ("amount", "share_pct") else str
    for name in Finding._fields
    if name not in ("summary", "explains", "operators")
}


def findings_with_notes(
    connection: sa.Connection, name: str | None, baseline: str | None
) -> pd.DataFrame:
    found = findings(Overview(connection, name, baseline))
    del found.attrs["_facts"]  # Only the report reads these.
    show_in_notebook(found)
    return found


def findings(overview: Overview) -> pd.DataFrame:
    """Return the findings, and note what was assumed and which files are missing."""
    with sharing():
        return _findings(overview)


def _findings(overview: Overview) -> pd.DataFrame:
    lines = SourceLines(overview)
    rows = [lines.fill_in(finding) for rule in _RULES for finding in rule(overview)]
    ordered = roots.in_order(rows, overview.folding)
    found = frame(map(_row, ordered), _COLUMNS)
    symptoms = {each.finding for each in ordered if each.explained_by}
    standing = [each for each in rows if each.finding not in symptoms]
    facts, unchecked = summary.describe(overview, standing)
    verdict = [NOTHING_TO_DO] * all(each.stake is Stake.FACT for each in rows)
    found.attrs |= {
        "summary": facts,
        "_facts": summary.facts_by_kind(standing),
        "unchecked": unchecked,
        "headline": " ".join([*verdict, facts]).strip(),
        "lines": [f"Not checked: {each}." for each in unchecked],
    }
    _repeat_notes(overview, is_empty=found.empty)
    return found


def _repeat_notes(overview: Overview, is_empty: bool) -> None:
    timing = own_times(overview, "module", fold=True)
    _repeat(timing)
    _repeat(overview.llm(), said=timing.notes)
    _repeat(overview.counters())
    # The rule for failures has said why a failed run has no times.
    if timing.missing and not has_only_failed(overview.connection, overview.as_given):
        note(timing.missing)
    if overview.baseline is not None:
        change = overview.diff("module")
        if change.missing is None:
            _repeat(change, said=timing.notes)
        else:
            note(change.missing)
    _repeat(quantization.saved_harm(overview))
    compared = overview.accuracy()
    if compared.missing and overview.compared:
        warn(f"the recorded values are not compared: {compared.missing}")
    elif compared.missing and is_empty:
        note(compared.missing)
    else:
        _repeat(compared)


def _row(finding: Finding) -> tuple[object, ...]:
    cells = finding._asdict() | {"stake": finding.stake.value}
    return tuple(cells[name] for name in _COLUMNS)


def _repeat(answer: Answer, said: Sequence[str] = ()) -> None:
    """Log the notes and warnings of an answer that findings rest on."""
    for message in answer.notes:
        if message not in said:
            (warn if message in answer.warnings else note)(message)
