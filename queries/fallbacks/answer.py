"""What stayed on the CPU, why, and at what cost?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.queries.choice import check_warmup_and_depth, timed_methods
from etdb.queries.delegation.placement import Placement, read_placements
from etdb.queries.fallbacks.flow import Flow, graph_flow, program_flow
from etdb.queries.fallbacks.reasons import reasons_of
from etdb.queries.frames import frame
from etdb.queries.latency.answer import latency
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.timing.groups import module_label
from etdb.timing.recording import full_name, place

Cells = dict[Any, Any]

_COLUMNS: dict[str, type] = {
    "op": str,
    "module": str,
    "source": str,
    "p50_ms": float,
    "share_pct": float,
    "reason": str,
    "p50_cycles": float,
    "operator": str,
    "method": str,
    "input_shapes": str,
    "input_dtypes": str,
    "output_shapes": str,
    "output_dtypes": str,
    "splits": str,
    "time_note": str,
}
_FIGURES = ("p50_ms", "p50_cycles", "share_pct")
_NO_EVENT = "not timed in this run"


def fallbacks(
    connection: sa.Connection, name: str | None, method: str | None, warmup: int
) -> pd.DataFrame:
    check_warmup_and_depth(warmup)
    model, run = names.find(connection, name)
    method_ids = {row.name: row.id for row in names.methods_of(connection, model.id, method)}
    placements = read_placements(connection, name, method)
    timed = timed_methods(connection, model, None)
    is_timed = run is not None or any(method in (None, each) for each in timed)
    if not is_timed:
        note("no run timed these, so they are in graph order; load an ETDump to rank them")
    timings = {
        by: latency(connection, name, by, method, warmup, None)
        for by in sorted({_grouping(one) for one in placements})
        if is_timed
    }
    reasons = reasons_of(connection, model.id)
    rows: list[Cells] = []
    for one in placements:
        timing = timings.get(_grouping(one))
        times = None if timing is None else _times(timing, one)
        if one.has_graph:
            rows += _operators(connection, one, reasons, times)
        else:
            rows += _kernels(connection, one, method_ids[one.name], times)
    if untimed := sum("time_note" in row for row in rows):
        note(f"no time is known for {counted(untimed, 'fallback')}; time_note says why")
    in_cycles = any("p50_cycles" in timing for timing in timings.values())
    median = "p50_cycles" if in_cycles else "p50_ms"
    rows.sort(key=lambda row: (median not in row, -row.get(median, 0)))
    columns = {key: kind for key, kind in _COLUMNS.items() if in_cycles or key != "p50_cycles"}
    return frame(([row.get(key) for key in columns] for row in rows), columns)


def _grouping(method: Placement) -> str:
    return "operator" if method.has_graph else "instruction"


def _times(timing: pd.DataFrame, method: Placement) -> dict[Any, Cells]:
    """The method's figures, by the operator's name or else the instruction's position."""
    rows = timing[timing["method"] == method.name].dropna(subset=_grouping(method))
    figures = rows.set_index(_grouping(method)).filter(_FIGURES)
    times: dict[Any, Cells] = {key: row.to_dict() for key, row in figures.iterrows()}
    # An instruction that may have run any of several operators is not charged to one of them.
    for shared in [key for key in times if " | " in str(key)]:
        for operator in shared.split(" | "):
            times[operator] = {"time_note": f"timed only as one of {shared}"}
    return times


def _operators(
    connection: sa.Connection,
    method: Placement,
    reasons: dict[int, str],
    times: dict[Any, Cells] | None,
) -> Iterator[Cells]:
    _warn_of_unplaced(method)
    flow = graph_flow(connection, method)
    splits = flow.splits()
    computed = set(connection.scalars(_with_instructions(method)))
    for op in method.operators:
        if op.is_delegated is not False:
            continue
        name = full_name(op.branch, op.name)
        is_free = method.has_program and op.id not in computed
        untimed = {"time_note": "has no instruction of its own" if is_free else _NO_EVENT}
        yield {
            "op": op.op,
            "module": module_label(op.module),
            "source": place(op.file, op.line),
            "reason": reasons.get(op.id),
            "operator": name,
            "method": method.name,
            "splits": splits[op.id] or None,
            **_tensors(flow, op.id),
            **({} if times is None else times.get(name, untimed)),
        }


def _with_instructions(method: Placement) -> sa.Select[int]:
    stage_ids = {op.stage_id for op in method.operators}
    query = sa.select(s.instruction_operator.c.operator_id).join(s.operator)
    return query.where(s.operator.c.stage_id.in_(stage_ids))


def _warn_of_unplaced(method: Placement) -> None:
    unplaced = [full_name(op.branch, op.name) for op in method.operators if op.is_delegated is None]
    if unplaced:
        remedy = "" if method.has_program else "; load its .pte"
        warn(
            f"{method.name} may have more fallbacks: the files do not place "
            f"{counted(len(unplaced), 'operator')} ({names.listed(unplaced)}){remedy}"
        )


def _kernels(
    connection: sa.Connection, method: Placement, method_id: int, times: dict[Any, Cells] | None
) -> Iterator[Cells]:
    flow = program_flow(connection, method, method_id)
    if flow.on_cpu:
        warn(
            f"{method.name} has no graph, so these are its CPU kernels; "
            "load its ETRecord for modules, source lines and reasons"
        )
    splits = flow.splits()
    i = s.instruction.c
    query = sa.select(i.position, i.kernel).where(i.method_id == method_id, i.kind == "kernel")
    for position, kernel in connection.execute(query.order_by(i.position)):
        yield {
            "op": kernel,
            "operator": f"(instruction {position})",
            "method": method.name,
            "splits": splits[position] or None,
            **_tensors(flow, position),
            **({} if times is None else times.get(position, {"time_note": _NO_EVENT})),
        }


def _tensors(flow: Flow, node: int) -> Cells:
    cells = {}
    for side, values in (("input", flow.inputs[node]), ("output", flow.outputs[node])):
        tensors = [value for value in values if value.shape is not None]
        cells[f"{side}_shapes"] = _joined(tensors, "shape")
        cells[f"{side}_dtypes"] = _joined(tensors, "dtype")
    return cells


def _joined(tensors: Sequence[Row], column: str) -> str | None:
    return ", ".join((getattr(row, column) or "?").replace('"', "") for row in tensors) or None
