"""Compare the times, delegation and size of two runs or builds."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError, NoDataError, UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth, timed_methods
from etdb.queries.diff import DEFAULT_WARMUP, DIFF_BY, gate, runs
from etdb.queries.diff.builds import (
    Build,
    Change,
    Pair,
    build_changes,
    memory_changes,
    pair_methods,
    size_change,
)
from etdb.queries.diff.medians import SLOWER, WITHIN_NOISE, Shift
from etdb.queries.diff.methods import MethodShift, judge_method
from etdb.queries.diff.slowdown import Slowdown, locate
from etdb.queries.diff.table import table_of
from etdb.queries.memory.omissions import plan_omissions
from etdb.store import names
from etdb.store.rows import grouped
from etdb.text.arguments import option
from etdb.text.numbers import number, percent_change
from etdb.timing.selection import IterationSelection
from etdb.values.frames import public_columns


@dataclass(frozen=True)
class DiffOptions:
    by: str
    method: str | None
    warmup: int
    depth: int | None
    fail_above: float | None
    iterations: str | int | Sequence[int] | None = None
    strict: bool = False
    phase: str | None = None
    fold: bool = False

    def __post_init__(self) -> None:
        require_choice("by", self.by, DIFF_BY)
        check_warmup_and_depth(self.warmup, self.depth, self.by)
        if self.fail_above is not None and not 0 <= self.fail_above < math.inf:
            raise UsageError(
                f"{option('fail_above')} is a percentage of 0 or more, not {self.fail_above}"
            )
        if self.strict and self.fail_above is None:
            raise UsageError(
                f"{option('strict')} needs a limit; give one with {option('fail_above')}"
            )

    @property
    def selection(self) -> IterationSelection:
        """The iterations to use. Naming them overrides the default warmup."""
        is_overridden = self.iterations is not None and self.warmup == DEFAULT_WARMUP
        return IterationSelection.parse(0 if is_overridden else self.warmup, self.iterations)


@dataclass
class _Report:
    """The summary that is returned in the table's `attrs`."""

    headline: str = ""
    changes: list[Change] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # One for each change.
    warnings: list[str] = field(default_factory=list)
    gate: str | None = None
    #: By module, a sentence for each slower method on where it lost the time.
    slowdowns: list[str] = field(default_factory=list)
    #: What the planned memory among the changes leaves out.
    memory_note: str | None = None

    def add(self, change: Change, suffix: str = "") -> None:
        self.changes.append(change)
        base, new = ("unknown" if n is None else number(n) for n in (change.base, change.new))
        self.lines.append(f"{change.what}: {base} -> {new}{suffix}")


@dataclass
class _Times:
    """The comparison of two runs."""

    sides: tuple[runs.Side, runs.Side]
    #: The methods' totals, less those that only return a constant and so have no time to judge.
    judged: dict[Pair, MethodShift]
    rows: dict[Pair, dict[str, runs.RowShift]]
    slowdowns: list[Slowdown]

    @property
    def unit(self) -> str:
        return self.sides[0].recording.unit.name

    def basis(self, pair: Pair) -> str:
        """Say what a method's two figures are."""
        sides = zip(self.sides, pair, strict=True)
        bases = dict.fromkeys(side.basis(name) for side, name in sides if name)
        return " with ".join(bases) + (" on each side" if len(bases) == 1 and all(pair) else "")

    def for_findings(self) -> dict[str, Any]:
        """Return the internal `attrs` from which the findings are worded."""
        methods = {pair.name: (self.basis(pair), own.reason) for pair, own in self.judged.items()}
        return {"_slowdowns": self.slowdowns, "_methods": methods}


def diff(
    connection: sa.Connection, base: str, new: str, options: DiffOptions, with_kinds: bool = False
) -> pd.DataFrame:
    found = {name: names.find(connection, name) for name in (base, new)}
    selection = options.selection
    untimed = [name for name in found if not timed_methods(connection, *found[name])]
    before = Build(connection, found[base][0])
    builds = before, before if found[new][0] == before.model else Build(connection, found[new][0])
    report, times, failure = _Report(), None, ""
    if untimed and options.fail_above is None:
        note(f"times are not compared: there is no timed run of {' or '.join(untimed)}")
        report.headline = f"From {base} to {new}: not timed"
    else:
        sides = [runs.Side(connection, name, options.method, selection) for name in (base, new)]
        times = _compare_runs(sides[0], sides[1], builds, options)
        failure = _report_times(times, builds, options, report)
    _compare_builds(*builds, options.method, times.rows if times else {}, report)
    _compare_footprints(connection, *builds, options.method, report)
    for warning in report.warnings:
        warn(warning)
    table = (
        table_of(times.rows, options.by, times.unit) if times else table_of({}, options.by, "ms")
    )
    table = table if with_kinds else public_columns(table)
    table.attrs.update(vars(report).items())
    if with_kinds and times:
        table.attrs.update(times.for_findings().items())
    if failure:
        raise CheckError(failure, table)
    return table


def _compare_runs(
    base: runs.Side, new: runs.Side, builds: tuple[Build, Build], options: DiffOptions
) -> _Times:
    unit = base.recording.unit.name
    if unit != new.recording.unit.name:
        raise NoDataError(
            f"{base.name} is in {base.unit} and {new.name} in {new.unit}, which cannot be "
            "compared; `etdb load --clock-hz` turns cycles into time"
        )
    pairs = pair_methods(base.methods, new.methods)
    chosen = _chosen(pairs, options.method)
    if not chosen:
        choices = sorted({*base.methods, *new.methods})
        raise names.unknown("timed method", str(options.method), choices)
    if options.fail_above is not None and all(None in pair for pair in chosen):
        raise NoDataError(f"there is nothing to judge: no method of {base.name} is in {new.name}")
    totals = {pair: judge_method(base, new, pair) for pair in chosen}
    constant = (builds[0].constant | builds[1].constant) - {*builds[0].working, *builds[1].working}
    judged = {pair: total for pair, total in totals.items() if pair.name not in constant} or totals
    if options.by == "method":
        rows = {pair: {pair.name: runs.RowShift(total.shift)} for pair, total in totals.items()}
        return _Times((base, new), judged, rows, [])
    rows = runs.compare_rows(base, new, chosen, options.by, options.depth)
    for pair, own in rows.items():
        for name, row in own.items():
            own[name] = row._replace(shift=totals[pair].supported(row.shift))
    slower = {pair: total.shift for pair, total in judged.items() if total.shift.verdict == SLOWER}
    slowdowns = [
        locate(pair.name, slower[pair], rows[pair], base.unattributed_time(pair.base), unit)
        for pair in sorted(slower, key=lambda pair: -slower[pair].change)
        if options.by == "module" and pair.base
    ]
    return _Times((base, new), judged, rows, slowdowns)


def _report_times(
    times: _Times, builds: tuple[Build, Build], options: DiffOptions, report: _Report
) -> str:
    """Add the verdicts and the gate's outcome to the report. Return why the gate fails, or ""."""
    base, new = times.sides
    judged = times.judged
    is_estimate = bool(base.run.is_estimated and new.run.is_estimated)
    estimated = " by estimate" if is_estimate else ""
    report.headline = f"From {base.name} to {new.name}{estimated}: {_verdicts(judged)}"
    report.warnings += runs.run_warnings(base, new)
    doubts = (doubt for total in judged.values() for doubt in total.doubts)
    report.warnings += dict.fromkeys(doubt.warning for doubt in doubts if doubt.warning)
    report.warnings += runs.attribution_warnings(base, new, builds, times.rows, options.by)
    report.slowdowns = [slowdown.sentence for slowdown in times.slowdowns]
    for pair, total in judged.items():
        _report_total(times, pair, total.shift, report)
    if options.fail_above is None:
        reasons = {total.reason for total in judged.values()}
        if len(reasons) == 1 and (reason := reasons.pop()):
            report.headline += f", because {reason}"
        return ""
    judgements = list(gate.judge(judged, builds, options.fail_above, is_estimate))
    if options.method is None:
        judgements += gate.untimed(judged, builds)
    outcome = gate.Gate(judgements, options.fail_above, options.strict)
    report.headline += f"; {outcome.headline}"
    report.gate = outcome.outcome
    report.warnings += filter(None, [outcome.warning])
    return outcome.failure


def _report_total(times: _Times, pair: Pair, whole: Shift, report: _Report) -> None:
    sides = [(side, name) for side, name in zip(times.sides, pair, strict=True) if name]
    is_median = all(side.count(name) > 1 for side, name in sides)
    figures = (None if math.isnan(median) else median for median in (whole.base, whole.new))
    what = f"median time of {pair.name} in {times.unit}"
    words = [] if math.isnan(whole.change_pct) else [percent_change(whole.change_pct)]
    words.append(whole.verdict)
    if whole.verdict == WITHIN_NOISE and whole.base > 0 and whole.high > whole.low:
        words[-1] += f": {gate.interval(whole)}"
    report.add(Change(what, *figures), f" ({', '.join(words)})")
    if not is_median:  # `what` stays the same for programs, which look the change up by it.
        report.lines[-1] = (
            f"{report.lines[-1].removeprefix('median ')}, comparing {times.basis(pair)}"
        )


def _compare_builds(
    base: Build, new: Build, method: str | None, timed: Collection[Pair], report: _Report
) -> None:
    if not base.working or not new.working:
        lacking = (new if base.working else base).model
        note(f"delegates and fallbacks are not compared: {lacking.name} has no ETRecord or .pte")
        return
    pairs = _chosen(pair_methods(base.working, new.working), method, already=timed)
    if not pairs and not timed:
        raise names.unknown("method", str(method), sorted({*base.working, *new.working}))
    for change in build_changes(base.working, new.working, pairs):
        report.add(change)


def _compare_footprints(
    connection: sa.Connection, base: Build, new: Build, method: str | None, report: _Report
) -> None:
    if size := size_change(connection, base.model, new.model):
        report.add(size)
    planned = list(memory_changes(connection, base.model, new.model, method))
    for change in planned:
        report.add(change)
    if planned:
        report.memory_note = plan_omissions(connection, [base.model.id, new.model.id], method)


def _chosen(
    pairs: Sequence[Pair], method: str | None, already: Collection[Pair] = ()
) -> list[Pair]:
    """Return the pairs that `method` selects, and note renamed ones that are not in `already`."""
    chosen = [pair for pair in pairs if method is None or method in pair]
    for pair in chosen:
        if None not in pair and pair.base != pair.new and pair not in already:
            note(f"comparing {pair.base} with {pair.new}, as each side has only that method")
    return chosen


def _verdicts(totals: Mapping[Pair, MethodShift]) -> str:
    """Return one verdict if the methods agree, or else each with its methods, slower first."""
    shifts = ((pair, total.shift) for pair, total in totals.items())
    slower_first = sorted(shifts, key=lambda item: item[1].verdict != SLOWER)
    methods = grouped((whole.verdict, pair.name) for pair, whole in slower_first)
    if len(methods) == 1:
        return next(iter(methods))
    return ", ".join(f"{verdict} ({names.listed(own)})" for verdict, own in methods.items())
