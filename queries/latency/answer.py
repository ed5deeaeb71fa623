"""Tabulate a run's time by operator, module, backend or another grouping."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth, timed_run
from etdb.queries.latency import LATENCY_BY
from etdb.queries.latency.caveats import describe_populations, describe_unattributed, explain
from etdb.queries.latency.iterations import by_iteration, load_times, perhaps_mixed
from etdb.queries.latency.modules import add_totals, module_totals
from etdb.results import keeps_warnings
from etdb.store.labels import UNATTRIBUTED
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.timing import groups as g
from etdb.timing.measure import STATISTICS, Figures, Measurements, TimedGroup
from etdb.timing.populations import populations_in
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
    return str, lambda group: _shared(label(e) if e.operators else None for e in group.events)


_NAME: Describer = (str, lambda group: group.name)
_INSTRUCTION: Describer = (int, lambda group: group.instruction)
_BACKEND: Describer = (str, lambda group: _shared(event.backend for event in group.events))
_KERNEL: Describer = (str, lambda group: _shared(event.kernel for event in group.events))
_CODE: Describer = (
    str,
    lambda group: _shared(op.code for event in group.events for op in event.operators),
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
    return _shared(op.source for event in group.events for op in event.operators) is not None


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
    selection = IterationSelection.parse(warmup, iterations)
    _, run = timed_run(connection, name, method)
    recording = Recording(connection, run)
    explain(recording, by, method)
    # Reading the samples takes longer than all the rest, and most questions need none.
    measure = cache(lambda: _measure(recording, method, selection))
    wholes = _method_figures(recording, method, None if selection.is_all else measure())
    mixed = {}
    for candidate in perhaps_mixed(recording, wholes, selection):
        if found := populations_in(measure(), candidate):
            mixed[candidate] = found
            warn(describe_populations(found, candidate, recording.unit.name))
    if by == "iteration":
        return by_iteration(measure(), method)
    groups = [each for each in g.groups_of(recording, by, depth) if method in (None, each.method)]
    is_stored = selection.is_all and depth is None and by in g.GROUPINGS
    figures = _summarised(recording, groups, by) if is_stored else measure().figures(groups, by)
    rows = [pair for pair in zip(groups, figures, strict=True) if pair[1]["sample_count"]]
    resolution = Resolution(recording)
    _qualify(rows, wholes, recording.unit.name, resolution)
    if by in _BY_LAYER:
        _explain_rounding(rows, wholes, recording.unit.name, resolution)
    if by == "module":
        totals = module_totals(recording, groups, measure, depth, is_stored)
        add_totals(rows, totals, recording.unit.name)
    kinds = _KINDS | {
        "_populations": (object, lambda group: mixed.get(group.method)),
        "_rounding": (object, lambda group: _rounding(group, resolution)),
    }
    table = _table(recording, by, rows, kinds if with_kinds else {})
    if by != "event" and not run.is_estimated:
        table.attrs["iterations"] = {name: whole["sample_count"] for name, whole in wholes.items()}
    return table


def _method_figures(
    recording: Recording, method: str | None, measurements: Measurements | None
) -> dict[str, Figures]:
    """Return the statistics of each method that has an iteration; the stored ones by default."""
    groups = [each for each in g.groups_of(recording, "method") if method in (None, each.method)]
    if measurements is None:
        figures = _summarised(recording, groups, "method")
    else:
        figures = measurements.figures(groups, "method")
    pairs = zip(groups, figures, strict=True)
    return {group.method: whole for group, whole in pairs if whole["sample_count"]}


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
    rows: list[TimedGroup], wholes: dict[str, Figures], unit: str, resolution: Resolution
) -> None:
    """Note where a backend's timer leaves a good part of a method's time unattributed."""
    for group, figures in rows:
        time, share = figures.get(f"p50_{unit}"), figures["typical_share_pct"]
        if time and share and share >= _NOTABLE_PCT:
            rounding = _rounding(group, resolution)
            if rounding and rounding.explains(time):
                method = group.method if len(wholes) > 1 else None
                note(describe_unattributed(rounding.backend, time, share, rounding, method))


def _rounding(group: g.EventGroup, resolution: Resolution) -> Rounding | None:
    return resolution.rounding(group.events) if group.kind == UNATTRIBUTED else None


def _measure(
    recording: Recording, method: str | None, selection: IterationSelection
) -> Measurements:
    """Read the samples, and check that the selection leaves some iterations."""
    measurements = Measurements(recording, selection)
    counts = {
        name: len(ids) for name, ids in measurements.iteration_ids.items() if method in (None, name)
    }
    emptied = [name for name in counts if not measurements.selected[name].size]
    if len(emptied) == len(counts):
        raise UsageError(f"{selection} leaves none of {counted(max(counts.values()), 'iteration')}")
    if emptied:
        warn(f"{selection} leaves no iteration of {', '.join(emptied)}")
    return measurements


def _summarised(recording: Recording, groups: list[g.EventGroup], by: str) -> list[Figures]:
    c = view("latency").c
    # The view's subqueries are slow on many rows, and the same figures are worked out here anyway.
    columns = (column for column in c if not column.name.startswith(("typical_", "total_")))
    query = sa.select(*columns).where(c.run_id == recording.run.id, c.grouped_by == by)
    stored = {
        (row.method, row.name, row.instruction): row._asdict()
        for row in recording.connection.execute(query)
    }
    return [stored[group.method, group.name, group.instruction] for group in groups]


def _table(
    recording: Recording, by: str, rows: list[TimedGroup], kinds: dict[str, Describer]
) -> pd.DataFrame:
    before, after = _COLUMNS[by]
    unit = recording.unit.name
    if by == "method":
        loads = load_times(recording)
        after = {f"load_{unit}": (float, lambda group: loads.get(group.method))}
    if any((figures.get(f"min_{unit}") or 0) < -1e-6 for _, figures in rows):
        warn("some events outlast the event that contains them, so some times are negative")
    rows.sort(key=lambda row: (*_slowness(row[1]), row[0].name))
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
    last = ({"precision": _PRECISION} if by in _WITH_PRECISION else {}) | kinds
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
