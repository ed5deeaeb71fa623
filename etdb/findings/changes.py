"""Findings about how times, size and RAM differ from a baseline."""

from collections.abc import Iterator

import sqlalchemy as sa

from etdb.findings.finding import Finding, Stake, details, layer, phase_options, rows_in
from etdb.findings.time import slowest_line
from etdb.output.cells import Cells, time_unit
from etdb.overview import Overview
from etdb.queries.diff import DEFAULT_WARMUP
from etdb.queries.diff.answer import DiffOptions, diff
from etdb.queries.diff.footprint import comparison
from etdb.queries.diff.time.medians import CANNOT_TELL, FASTER, SLOWER, WITHIN_NOISE
from etdb.store import names
from etdb.store import schema as s
from etdb.store.ram import ARENAS
from etdb.text.numbers import percent_change, quantity

_MAX_METHODS = 3
#: How each verdict opens its sentence, the most important first.
_OPENINGS = {
    SLOWER: "{method} is slower than in {baseline}",
    FASTER: "{method} is faster than in {baseline}",
    WITHIN_NOISE: "{method} differs from {baseline} by no more than the noise",
    CANNOT_TELL: "Cannot tell whether {method} is slower than in {baseline}, because {reason}",
}
_STAKES = {SLOWER: Stake.COST, CANNOT_TELL: Stake.UNRELIABLE_FIGURE}
_SUMMARIES = {
    FASTER: "{method} is faster than in {baseline}",
    WITHIN_NOISE: "{method} is as fast as in {baseline}, within the noise",
    CANNOT_TELL: "cannot tell whether {method} is slower than in {baseline}",
}
_RECORD_ALIKE = (
    "Record both builds on one idle device, with the same inputs and without logging values, as "
    "`etdb run --iterations 30` does."
)
_RECORD_PHASES_ALIKE = (
    "Record both builds on one device, giving one prompt six or more times, and load them with "
    "its length as `--prompt-tokens N`."
)

#: A growth in size or RAM is reported from this size, and this share of the baseline's.
_LEAST_BYTES, _LEAST_PCT = 16 << 10, 5
_GROWTH_KINDS = {"size": "size_change", "memory": "ram_change"}
_GROWTH_FIXES = {
    comparison.PRECISION: (
        "Quantize it as {baseline} was, with `convert_pt2e` or `quantize_`, or export it in the "
        "same dtype."
    ),
    comparison.DUPLICATES: (
        "Store each weight once: use the `partitioner` and the `ExecutorchBackendConfig` of "
        "{baseline}, or apply the fix for the weights that are stored twice."
    ),
    comparison.MORE_BLOCKS: (
        "If the added blocks are not intended, build the model with as many as {baseline} has, "
        "before `torch.export.export`."
    ),
    ARENAS: (
        "Export it with the example inputs, the `dynamic_shapes` and the `memory_planning_pass` "
        "of {baseline}."
    ),
}


def whole_time(overview: Overview) -> Iterator[Finding]:
    """Report the change in each method's total time, changed methods first."""
    answer = overview.diff("method")
    if answer.with_kinds is None or answer.with_kinds.empty:
        return
    accounts = answer.with_kinds.attrs["_methods"]
    rows = [r for r in rows_in(answer) if r["verdict"] in _OPENINGS and r["_label"] in accounts]
    rows.sort(key=lambda row: list(_OPENINGS).index(row["verdict"]))
    for row in rows[:_MAX_METHODS]:
        label, unit = row["_label"], time_unit(row, "change")
        basis, reason = accounts[label]
        words = _OPENINGS[row["verdict"]].format(
            method=label, baseline=overview.baseline, reason=reason
        )
        is_known = row["verdict"] != CANNOT_TELL
        stake = _STAKES.get(row["verdict"], Stake.FACT)
        if not is_known and rows[0]["verdict"] == SLOWER:  # It must not bury what is known.
            stake = Stake.FACT
        summary = _SUMMARIES.get(row["verdict"], "").format(
            method=label, baseline=overview.baseline
        )
        yield Finding(
            "time_change",
            f"{words}: {_times(row, unit)}. That compares {basis}." if is_known else f"{words}.",
            row["method"],
            amount=row[f"change_{unit}"] if is_known else None,
            unit=unit if is_known else None,
            details=details("diff", str(overview.baseline), overview.name, "--by", "method"),
            phase=row.get("phase"),
            fix=None if stake is Stake.FACT else _time_fix(overview, row),
            share_pct=_share(row[f"change_{unit}"], row) if row["verdict"] == SLOWER else None,
            stake=stake,
            summary=summary if stake is Stake.FACT else None,
        )


def _share(change: float | None, whole: Cells) -> float | None:
    """Return a change's share of the method's new time."""
    time = whole.get(f"new_{time_unit(whole, 'change')}")
    return min(100 * change / time, 100) if change and time else None


def _time_fix(overview: Overview, whole: Cells, module: str | None = None) -> str:
    """Advise on a slower method, or on its slower layer, by what else differs between the runs."""
    if whole.get("verdict") == CANNOT_TELL:
        return _RECORD_PHASES_ALIKE if whole.get("phase") else _RECORD_ALIKE
    if _is_one_build(overview):
        return (
            "Both runs are of one build, so record them alike: with the same inputs, device and "
            "number of threads, and with nothing else running."
        )
    frame, what = overview.diff("method").with_kinds, f"fallbacks in {whole['method']}"
    changes = () if frame is None else frame.attrs["changes"]
    before, after = next((each[1:] for each in changes if each.what == what), (None, None))
    has_more = before is not None and after is not None and after > before
    if has_more and _had_delegate(overview, whole["method"]):
        return (
            f"Get the operators that left their delegate back into it: {before:,} ran on the CPU, "
            f"and now {after:,} do. `etdb fallbacks --by cause` says what to change."
        )
    return _as_in_baseline(overview, module)


def _had_delegate(overview: Overview, method: str) -> bool:
    model, _ = names.find(overview.connection, overview.baseline)
    query = sa.select(s.delegate.c.id).select_from(s.method.join(s.delegate))
    query = query.where(s.method.c.model_id == model.id, s.method.c.name == method)
    return overview.connection.scalar(query.limit(1)) is not None


def _is_one_build(overview: Overview) -> bool:
    model, _ = names.find(overview.connection, overview.baseline)
    return bool(model.id == overview.model_id)


def _as_in_baseline(overview: Overview, module: str | None) -> str:
    what = f"the change to {layer(module)}" if module else "the change to the model"
    return (
        f"If it is not intended, undo {what}, or to the `partitioner` and the quantization that "
        f"{overview.baseline} was exported with."
    )


def _times(row: Cells, unit: str) -> str:
    before, after = (quantity(row[f"{side}_{unit}"], unit) for side in ("base", "new"))
    change = "" if row["change_pct"] is None else f" ({percent_change(row['change_pct'])})"
    return f"it went from {before} to {after}{change}"


def slowest_change(overview: Overview) -> Iterator[Finding]:
    """Report where the method that slowed the most lost its time."""
    frame = overview.diff("module").with_kinds
    if frame is None or frame.empty or not frame.attrs["_slowdowns"]:
        return
    slowdown = frame.attrs["_slowdowns"][0]
    method, module = slowdown.method, slowdown.module
    # Both this and the slowdowns have decode first.
    slower = (row for row in rows_in(overview.diff("method")) if row["verdict"] == SLOWER)
    whole = next((row for row in slower if row["method"] == method), {"method": method})
    options = [*phase_options(whole), *["--fold"] * (overview.folding.instances(module or "") > 1)]
    whole_change = whole.get(f"change_{time_unit(frame, 'change')}")  # If no layer is to blame.
    yield Finding(
        "slowdown",
        slowdown.sentence,
        method,
        module,
        module and slowest_line(overview, whole, module),
        amount=slowdown.change,
        unit=module and time_unit(frame, "change"),
        details=details("diff", str(overview.baseline), overview.name, *options),
        phase=whole.get("phase"),
        fix=_time_fix(overview, whole, module),
        share_pct=_share(slowdown.change or whole_change, whole),
    )


def growth(overview: Overview) -> Iterator[Finding]:
    """Report a notable growth in the size of the files, and in the RAM."""
    if overview.baseline is None or _is_one_build(overview):
        return
    fixes = dict(_GROWTH_FIXES)
    for of, kind in _GROWTH_KINDS.items():
        options = DiffOptions("module", None, DEFAULT_WARMUP, None, None, of=of)
        frame = overview.ask(diff, overview.baseline, overview.model, options, True).with_kinds
        if frame is None or None in frame.attrs["_totals"]:
            continue
        (before, after), summary = frame.attrs["_totals"], frame.attrs["_summary"]
        if after - before < max(_LEAST_BYTES, _LEAST_PCT * before / 100):
            continue
        fix = fixes.get(summary.cause and summary.cause.kind, "")
        fixes[comparison.WEIGHTS] = fix  # What grew the files also grew the weights in RAM.
        yield Finding(
            kind,
            f"Since {overview.baseline}, {summary.words}.",
            module=summary.module,
            amount=after - before,
            unit="bytes",
            details=details("diff", overview.baseline, overview.model, "--of", of),
            fix=fix.format(baseline=overview.baseline) or _as_in_baseline(overview, summary.module),
            share_pct=100 * (after - before) / after,
        )
