"""Compare the times, delegation and size of two runs or builds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError, NoDataError, UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth, timed_methods
from etdb.queries.diff import DIFF_BY, runs
from etdb.queries.diff.builds import (
    Change,
    Pair,
    build_changes,
    footprint_changes,
    pair_methods,
    working_methods,
)
from etdb.queries.diff.medians import CANNOT_TELL, FASTER, SLOWER, WITHIN_NOISE, Shift, shift
from etdb.store import names
from etdb.store.rows import Row, grouped
from etdb.text.arguments import option
from etdb.text.numbers import number, percent_change
from etdb.values.frames import frame, public_columns


@dataclass(frozen=True)
class DiffOptions:
    by: str
    method: str | None
    warmup: int
    depth: int | None
    fail_above: float | None
    iterations: str | int | Sequence[int] | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        require_choice("by", self.by, DIFF_BY)
        check_warmup_and_depth(self.warmup, self.depth, self.by)
        if self.fail_above is not None and not 0 <= self.fail_above < math.inf:
            raise UsageError(
                f"{option('fail_above')} is a percentage of 0 or more, not {self.fail_above}"
            )


@dataclass
class _Report:
    """The summary that is returned in the table's `attrs`."""

    headline: str = ""
    changes: list[Change] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # One for each change.
    warnings: list[str] = field(default_factory=list)

    def add(self, change: Change, suffix: str = "") -> None:
        self.changes.append(change)
        base, new = ("unknown" if n is None else number(n) for n in (change.base, change.new))
        self.lines.append(f"{change.what}: {base} -> {new}{suffix}")


def diff(
    connection: sa.Connection, base: str, new: str, options: DiffOptions, with_kinds: bool = False
) -> pd.DataFrame:
    found = {name: names.find(connection, name) for name in (base, new)}
    untimed = [name for name in found if not timed_methods(connection, *found[name])]
    report = _Report()
    timed: dict[Pair, Shift] = {}
    if untimed and options.fail_above is None:
        note(f"times are not compared: there is no timed run of {' or '.join(untimed)}")
        report.headline = f"From {base} to {new}: not timed"
        table = _table({}, options.by, "ms")
    else:
        sides = (runs.Side(connection, n, options.method, options.warmup) for n in (base, new))
        table, timed = _compare_runs(next(sides), next(sides), options, report)
    _compare_builds(connection, found[base][0], found[new][0], options.method, timed, report)
    for change in footprint_changes(connection, found[base][0], found[new][0], options.method):
        report.add(change)
    failures = _judge(timed, options.fail_above, report)
    for warning in report.warnings:
        warn(warning)
    table = table if with_kinds else public_columns(table)
    table.attrs.update(asdict(report).items())
    if failures:
        raise CheckError(failures, table)
    return table


def _compare_runs(
    base: runs.Side, new: runs.Side, options: DiffOptions, report: _Report
) -> tuple[pd.DataFrame, dict[Pair, Shift]]:
    """Return the table, and the change in each method's total time."""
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
    totals = {pair: shift(base.whole(pair.base), new.whole(pair.new)) for pair in chosen}
    if options.by == "method":
        rows = {pair: {pair.name: runs.RowShift(whole)} for pair, whole in totals.items()}
    else:
        rows = runs.compare_rows(base, new, chosen, options.by, options.depth)
    report.headline = f"From {base.name} to {new.name}: {_verdicts(totals)}"
    report.warnings += runs.run_warnings(base, new, totals)
    report.warnings += runs.attribution_warnings(base, new, rows, options.by)
    for pair, whole in totals.items():
        medians = (None if math.isnan(median) else median for median in (whole.base, whole.new))
        percent = "" if math.isnan(whole.change_pct) else f"{percent_change(whole.change_pct)}, "
        change = Change(f"median time of {pair.name} in {unit}", *medians)
        report.add(change, f" ({percent}{whole.verdict})")
    return _table(rows, options.by, unit), totals


def _compare_builds(
    connection: sa.Connection,
    base: Row,
    new: Row,
    method: str | None,
    timed: Mapping[Pair, Shift],
    report: _Report,
) -> None:
    before = working_methods(connection, base)
    after = before if new.id == base.id else working_methods(connection, new)
    if not before or not after:
        lacking = new if before else base
        note(f"delegates and fallbacks are not compared: {lacking.name} has no ETRecord or .pte")
        return
    pairs = _chosen(pair_methods(before, after), method, already=timed)
    if not pairs and not timed:
        raise names.unknown("method", str(method), sorted({*before, *after}))
    for change in build_changes(before, after, pairs):
        report.add(change)


def _chosen(
    pairs: Sequence[Pair], method: str | None, already: Mapping[Pair, Shift] | None = None
) -> list[Pair]:
    """Return the pairs that `method` selects, and note renamed ones that are not in `already`."""
    chosen = [pair for pair in pairs if method is None or method in pair]
    for pair in chosen:
        if None not in pair and pair.base != pair.new and pair not in (already or {}):
            note(f"comparing {pair.base} with {pair.new}, as each side has only that method")
    return chosen


def _judge(totals: Mapping[Pair, Shift], limit: float | None, report: _Report) -> str:
    """Add the gate's outcome to the headline. Return the failures, or "" if there are none."""
    if limit is None:
        return ""
    failures = [
        f"{pair.name} is {_slowdown(whole)} slower, above the limit of {limit:g}%"
        for pair, whole in totals.items()
        if whole.fails(limit)
    ]
    if failures:
        report.headline += f"; fails the {limit:g}% gate"
    elif any(whole.verdict in (SLOWER, FASTER, WITHIN_NOISE) for whole in totals.values()):
        report.headline += f"; passes the {limit:g}% gate"
    if unjudged := [pair.name for pair, whole in totals.items() if whole.verdict == CANNOT_TELL]:
        report.warnings.append(f"the gate did not judge {names.listed(unjudged)}")
    return "; ".join(failures)


def _slowdown(whole: Shift) -> str:
    return "infinitely" if math.isnan(whole.change_pct) else f"{whole.change_pct:.1f}%"


def _verdicts(totals: Mapping[Pair, Shift]) -> str:
    """Return one verdict if the methods agree, or else each with its methods, slower first."""
    slower_first = sorted(totals.items(), key=lambda item: item[1].verdict != SLOWER)
    methods = grouped((whole.verdict, pair.name) for pair, whole in slower_first)
    if len(methods) == 1:
        return next(iter(methods))
    return ", ".join(f"{verdict} ({names.listed(own)})" for verdict, own in methods.items())


def _table(shifts: Mapping[Pair, Mapping[str, runs.RowShift]], by: str, unit: str) -> pd.DataFrame:
    rows = [(name, pair.name, *row) for pair, own in shifts.items() for name, row in own.items()]
    rows.sort(key=lambda r: (math.inf if math.isnan(r[2].change) else -r[2].change, r[:2]))
    columns: dict[str, type] = {by: str, "method": str}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"{name}_{suffix}": float for name in ("base", "new", "change")}
    columns |= {"change_pct": float, "verdict": str}
    for suffix in dict.fromkeys(["ms", unit]):
        columns |= {f"change_{name}_{suffix}": float for name in ("low", "high")}
    columns["_kind"] = str
    records = (
        {by: name, "method": method, **_cells(row, unit), "_kind": group and group.kind}
        for name, method, row, group in rows
    )
    return frame(([record.get(name) for name in columns] for record in records), columns)


def _cells(row: Shift, unit: str) -> dict[str, Any]:
    times = {"base": row.base, "new": row.new, "change": row.change}
    times |= {"change_low": row.low, "change_high": row.high}
    cells = {f"{name}_{unit}": time for name, time in times.items()}
    return {**cells, "change_pct": row.change_pct, "verdict": row.verdict}
