"""Compare the times, delegation and size of two runs or builds."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError, NoDataError
from etdb.notes import note, warn
from etdb.queries.choice import refuse_failed, timed_methods
from etdb.queries.diff import gate
from etdb.queries.diff.blocks import Blocks
from etdb.queries.diff.builds import (
    Build,
    Change,
    Pair,
    build_changes,
    chosen_pairs,
    memory_changes,
    pair_methods,
    size_change,
)
from etdb.queries.diff.footprint.answer import diff_footprints
from etdb.queries.diff.options import DiffOptions as DiffOptions
from etdb.queries.diff.time import workload
from etdb.queries.diff.time.doubts import Doubt, MethodShift
from etdb.queries.diff.time.logs import compare_logs, logged_run
from etdb.queries.diff.time.medians import SLOWER, WITHIN_NOISE
from etdb.queries.diff.time.profiles import Times, compare_runs
from etdb.queries.diff.time.runs import TimedRun
from etdb.queries.diff.time.table import table_of
from etdb.queries.memory.omissions import plan_omissions
from etdb.store import names
from etdb.store.folding import Folding
from etdb.store.rows import grouped
from etdb.text.numbers import percent_change
from etdb.values.frames import public_columns

#: From this size on, the headline gives a phase's change that has too few samples for a verdict.
_STRIKING_PCT = 25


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
        self.lines.append(change.line + suffix)


def diff(
    connection: sa.Connection, base: str, new: str, options: DiffOptions, with_kinds: bool = False
) -> pd.DataFrame:
    if options.of != "time":
        return diff_footprints(connection, base, new, options, with_kinds)
    models = [names.find(connection, name)[0] for name in (base, new)]
    options.selection()  # Wrong iterations are an error even if there are no times.
    before = Build(connection, models[0])
    builds = before, before if models[1] == before.model else Build(connection, models[1])
    ids = [model.id for model in models]
    blocks = Blocks(connection, ids, options.fold)
    contexts = list(map(workload.context_lengths(connection, ids).get, ids))
    context_doubt = workload.context_doubt((models[0].name, models[1].name), *contexts)
    doubts = [context_doubt] if context_doubt else []

    report, failure = _Report(f"From {base} to {new}: not timed"), ""
    times = _compare_times(connection, (base, new), builds, blocks, doubts, options)
    if times:
        failure = _report_times(times, builds, options, report)
    report.warnings += filter(None, (doubt.warning for doubt in doubts))
    for change in [Change("context length", *contexts)] * len(doubts) + blocks.changes():
        report.add(change)
    timed = [total.subject.pair for total, _ in times.rows] if times else []
    folding = blocks.folding if options.fold else Folding({})
    _compare_builds(*builds, options.method, timed, folding, report)
    _compare_footprints(connection, *builds, options.method, report)
    report.warnings = list(dict.fromkeys(report.warnings))
    for warning in report.warnings:
        warn(warning)

    rows, unit = (times.rows, times.unit) if times else ([], "ms")
    table = table_of(rows, options.by, unit, blocks, options.fold)
    table = table if with_kinds else public_columns(table)
    table.attrs.update(vars(report).items())
    if with_kinds and times:  # The findings are worded from these.
        methods = {t.subject.label: (t.subject.basis, t.reason) for t in times.judged}
        table.attrs.update({"_slowdowns": times.slowdowns, "_methods": methods})
    if failure:
        raise CheckError(failure, table)
    return table


def _compare_times(
    connection: sa.Connection,
    sides: tuple[str, str],
    builds: tuple[Build, Build],
    blocks: Blocks,
    doubts: Sequence[Doubt],
    options: DiffOptions,
) -> Times | None:
    """Compare the sides' profiles or else their runners' logs. Return None if they have neither."""
    found = [names.find(connection, name) for name in sides]
    for model, run in found:
        refuse_failed(connection, model, run)
    untimed = [
        n for n, own in zip(sides, found, strict=True) if not timed_methods(connection, *own)
    ]
    if untimed:
        logs = [logged_run(connection, *own) for own in found]
        if logs[0] and logs[1]:
            return compare_logs(connection, logs[0], logs[1], doubts, options)
        unlogged = [name for name, log in zip(sides, logs, strict=True) if log is None]
        if lacking := dict.fromkeys(name for name in untimed if name in unlogged):
            why = f"there is no timed run of {' or '.join(lacking)}"
        else:
            why = (
                f"{untimed[0]} has only a runner's log and {unlogged[0]} only a profile, which "
                "time different things; load the other of the two for either side"
            )
        if options.fail_above is None:
            note(f"times are not compared: {why}")
            return None
        if any(logs):
            raise NoDataError(f"there is nothing to judge: {why}")
    base, new = (TimedRun(connection, name, options.method) for name in sides)
    return compare_runs(base, new, builds, blocks, doubts, options)


def _report_times(
    times: Times, builds: tuple[Build, Build], options: DiffOptions, report: _Report
) -> str:
    """Add the verdicts and the gate's outcome to the report. Return why the gate fails, or ""."""
    judged = times.judged
    estimated = " by estimate" if times.is_estimate else ""
    report.headline = f"From {times.names[0]} to {times.names[1]}{estimated}: {_verdicts(judged)}"
    of_doubts = (doubt.warning for total in judged for doubt in total.doubts if doubt.warning)
    report.warnings += [*times.run_warnings, *of_doubts, *times.row_warnings]
    report.slowdowns = [slowdown.sentence for slowdown in times.slowdowns]
    for total in judged:
        _report_total(total, times.unit, report)
    if options.fail_above is None:
        reasons = {total.reason for total in judged}
        if len(reasons) == 1 and (reason := reasons.pop()):
            report.headline += f", because {reason}"
        return ""
    judgements = list(gate.judge(judged, builds, options.fail_above, times.is_estimate))
    # A runner's clock covers whichever methods it calls.
    if options.method is None and options.phase is None and judged[0].subject.pair.name:
        judgements += gate.untimed(judged, builds)
    outcome = gate.Gate(judgements, options.fail_above, options.strict)
    report.headline += f"; {outcome.headline}"
    report.gate = outcome.outcome
    report.warnings += filter(None, [outcome.warning])
    return outcome.failure


def _report_total(total: MethodShift, unit: str, report: _Report) -> None:
    subject, whole = total.subject, total.shift
    figures = (None if math.isnan(median) else median for median in (whole.base, whole.new))
    timed = subject.label if subject.pair.name else f"a {subject.phase} token"
    words = [] if math.isnan(whole.change_pct) else [percent_change(whole.change_pct)]
    words.append(whole.verdict)
    if whole.verdict == WITHIN_NOISE and whole.base > 0 and whole.high > whole.low:
        words[-1] += f": {gate.interval(whole)}"
    report.add(Change(f"median time of {timed} in {unit}", *figures), f" ({', '.join(words)})")
    if not subject.is_median:  # `what` stays the same for programs, which look the change up by it.
        report.lines[-1] = f"{report.lines[-1].removeprefix('median ')}, comparing {subject.basis}"


def _compare_builds(
    base: Build,
    new: Build,
    method: str | None,
    timed: Collection[Pair],
    folding: Folding,
    report: _Report,
) -> None:
    if not base.working or not new.working:
        lacking = (new if base.working else base).model
        note(f"delegates and fallbacks are not compared: {lacking.name} has no ETRecord or .pte")
        return
    pairs = chosen_pairs(pair_methods(base.working, new.working), method, already=timed)
    if not pairs and not timed:
        raise names.unknown("method", str(method), sorted({*base.working, *new.working}))
    for change in build_changes(base.working, new.working, pairs, folding):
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


def _verdicts(totals: Sequence[MethodShift]) -> str:
    """Return one verdict if the methods agree, or else each with its methods, slower first.

    A phase stands for its method if it has only one. It is named even if it is all there is.
    """
    methods_in = Counter(total.subject.phase for total in totals)

    def name(total: MethodShift) -> str:
        subject, change = total.subject, total.shift.change_pct
        words = subject.phase if subject.phase and methods_in[subject.phase] == 1 else subject.label
        # Most logs hold too few generations for a verdict, and most dumps too few prompts.
        if subject.phase and total.reason == subject.too_few and abs(change) >= _STRIKING_PCT:
            return f"{words} measured {percent_change(change)}"
        return words

    slower_first = sorted(totals, key=lambda total: total.shift.verdict != SLOWER)
    methods = grouped((total.shift.verdict, name(total)) for total in slower_first)
    if len(methods) == 1 and not any(methods_in):
        return next(iter(methods))
    return ", ".join(f"{verdict} ({names.listed(own)})" for verdict, own in methods.items())
