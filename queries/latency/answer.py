"""Tabulate a run's time by operator, module, backend or another grouping."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import warn
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth, timed_run
from etdb.queries.latency import LATENCY_BY
from etdb.queries.latency.caveats import explain
from etdb.queries.latency.iterations import by_iteration, load_times
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.timing import groups as g
from etdb.timing.measure import STATISTICS, Figures, Measurements
from etdb.timing.recording import Recording
from etdb.timing.selection import Iterations, IterationSelection
from etdb.values.frames import frame

Describer = tuple[type, Callable[[g.EventGroup], Any]]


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
_MODULE, _SOURCE = _of_operators(g.module_of), _of_operators(g.source_of)

#: The columns before `method` and those after the statistics, for each grouping.
_COLUMNS: dict[str, tuple[dict[str, Describer], dict[str, Describer]]] = {
    "op_type": ({"op_type": _NAME}, {}),
    "instruction": ({"instruction": _INSTRUCTION, "name": _NAME}, {"module": _MODULE}),
    "operator": ({"operator": _NAME}, {"module": _MODULE, "source": _SOURCE, "backend": _BACKEND}),
    "module": ({"module": _NAME}, {}),
    "source": ({"source": _NAME}, {"code": _CODE}),
    "backend": ({"backend": _NAME}, {}),
    "method": ({}, {}),
    "event": ({"name": _NAME, "instruction": _INSTRUCTION}, {"kernel": _KERNEL}),
}


def _has_source(group: g.EventGroup) -> bool:
    return _shared(op.source for event in group.events for op in event.operators) is not None


def _candidates(group: g.EventGroup) -> tuple[str, ...]:
    """Return the operators that the row's instruction may have run, if there are several."""
    event = group.events[0]
    names = tuple(operator.name for operator in event.operators)
    return names if len(names) > 1 and event.kind != "backend" else ()


#: Internal columns that say what each row is. See `frames.public_columns`.
_KINDS: dict[str, Describer] = {
    "_kind": (str, lambda group: group.kind),
    "_backend": (str, lambda group: g.backend_name(group.events[0])),
    "_has_source": (bool, _has_source),
    "_candidates": (object, _candidates),
}


def latency(
    connection: sa.Connection,
    name: str | None,
    by: str,
    method: str | None,
    warmup: int,
    depth: int | None,
    iterations: Iterations = None,
    with_kinds: bool = False,
) -> pd.DataFrame:
    require_choice("by", by, LATENCY_BY)
    check_warmup_and_depth(warmup, depth, by)
    selection = IterationSelection.parse(warmup, iterations)
    _, run = timed_run(connection, name, method)
    recording = Recording(connection, run)
    explain(recording, by, method)
    if by == "iteration":
        return by_iteration(_measure(recording, method, selection), method)
    groups = [each for each in g.groups_of(recording, by, depth) if method in (None, each.method)]
    if not selection.is_all or depth is not None:
        figures = _measure(recording, method, selection).figures(groups, by)
    else:
        figures = _summarised(recording, groups, by)
    rows = [pair for pair in zip(groups, figures, strict=True) if pair[1]["sample_count"]]
    return _table(recording, by, rows, with_kinds)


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
    query = sa.select(*c).where(c.run_id == recording.run.id, c.grouped_by == by)
    stored = {
        (row.method, row.name, row.instruction): row._asdict()
        for row in recording.connection.execute(query)
    }
    return [stored[group.method, group.name, group.instruction] for group in groups]


def _table(
    recording: Recording, by: str, rows: list[tuple[g.EventGroup, Figures]], with_kinds: bool
) -> pd.DataFrame:
    before, after = _COLUMNS[by]
    unit = recording.unit.name
    if by == "method":
        loads = load_times(recording)
        after = {f"load_{unit}": (float, lambda group: loads.get(group.method))}
    if with_kinds:
        after = after | _KINDS
    if any((figures.get(f"min_{unit}") or 0) < -1e-6 for _, figures in rows):
        warn("some events outlast the event that contains them, so some times are negative")
    rows.sort(key=lambda row: (*_slowness(row[1]), row[0].name))
    has_cycles = any(figures.get("mean_cycles") is not None for _, figures in rows)
    units = ("ms", "cycles") if has_cycles else ("ms",)
    numbers = [*(f"{name}_{unit}" for unit in units for name in STATISTICS), "share_pct"]
    columns: dict[str, type] = {name: kind for name, (kind, _) in before.items()}
    columns |= {"method": str, "count": int} | dict.fromkeys(numbers, float)
    columns |= {name: kind for name, (kind, _) in after.items()}
    cells = [
        (
            *(describe(group) for _, describe in before.values()),
            group.method,
            figures["sample_count"],
            *(figures.get(name) for name in numbers),
            *(describe(group) for _, describe in after.values()),
        )
        for group, figures in rows
    ]
    return frame(cells, columns)


def _slowness(figures: Figures) -> list[float]:
    names = ("p50_ms", "mean_ms", "p50_cycles", "mean_cycles")
    return [-(figures.get(name) or 0) for name in names]
