"""Warn of anything that makes a comparison of two runs misleading."""

from collections.abc import Iterator, Mapping, Sequence

from etdb.queries.diff.builds import Build, Pair
from etdb.queries.diff.time.medians import ADDED, FASTER, REMOVED, SLOWER
from etdb.queries.diff.time.origin import origin_warnings
from etdb.queries.diff.time.rows import RowShift
from etdb.queries.diff.time.runs import Side, TimedRun
from etdb.store.labels import MODULE
from etdb.timing.groups import EventGroup
from etdb.timing.phases import method_label

_MAX_NAMED = 3


def _is_named(row: EventGroup | None, by: str) -> bool:
    """Return whether the row is a module or an operator type, and not leftover time."""
    if row is None or row.kind == MODULE:
        return True
    return by == "op_type" and row.events[0].part_kind is None and bool(row.events[0].kernel)


def run_warnings(base: TimedRun, new: TimedRun) -> Iterator[str]:
    yield from origin_warnings(base.origin, new.origin)
    for run in {base.name: base, new.name: new}.values():
        yield from run.caveats
        if run.row.is_estimated:
            yield from (f"in {run.name}, {p.note}" for p in run.recording.patterns if p.note)
    if bool(base.row.is_estimated) != bool(new.row.is_estimated):
        yield "an estimate is being compared with a measurement, so a difference may be no change"
    if base.unit != new.unit:
        yield f"the runs differ in unit: {base.name} is in {base.unit}, {new.name} in {new.unit}"


def attribution_warnings(
    base: Side,
    new: Side,
    builds: Sequence[Build],
    shifts: Mapping[Pair, Mapping[str, RowShift]],
    by: str,
) -> Iterator[str]:
    """Warn of rows that one side may lack only because its time is unattributed."""
    if by not in ("module", "op_type"):
        return
    for side, build in zip((base, new), builds, strict=True):
        if by == "module" and not any(event.operators for event in side.run.recording.events):
            known = [build.working[name] for name in side.methods if name in build.working]
            if any(method.has_graph and method.has_program for method in known):
                why = "`etdb latency --by module` says why"
            else:
                why = "that takes its ETRecord and .pte"
            yield f"no time of {side.run.name} is tied to a module; {why}"
    for pair, rows in shifts.items():
        if pair.base is None or pair.new is None:
            continue
        named = {name: row.shift for name, row in rows.items() if _is_named(row.group, by)}
        for side, method, verdict in ((base, pair.base, ADDED), (new, pair.new, REMOVED)):
            lacking = [name for name, row in named.items() if row.verdict == verdict]
            if lacking and side.has_unattributed_delegate(method):
                lacking.sort(key=lambda name: -abs(named[name].change))
                yield (
                    f"what only one run timed in {method_label(pair.name, side.phase)} "
                    f"({_some(lacking)}) may be within the unattributed delegate time of "
                    f"{side.run.name}"
                )
        if by == "module" and any(row.verdict in (SLOWER, FASTER) for row in named.values()):
            before, after = base.held_calls(pair.base), new.held_calls(pair.new)
            if moved := [name for name, calls in before.items() if after.get(name, calls) != calls]:
                yield (
                    f"the builds divide {_some(moved)} into different delegate calls, so in "
                    f"{method_label(pair.name, base.phase)} the cost of those calls may only have "
                    "moved between rows"
                )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_NAMED]) + (", ..." * (len(names) > _MAX_NAMED))
