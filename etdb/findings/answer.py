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
    compute_units,
    footprint,
    kv_cache,
    llm,
    missing_kernel,
    placement,
    quantization,
    siblings,
    time,
)
from etdb.findings.finding import Finding, Stake, with_source
from etdb.notes import note, warn
from etdb.overview import Overview
from etdb.results import Answer
from etdb.values.frames import frame

#: Their order decides only between findings with the same stake and share.
_RULES = (
    missing_kernel.missing_kernel,
    accuracy.mismatch,
    quantization.measured_error,
    quantization.suspect_quantizer,
    accuracy.agreement,
    time.stopped_clock,
    time.mixed_iterations,
    changes.whole_time,
    changes.slowest_change,
    llm.advice,
    kv_cache.kv_cache,
    siblings.slow_instance,
    quantization.left_in_float,
    llm.rates,
    time.board_counters,
    compute_units.left_accelerator,
    time.slowest_layers,
    placement.write_backs,
    placement.costliest_fallback,
    placement.fragmentation,
    time.cold_start,
    footprint.memory_peak,
    footprint.largest_module,
    accuracy.agreement_with_quantized_graph,
)
_COLUMNS = {
    name: float if name in ("amount", "share_pct") else str
    for name in Finding._fields
    if name not in ("summary", "explains")
}


def findings_with_notes(
    connection: sa.Connection, name: str | None, baseline: str | None
) -> pd.DataFrame:
    return findings(Overview(connection, name, baseline))


def findings(overview: Overview) -> pd.DataFrame:
    """Return the findings, and note what was assumed and which files are missing."""
    rows = _without_repeats([finding for rule in _RULES for finding in rule(overview)])
    rows = [with_source(overview, finding) for finding in sorted(rows, key=_rank)]
    found = frame((_row(finding) for finding in rows), _COLUMNS)
    found.attrs["summary"] = "; ".join(finding.summary for finding in rows if finding.summary)
    timing = overview.latency("module", fold=True)
    _repeat(timing)
    _repeat(overview.llm(), said=timing.notes)
    _repeat(overview.counters())
    if timing.missing:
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
    elif compared.missing and found.empty:
        note(compared.missing)
    else:
        _repeat(compared)
    return found


def _rank(finding: Finding) -> tuple[int, float]:
    share = finding.share_pct if finding.stake is Stake.COST else None
    return list(Stake).index(finding.stake), -(share or 0)


def _row(finding: Finding) -> tuple[object, ...]:
    cells = finding._asdict() | {"stake": finding.stake.value}
    return tuple(cells[name] for name in _COLUMNS)


def _without_repeats(found: Sequence[Finding]) -> list[Finding]:
    """Leave out a slowest layer whose time is already given, with advice, as the projection's."""
    advised = {(f.method, f.phase, f.module) for f in found if f.kind == "output_projection"}
    return [
        f
        for f in found
        if f.kind != "slowest_layer" or (f.method, f.phase, f.module) not in advised
    ]


def _repeat(answer: Answer, said: Sequence[str] = ()) -> None:
    """Log the notes and warnings of an answer that findings rest on."""
    for message in answer.notes:
        if message not in said:
            (warn if message in answer.warnings else note)(message)
