"""Tabulate a run's time by operator, module, backend or another grouping."""

from collections import defaultdict
from functools import cached_property

import pandas as pd
import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth, timed_run
from etdb.queries.folding import asked_folding, require_foldable
from etdb.queries.latency import LATENCY_BY
from etdb.queries.latency.caveats import (
    describe_growth,
    describe_held_calls,
    describe_populations,
    describe_unattributed,
    explain,
)
from etdb.queries.latency.iterations import by_iteration, varied_times
from etdb.queries.latency.modules import add_totals, module_totals
from etdb.queries.latency.phases import chosen_phases
from etdb.queries.latency.table import KINDS, Describer, latency_table, units_of
from etdb.results import keeps_warnings
from etdb.store.folding import Folding
from etdb.store.labels import OTHER, UNATTRIBUTED
from etdb.store.rows import driver_rows, grouped
from etdb.store.sharing import shared, sharing
from etdb.timing import groups as g
from etdb.timing.measure import STATISTICS, Figures, Measurements, TimedGroup
from etdb.timing.phases import method_label
from etdb.timing.populations import Populations, populations_in, two_populations
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution, Rounding
from etdb.timing.selection import ALL_ITERATIONS, Iterations, IterationSelection

#: The groupings in which a delegate's time is split among its layers.
_BY_LAYER = ("op_type", "operator", "module", "source", "precision")
#: Unattributed time is explained from this share of a method on.
_NOTABLE_PCT = 10
#: And from this share, if it is charged to modules, whose rows do not show it.
_NOTABLE_HELD_PCT = 5


@keeps_warnings
def latency(
    connection: sa.Connection,
    name: str | None,
    by: str,
    method: str | None,
    warmup: int,
    depth: int | None,
    iterations: Iterations = None,
    with_kinds: bool = False,
    *,
    phase: str | None = None,
    fold: bool = False,
) -> pd.DataFrame:
    require_choice("by", by, LATENCY_BY)
    check_warmup_and_depth(warmup, depth, by)
    if fold:
        require_foldable(by, ["module"])
    selection = IterationSelection.parse(warmup, iterations, phase)
    if by == "iteration":
        phases = _read_phases(connection, name, by, method, selection)[1]
        return by_iteration([each.measurements for each in phases.values()], method)
    return timed_rows(connection, name, by, method, selection, depth, fold).table(with_kinds)


def timed_rows(
    connection: sa.Connection,
    name: str | None,
    by: str,
    method: str | None = None,
    selection: IterationSelection = ALL_ITERATIONS,
    depth: int | None = None,
    fold: bool = False,
) -> "TimedRows":
    """Return the rows of `latency` before they are described, and log its notes."""
    with sharing():
        return shared(TimedRows, connection, name, by, method, selection, depth, fold)


class TimedRows:
    """Groups of events with their figures. Describing every row costs as much as timing it."""

    def __init__(
        self,
        connection: sa.Connection,
        name: str | None,
        by: str,
        method: str | None,
        selection: IterationSelection,
        depth: int | None,
        fold: bool,
    ) -> None:
        self._by, self._depth = by, depth
        self.recording, self._phases = _read_phases(connection, name, by, method, selection)
        self._folding = asked_folding(connection, self.recording.run.model_id) if fold else None
        several = sum(len(each.wholes) for each in self._phases.values()) > 1
        #: Each phase's rows, slowest first.
        self.rows = [
            row
            for each in self._phases.values()
            for row in each.rows(by, depth, self._folding, several)
        ]
        least = f"min_{self.recording.unit.name}"
        if any((figures.get(least) or 0) < -1e-6 for _, figures in self.rows):
            warn("some events outlast the event that contains them, so some times are negative")

    @cached_property
    def units(self) -> tuple[str, ...]:
        return units_of(self.rows)

    @property
    def iterations(self) -> dict[str, float | None] | None:
        """How many iterations of each method and phase are behind the figures, if any are."""
        if self._by == "event" or self.recording.run.is_estimated:
            return None
        return {
            method_label(name, each.recording.phase): figures["sample_count"]
            for each in self._phases.values()
            for name, figures in each.wholes.items()
        }

    def table(self, with_kinds: bool) -> pd.DataFrame:
        if self._by == "module":
            for phase, each in self._phases.items():
                own = [row for row in self.rows if row[0].phase == phase]
                each.add_totals(own, self._depth, self._folding)
        table = self.described(self.rows, with_kinds)
        if (iterations := self.iterations) is not None:
            table.attrs["iterations"] = iterations
        return table

    def described(self, rows: list[TimedGroup], with_kinds: bool = True) -> pd.DataFrame:
        """Tabulate some of the rows. Only `table` works out the totals of modules."""
        phases, depth = self._phases, self._depth
        last: dict[str, Describer] = {}
        if self._folding is not None:
            last["instances"] = int, lambda row: len({g.module_of(e, depth) for e in row.events})
        if self.recording.phases:
            last["phase"] = str, lambda row: row.phase
        if with_kinds:
            last |= KINDS
            last["_populations"] = object, lambda row: phases[row.phase].mixed.get(row.method)
            last["_rounding"] = object, lambda row: _rounding(row, phases[row.phase].resolution)
            last["_why_unsplit"] = str, lambda row: phases[row.phase].why_unsplit(row)
        return latency_table(self.recording, self._by, rows, last)


def _read_phases(
    connection: sa.Connection,
    name: str | None,
    by: str,
    method: str | None,
    selection: IterationSelection,
) -> tuple[Recording, dict[str | None, "_Phase"]]:
    """Return the whole run, and its phases in which iterations are selected."""
    whole = shared(Recording, connection, timed_run(connection, name, method)[1])
    explain(whole, by, method)
    parts = chosen_phases(whole, method, selection, with_loads=by == "event")
    return whole, {part.phase: shared(_Phase, part, method, selection) for part in parts}


class _Phase:
    """The selected iterations of one phase, or of a whole run that has none."""

    def __init__(
        self, recording: Recording, method: str | None, selection: IterationSelection
    ) -> None:
        self.recording, self._method, self._selection = recording, method, selection
        #: The statistics of each method.
        self.wholes = {group.method: row for group, row in self._timed("method")}
        #: The methods whose iterations are of two kinds.
        self.mixed: dict[str, Populations] = {}
        for name, numbers, times in varied_times(recording, self.wholes, selection):
            subject, unit = method_label(name, recording.phase), recording.unit.name
            if two_populations(times, numbers) and (
                found := populations_in(self.measurements, name)
            ):
                self.mixed[name] = found
                warn(describe_populations(found, subject, unit))
            elif growth := describe_growth(recording, name, numbers, times):
                note(growth)

    @cached_property
    def measurements(self) -> Measurements:
        """Reading the samples takes longer than all the rest, and most questions need none."""
        return shared(Measurements, self.recording, self._selection)

    @cached_property
    def resolution(self) -> Resolution:
        return shared(Resolution, self.recording)

    @cached_property
    def _parts_of_calls(self) -> dict[int | None, list[int]]:
        """The ids of each delegate call's parts, less conversions and other overhead."""
        parts = (part for part in self.recording.parts if part.kind == "backend")
        return grouped((part.parent_id, part.id) for part in parts if part.part_kind != OTHER)

    def why_unsplit(self, group: g.EventGroup) -> str | None:
        """Return why the row holds all its delegate calls' work, if they share one reason."""
        if not any(event.note for event in group.events):
            return None
        ids = {event.id for event in group.events}
        notes = {
            event.note if ids.issuperset(self._parts_of_calls.get(event.id, ())) else None
            for event in group.events
            if not (event.kind == "backend" and event.parent_id in ids)
        }
        return notes.pop() if len(notes) == 1 else None

    def rows(
        self, by: str, depth: int | None, folding: Folding | None, name_method: bool
    ) -> list[TimedGroup]:
        """Return the table's rows, slowest first. With `name_method`, notes name the method."""
        rows, unit = self._timed(by, depth, folding), self.recording.unit.name
        _qualify(rows, self.wholes, unit, self.resolution)
        if by in _BY_LAYER:
            _explain_rounding(rows, unit, self.resolution, name_method)
        if by == "module" and any(part.holder for part in self.recording.parts):
            _explain_held_calls(rows, self._timed("op_type"))
        return sorted(rows, key=_slowest_first)

    def add_totals(
        self, modules: list[TimedGroup], depth: int | None, folding: Folding | None
    ) -> None:
        groups, is_stored = (
            [group for group, _ in modules],
            self._is_stored("module", depth, folding),
        )
        totals = module_totals(
            self.recording, groups, lambda: self.measurements, depth, is_stored, folding
        )
        add_totals(modules, totals, self.recording.unit.name)

    def _is_stored(self, by: str, depth: int | None, folding: Folding | None) -> bool:
        return self._selection.is_all and depth is None and not folding and by in g.GROUPINGS

    def _timed(
        self, by: str, depth: int | None = None, folding: Folding | None = None
    ) -> list[TimedGroup]:
        """Return the groups that have a sample, with their statistics."""
        groups = g.groups_of(self.recording, by, depth, folding)
        groups = [group for group in groups if self._method in (None, group.method)]
        if self._is_stored(by, depth, folding):
            figures = _summarised(self.recording, groups, by)
        else:
            figures = self.measurements.figures(groups, by)
        return [pair for pair in zip(groups, figures, strict=True) if pair[1]["sample_count"]]


def _qualify(
    rows: list[TimedGroup], wholes: dict[str, Figures], unit: str, resolution: Resolution
) -> None:
    """Add each row's share of its method's median, and its resolution if it ever read 0."""
    p50 = f"p50_{unit}"
    medians = {method: figures.get(p50) for method, figures in wholes.items()}
    for group, figures in rows:
        whole, median = medians.get(group.method), figures.get(p50) or 0
        has_share = figures["share_pct"] is not None
        figures["typical_share_pct"] = 100 * median / whole if whole and has_share else None
        own_unit = group.events[0].unit.name
        if figures.get(f"min_{own_unit}") == 0:
            figures[f"resolution_{own_unit}"] = resolution.of(group.events)


def _explain_rounding(
    rows: list[TimedGroup], unit: str, resolution: Resolution, name_method: bool
) -> None:
    """Note where a backend's timer leaves a good part of a method's time unattributed."""
    for group, figures in rows:
        share = figures["typical_share_pct"]
        if share and share >= _NOTABLE_PCT and (time := figures.get(f"p50_{unit}")):
            rounding = _rounding(group, resolution)
            if rounding and rounding.explains(time):
                method = method_label(group.method, group.phase) if name_method else None
                note(describe_unattributed(rounding.backend, time, share, rounding, method))


def _explain_held_calls(by_module: list[TimedGroup], by_operator: list[TimedGroup]) -> None:
    """Note the part of the time that is tied to a module, though to none of its operators."""
    shares: dict[str, float] = defaultdict(float)
    for sign, rows in ((1, by_operator), (-1, by_module)):
        for group, figures in rows:
            if group.kind == UNATTRIBUTED:
                label = method_label(group.method, group.phase)
                shares[label] += sign * (figures["share_pct"] or 0)
    for label, share in shares.items():
        if share >= _NOTABLE_HELD_PCT:
            note(describe_held_calls(label, share))


def _rounding(group: g.EventGroup, resolution: Resolution) -> Rounding | None:
    return resolution.rounding(group.events) if group.kind == UNATTRIBUTED else None


def _summarised(recording: Recording, groups: list[g.EventGroup], by: str) -> list[Figures]:
    c = recording.summary().c
    names = ["sample_count", "share_pct"]
    units = sorted({group.events[0].unit.name for group in groups} | {recording.unit.name})
    names += [f"{name}_{unit}" for unit in units for name in STATISTICS]
    query = sa.select(*c[tuple(names)], c.method_name, c.name, c.instruction_position)
    rows = driver_rows(recording.connection, query.where(c.grouped_by == by))
    stored = {row[-3:]: dict(zip(names, row, strict=False)) for row in rows}
    return [stored[group.method, group.name, group.instruction] for group in groups]


def _slowest_first(row: TimedGroup) -> tuple[float, float, float, float, str]:
    group, figures = row
    return (
        -(figures.get("p50_ms") or 0),
        -(figures.get("mean_ms") or 0),
        -(figures.get("p50_cycles") or 0),
        -(figures.get("mean_cycles") or 0),
        group.name,
    )
