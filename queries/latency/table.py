"""Lay out the columns of the latency table, for each grouping."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from etdb.notes import warn
from etdb.queries.latency.iterations import load_times
from etdb.store.labels import UNATTRIBUTED
from etdb.timing import groups as g
from etdb.timing.measure import STATISTICS, TimedGroup
from etdb.timing.recording import Recording
from etdb.values.frames import frame

Describer = tuple[type, Callable[[g.EventGroup], Any]]

#: The groupings whose rows say what their operators compute in.
_WITH_PRECISION = ("op_type", "operator", "module", "source")


def _shared(values: Iterable[Any]) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _of_operators(label: Callable[[Any], str]) -> Describer:
    return str, lambda group: _shared(label(e) if e.owners else None for e in group.events)


_NAME: Describer = (str, lambda group: group.name)
_INSTRUCTION: Describer = (int, lambda group: group.instruction)
_BACKEND: Describer = (str, lambda group: _shared(event.runs_on for event in group.events))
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
KINDS: dict[str, Describer] = {
    "_kind": (str, lambda group: group.kind),
    "_backend": (str, lambda group: g.backend_name(group.events[0])),
    "_is_remainder": (bool, _is_remainder),
    "_has_estimates": (bool, lambda group: group.has_estimates),
    "_has_source": (bool, _has_source),
    "_candidates": (object, _candidates),
}


def latency_table(
    recording: Recording, by: str, rows: list[TimedGroup], extra: dict[str, Describer]
) -> pd.DataFrame:
    """Return the rows as a frame, with the columns `extra` last."""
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
