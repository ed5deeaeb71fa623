"""Lay out the columns of the latency table, for each grouping."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from etdb.queries.latency.iterations import load_times
from etdb.store.labels import UNATTRIBUTED
from etdb.store.sharing import shared
from etdb.timing import groups as g
from etdb.timing.events import Event
from etdb.timing.measure import STATISTICS, TimedGroup
from etdb.timing.recording import Recording
from etdb.values.frames import TypedColumn, frame_of_columns

Describer = tuple[type, Callable[[g.EventGroup], Any]]

#: The groupings whose rows say what their operators compute in.
_WITH_PRECISION = ("op_type", "operator", "module", "source")


def _shared(distinct: set[Any]) -> Any:
    return distinct.pop() if len(distinct) == 1 else None


def _of_operators(label: Callable[[Event], str], group: g.EventGroup) -> Any:
    if len(group.events) == 1:  # As in most rows of the longest tables.
        return label(group.events[0]) if group.events[0].owners else None
    return _shared({label(event) if event.owners else None for event in group.events})


#: Returns a row's `module`, which it has only if all its events are of one.
shared_module = partial(_of_operators, g.module_of)


_NAME: Describer = (str, lambda group: group.name)
_METHOD: Describer = (str, lambda group: group.method)
_INSTRUCTION: Describer = (int, lambda group: group.instruction)
_BACKEND: Describer = (str, lambda group: _shared({event.runs_on for event in group.events}))
_KERNEL: Describer = (str, lambda group: _shared({event.kernel for event in group.events}))
_CODE: Describer = (
    str,
    lambda group: _shared({op.code for event in group.events for op in event.owners}),
)
_PRECISION: Describer = (str, lambda group: g.precisions(group.events))
_MODULE: Describer = (str, shared_module)
_SOURCE: Describer = (str, partial(_of_operators, g.source_of))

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
    return _shared({op.source for event in group.events for op in event.owners}) is not None


def is_remainder(group: g.EventGroup) -> bool:
    """Return whether the row is delegates' unattributed time, and not a kernel that they name."""
    return group.kind == UNATTRIBUTED and group.events[0].kind != "backend"


def candidates(group: g.EventGroup) -> tuple[str, ...]:
    """Return the operators that the row's instruction may have run, if there are several."""
    event = group.events[0]
    is_unsure = len(event.operators) > 1 and event.kind != "backend"
    return tuple(operator.name for operator in event.operators) if is_unsure else ()


#: Internal columns that say what each row is. See `frames.public_columns`.
KINDS: dict[str, Describer] = {
    "_kind": (str, lambda group: group.kind),
    "_backend": (str, lambda group: g.backend_name(group.events[0])),
    "_is_remainder": (bool, is_remainder),
    "_has_estimates": (bool, lambda group: group.has_estimates),
    "_has_source": (bool, _has_source),
}


def units_of(rows: list[TimedGroup]) -> tuple[str, ...]:
    """Return the units that the rows' table has columns for."""
    has_cycles = any(figures.get("mean_cycles") is not None for _, figures in rows)
    return ("ms", "cycles") if has_cycles else ("ms",)


def latency_table(
    recording: Recording, by: str, rows: list[TimedGroup], extra: dict[str, Describer]
) -> pd.DataFrame:
    """Return the rows as a frame, with the columns `extra` last."""
    before, after = _COLUMNS[by]
    unit = recording.unit.name
    if by == "method":
        loads = shared(load_times, recording)
        after = {f"load_{unit}": (float, lambda group: loads.get(group.method))}
    units = units_of(rows)
    numbers = [*(f"{name}_{unit}" for unit in units for name in STATISTICS), "share_pct"]
    added: dict[str, type] = {"typical_share_pct": float}
    if by == "module":
        added |= {f"total_p50_{each}": float for each in dict.fromkeys(["ms", unit])}
        added["total_is_lower_bound"] = bool
    added |= {f"resolution_{each}": float for each in units}
    last = ({"precision": _PRECISION} if by in _WITH_PRECISION else {}) | extra
    groups, figures = [group for group, _ in rows], [own for _, own in rows]

    def described(columns: dict[str, Describer]) -> dict[str, TypedColumn]:
        return {name: (kind, list(map(cell, groups))) for name, (kind, cell) in columns.items()}

    def figure(name: str, kind: type = float) -> TypedColumn:
        return kind, [own.get(name) for own in figures]

    return frame_of_columns(
        described(before | {"method": _METHOD})
        | {"count": figure("sample_count", int)}
        | {name: figure(name) for name in numbers}
        | described(after)
        | {name: figure(name, kind) for name, kind in added.items()}
        | described(last)
    )
