"""Tabulate a run's time by operator, module, backend or another grouping."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth, timed_run
from etdb.queries.latency import LATENCY_BY
from etdb.queries.latency.caveats import (
    describe_growth,
    describe_populations,
    describe_unattributed,
    explain,
)
from etdb.queries.latency.iterations import by_iteration, load_times, varied_times
from etdb.queries.latency.modules import add_totals, module_totals
from etdb.queries.latency.phases import chosen_phases
from etdb.results import keeps_warnings
from etdb.store.folding import Folding, read_folding
from etdb.store.labels import UNATTRIBUTED
from etdb.text.arguments import option
from etdb.timing import groups as g
from etdb.timing.measure import STATISTICS, Figures, Measurements, TimedGroup
from etdb.timing.phases import method_label
from etdb.timing.populations import Populations, populations_in, two_populations
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution, Rounding
from etdb.timing.selection import Iterations, IterationSelection
from etdb.values.frames import frame

Describer = tuple[type, Callable[[g.EventGroup], Any]]

#: The groupings in which a delegate's time is split among its layers.
_BY_LAYER = ("op_type", "operator", "module", "source", "precision")
#: The groupings whose rows say what their operators compute in.
_WITH_PRECISION = ("op_type", "operator", "module", "source")
#: Unattributed time is explained from this share of a method on.
_NOTABLE_PCT = 10


def _shared(values: Iterable[Any]) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _of_operators(label: Callable[[Any], str]) -> Describer:
    return str, lambda group: _shared(label(e) if e.owners else None for e in group.events)


_NAME: Describer = (str, lambda group: group.name)
_INSTRUCTION: Describer = (int, lambda group: group.instruction)
_BACKEND: Describer = (str, lambda group: _shared(event.backend for event in group.events))
_KERNEL: Describer = (str, lambda group: _shared(event.kernel for event in group.events))
_CODE: Describer = (
    str,
    lambda group: _shared(op.code for event in group.events for op in event.owners),
)
_PRECISION: Describer = (str, lambda group: g.precisions(group.events))
_MODULE, _SOURCE = _of_operators(g.module_of), _of_operators(g.source_of)

#: The columns before `method` and those after the statistics, for each grouping.
_COLUMNS: dict[str, tuple[dict[str, Describer], dict[str, Describer]]] = {
    "op_type": ({"op_type": _NAME}, {}),
    "instruction": ({"instruction": _INSTRUCTION, "name": _NAME}, {"module": _MODULE}),
    "operator": ({"operator": _NAME}, {"module": _MODULE, "source": _SOURCE, "backend": _BACKEND}),
    "module": ({"module": _NAME}, {}),
    "source": ({"source": _NAME}, {"code": _CODE}),
    "backend": ({"backend": _NAME}, {}),
    "precision": ({"precision": _NAME}, {}),
    "method": ({}, {}),
    "event": ({"name": _NAME, "instruction": _INSTRUCTION}, {"kernel": _KERNEL}),
}


def _has_source(group: g.EventGroup) -> bool:
    return _shared(op.source for event in group.events for op in event.owners) is not None


def _is_remainder(group: g.EventGroup) -> bool:
    """Return whether the row is delegates' unattributed time, and not a kernel that they name."""
    return group.kind == UNATTRIBUTED and group.events[0].kind != "backend"


def _candidates(group: g.EventGroup) -> tuple[str, ...]:
    """Return the operators that the row's instruction may have run, if there are several."""
    event = group.events[0]
    names = tuple(operator.name for operator in event.operators)
    return names if len(names) > 1 and event.kind != "backend" else ()


#: Internal columns that say what each row is. See `frames.public_columns`.
_KINDS: dict[str, Describer] = {
    "_kind": (str, lambda group: group.kind),
    "_backend": (str, lambda group: g.backend_name(group.events[0])),
    "_is_remainder": (bool, _is_remainder),
    "_has_estimates": (bool, lambda group: group.has_estimates),
    "_has_source": (bool, _has_source),
    "_candidates": (object, _candidates),
}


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
    if fold and by != "module":
        raise UsageError(f"{option('fold')} merges modules, so it needs {option('by', 'module')}")
    selection = IterationSelection.parse(warmup, iterations, phase)
    model, run = timed_run(connection, name, method)
    whole = Recording(connection, run)
    explain(whole, by, method)
    parts = chosen_phases(whole, method, selection, with_loads=by == "event")
    phases = {part.phase: _Phase(part, method, selection) for part in parts}
    if by == "iteration":
        return by_iteration([each.measurements for each in phases.values()], method)
    folding = read_folding(connection, model.id) if fold else None
    if fold and not folding:
        note(f"{model.name} has no repeated blocks to fold")
    several = sum(len(each.wholes) for each in phases.values()) > 1
    rows = [row for each in phases.values() for row in each.rows(by, depth, folding, several)]
    last: dict[str, Describer] = {}
    if fold:
        last["instances"] = int, lambda group: len({g.module_of(e, depth) for e in group.events})
    if whole.phases:
        last["phase"] = str, lambda group: group.phase
    if with_kinds:
        last |= _KINDS
        last["_populations"] = object, lambda group: phases[group.phase].mixed.get(group.method)
        last["_rounding"] = object, lambda group: _rounding(group, phases[group.phase].resolution)
    table = _table(whole, by, rows, last)
    if by != "event" and not run.is_estimated:
        table.attrs["iterations"] = {
            method_label(name, each.recording.phase): figures["sample_count"]
            for each in phases.values()
            for name, figures in each.wholes.items()
        }
    return table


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
        return Measurements(self.recording, self._selection)

    @cached_property
    def resolution(self) -> Resolution:
        return Resolution(self.recording)

    def rows(
        self, by: str, depth: int | None, folding: Folding | None, name_method: bool
    ) -> list[TimedGroup]:
        """Return the table's rows, slowest first. With `name_method`, notes name the method."""
        rows, unit = self._timed(by, depth, folding), self.recording.unit.name
        _qualify(rows, self.wholes, unit, self.resolution)
        if by in _BY_LAYER:
            _explain_rounding(rows, unit, self.resolution, name_method)
        if by == "module":
            groups = [group for group, _ in rows]
            is_stored = self._is_stored(by, depth, folding)
            totals = module_totals(
                self.recording, groups, lambda: self.measurements, depth, is_stored, folding
            )
            add_totals(rows, totals, unit)
        return sorted(rows, key=lambda row: (*_slowness(row[1]), row[0].name))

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
    for group, figures in rows:
        whole = wholes.get(group.method, {}).get(f"p50_{unit}")
        has_share = whole and figures["share_pct"] is not None
        median = figures.get(f"p50_{unit}") or 0
        figures["typical_share_pct"] = 100 * median / whole if whole and has_share else None
        own_unit = group.events[0].unit.name
        if figures.get(f"min_{own_unit}") == 0:
            figures[f"resolution_{own_unit}"] = resolution.of(group.events)


def _explain_rounding(
    rows: list[TimedGroup], unit: str, resolution: Resolution, name_method: bool
) -> None:
    """Note where a backend's timer leaves a good part of a method's time unattributed."""
    for group, figures in rows:
        time, share = figures.get(f"p50_{unit}"), figures["typical_share_pct"]
        if time and share and share >= _NOTABLE_PCT:
            rounding = _rounding(group, resolution)
            if rounding and rounding.explains(time):
                method = method_label(group.method, group.phase) if name_method else None
                note(describe_unattributed(rounding.backend, time, share, rounding, method))


def _rounding(group: g.EventGroup, resolution: Resolution) -> Rounding | None:
    return resolution.rounding(group.events) if group.kind == UNATTRIBUTED else None


def _summarised(recording: Recording, groups: list[g.EventGroup], by: str) -> list[Figures]:
    c = recording.summary().c
    stored = {
        (row.method_name, row.name, row.instruction_position): row._asdict()
        for row in recording.connection.execute(sa.select(*c).where(c.grouped_by == by))
    }
    return [stored[group.method, group.name, group.instruction] for group in groups]


def _table(
    recording: Recording, by: str, rows: list[TimedGroup], extra: dict[str, Describer]
) -> pd.DataFrame:
    before, after = _COLUMNS[by]
    unit = recording.unit.name
    if by == "method":
        loads = load_times(recording)
        after = {f"load_{unit}": (float, lambda group: loads.get(group.method))}
    if any((figures.get(f"min_{unit}") or 0) < -1e-6 for _, figures in rows):
        warn("some events outlast the event that contains them, so some times are negative")
    has_cycles = any(figures.get("mean_cycles") is not None for _, figures in rows)
    units = ("ms", "cycles") if has_cycles else ("ms",)
    numbers = [*(f"{name}_{unit}" for unit in units for name in STATISTICS), "share_pct"]
    columns: dict[str, type] = {name: kind for name, (kind, _) in before.items()}
    columns |= {"method": str, "count": int} | dict.fromkeys(numbers, float)
    columns |= {name: kind for name, (kind, _) in after.items()}
    added: dict[str, type] = {"typical_share_pct": float}
    if by == "module":
        added |= {f"total_p50_{each}": float for each in dict.fromkeys(["ms", unit])}
        added["total_is_lower_bound"] = bool
    added |= {f"resolution_{each}": float for each in units}
    last = ({"precision": _PRECISION} if by in _WITH_PRECISION else {}) | extra
    columns |= added | {name: kind for name, (kind, _) in last.items()}
    cells = [
        (
            *(describe(group) for _, describe in before.values()),
            group.method,
            figures["sample_count"],
            *(figures.get(name) for name in numbers),
            *(describe(group) for _, describe in after.values()),
            *(figures.get(name) for name in added),
            *(describe(group) for _, describe in last.values()),
        )
        for group, figures in rows
    ]
    return frame(cells, columns)


def _slowness(figures: Figures) -> list[float]:
    names = ("p50_ms", "mean_ms", "p50_cycles", "mean_cycles")
    return [-(figures.get(name) or 0) for name in names]
