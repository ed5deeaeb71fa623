"""The top of the report: the verdict and the main figures, and then the findings."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from etdb.findings.actions import NOTHING_TO_DO, actions_in
from etdb.findings.finding import Stake, rounded_bytes, rows_in, timed_label
from etdb.findings.time import median_of, slowest_methods
from etdb.findings.time.rows import run_conditions
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.catalog.builds import read_build
from etdb.queries.memory.ram import read_ram
from etdb.report.parts import Basis, FindingsBlock, Metric, Section, SummaryBlock, section
from etdb.results import Answer
from etdb.store.rows import Row
from etdb.text.numbers import counted, number, quantity, whole_percent
from etdb.text.words import joined

_VERDICTS = {
    Stake.DOES_NOT_RUN: "The model does not run.",
    Stake.WRONG_OUTPUT: "The model may give wrong output.",
    Stake.MAY_FAIL: "The model may fail.",
    Stake.UNRELIABLE_FIGURE: "Some figures are unreliable.",
}
#: The kinds of fact that the metrics give already.
_IN_METRICS = ("token_rate", "size", "memory_peak", "fragmentation")


def summary_and_findings(overview: Overview, found: Answer) -> list[Section]:
    """Return the two sections. A caveat on the summary's figures stands there, and only there."""
    time, timing = _time(overview)
    build = read_build(overview.connection, overview.model_id)
    metrics = [time, _size(overview, build), _ram(overview), _delegation(overview, build)]
    block = SummaryBlock("The findings could not be made.", None, [], metrics)
    if found.frame is not None:
        block = SummaryBlock(*_verdict(found.frame), list(_remarks(found.frame)), metrics)
    summary = Section("Summary", "", [block], timing.notes, warnings=timing.warnings)

    said = "" if found.frame is None else " ".join(found.frame["finding"]).casefold()
    notes = tuple(
        note
        for note in found.notes
        if note.casefold() not in said and note not in (*timing.notes, timing.missing)
    )
    found = replace(found, notes=notes, warnings=tuple(w for w in found.warnings if w in notes))
    guide = "None calls for a change." if block.stake is Stake.FACT else ""
    return [summary, section("Findings", guide, found, lambda frame: [FindingsBlock(frame)])]


def _verdict(findings: pd.DataFrame) -> tuple[str, Stake]:
    """Return a sentence on the most that is at stake, and that stake."""
    actions = actions_in(findings)
    if not actions:
        return NOTHING_TO_DO, Stake.FACT
    worst = min((action.stake for action in actions), key=list(Stake).index)
    verdict = _VERDICTS.get(worst, "")
    if worst is Stake.WRONG_OUTPUT:
        kinds = set(findings["kind"][findings["stake"] == worst.value])
        if "mismatch" in kinds:  # Only that one has seen a wrong value.
            verdict = "The model gives wrong output."
        elif kinds == {"quantization"}:
            verdict = "Quantization may cost accuracy."
    count = f"{counted(len(actions), 'finding')} need{'s' * (len(actions) == 1)} action."
    return f"{verdict} {count}".strip(), worst


def _remarks(findings: pd.DataFrame) -> Iterator[str]:
    facts = [text for kind, text in findings.attrs["_facts"] if kind not in _IN_METRICS]
    if facts:
        yield f"In brief: {'; '.join(dict.fromkeys(facts))}."
    if unchecked := [each.partition(":")[0] for each in findings.attrs["unchecked"]]:
        yield f"Not checked: {'; '.join(unchecked)}."


def _time(overview: Overview) -> tuple[Metric, Answer]:
    """Return an LLM's rate or the slowest method's time, and the answer that it comes from."""
    timing = overview.latency("method")
    basis = Basis.ESTIMATED if overview.is_estimated else Basis.MEASURED
    phases = rows_in(overview.llm())
    if phases and (rate := phases[0]["tokens_per_s"]) is not None:
        lines = [f"{phases[0]['phase']}, {phases[0]['basis']}"]
        lines += [
            f"first token in {quantity(row['first_token_ms'], 'ms')}"
            for row in phases
            if row.get("first_token_ms") is not None
        ]
        value = f"{number(rate, digits=3)} tokens/s"
        return Metric("Time", value, basis, lines, "LLM"), overview.llm()
    if any(run["is_stopped"] for run in run_conditions(overview)):
        return _unknown("Time", "the run's clock never advanced"), timing
    timed = [row for row in slowest_methods(overview) if median_of(row)["amount"] is not None]
    if not timed:
        return _unknown("Time", timing.missing or "no whole call of a method was timed"), timing
    slowest, *others = timed
    calls = "its only call" if slowest["count"] == 1 else f"median of {slowest['count']:,} calls"
    if slowest["_populations"]:
        calls = f"{slowest['count']:,} calls of two kinds"
    lines = [timed_label(slowest) + ("" if overview.is_estimated else f", {calls}")]
    lines += [f"{timed_label(row)}: {_median(row)}" for row in others]
    return Metric("Time", _median(slowest), basis, lines, "Time by module"), timing


def _median(row: Cells) -> str:
    median = median_of(row)
    if not median["amount"] and (resolution := row.get(f"resolution_{median['unit']}")):
        return f"under {quantity(resolution, median['unit'])}"
    # No one median describes two kinds of iteration.
    times = [kind.median for kind in row["_populations"] or ()] or [median["amount"]]
    return f"{' or '.join(number(time, digits=3) for time in times)} {median['unit']}"


def _size(overview: Overview, build: Row) -> Metric:
    if build.loaded_bytes is None:
        return _unknown("Size", overview.size("module").missing or "load the .pte")
    value, lines = rounded_bytes(build.loaded_bytes), [counted(build.loaded_bytes, "byte")]
    if build.missing_weights:
        lines.append(f"without {counted(build.missing_weights, 'weight')}: load the .ptd")
        return Metric("Size", f"≥ {value}", Basis.LOWER_BOUND, lines, "Size")
    return Metric("Size", value, Basis.MEASURED, lines, "Size")


def _ram(overview: Overview) -> Metric:
    ram = read_ram(overview.connection, overview.model_id)
    if ram is None:
        return _unknown("RAM", overview.memory("arena").missing or "load the .pte")
    value, lines = rounded_bytes(ram.total), []
    basis = Basis.MEASURED if ram.rest else Basis.ESTIMATED
    if ram.unknown:
        value, basis = f"≥ {value}", Basis.LOWER_BOUND
        lines.append(f"{joined([part.part for part in ram.unknown])} unknown")
    if ram.measured is None:
        lines.append("no run measured it")
    else:
        lines.append(
            f"the peak of run {ram.measured.run}; {rounded_bytes(ram.estimate)} estimated"
            if ram.rest
            else f"run {ram.measured.run} measured {rounded_bytes(ram.measured.bytes)}"
        )
        lines += filter(None, [ram.measured.caveat])
    return Metric("RAM", value, basis, lines, "RAM")


def _delegation(overview: Overview, build: Row) -> Metric:
    if build.delegated_pct is None:
        why = overview.delegation("method").missing
        return _unknown("Delegated", why or "the operators of some method cannot be counted")
    total = build.delegated + build.non_delegated
    lines = [f"{build.delegated:,} of {counted(total, 'node')}"]
    lines += [] if build.delegates is None else [counted(build.delegates, "delegate call")]
    share = whole_percent(build.delegated_pct) if build.delegated else "0%"
    return Metric("Delegated", share, Basis.MEASURED, lines, "Delegation")


def _unknown(name: str, reason: str) -> Metric:
    return Metric(name, "?", Basis.UNKNOWN, [reason])
