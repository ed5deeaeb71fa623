"""List the operators that stayed on the CPU, with their reasons and times."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.queries.choice import choose_run, timed_methods
from etdb.queries.delegation.placement import Placement, read_placements
from etdb.queries.fallbacks.flow import FallbackFlow, graph_flow, program_flow
from etdb.queries.fallbacks.folding import FoldedTimes, merged, repeats_among
from etdb.queries.fallbacks.reasons import note_missing_reasons
from etdb.queries.folding import asked_folding
from etdb.queries.latency.answer import latency
from etdb.store import names
from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.timing.conditions import clock_is_stopped
from etdb.timing.measure import Measurements
from etdb.timing.phases import phase_order
from etdb.timing.recording import Recording
from etdb.timing.selection import Iterations, IterationSelection
from etdb.values.frames import frame
from etdb.values.operator_kinds import ORDINARY

Cells = dict[Any, Any]
#: A method's times, by operator name or, with no graph, by instruction position.
Times = dict[Any, Cells]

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
    "typical_share_pct": float,
    "resolution_ms": float,
    "resolution_cycles": float,
    "kind": str,
    "inferred_reason": str,
    "reason_basis": str,
}
_FIGURES = (
    "p50_ms",
    "p50_cycles",
    "share_pct",
    "typical_share_pct",
    "resolution_ms",
    "resolution_cycles",
)
_NO_EVENT = "not timed in this run"


def fallbacks(
    connection: sa.Connection,
    name: str | None,
    method: str | None,
    warmup: int,
    iterations: Iterations = None,
    *,
    phase: str | None = None,
    fold: bool = False,
) -> pd.DataFrame:
    selection = IterationSelection.parse(warmup, iterations, phase)
    model, run = names.find(connection, name)
    placements = read_placements(connection, name, method)
    timed = timed_methods(connection, model, None)
    is_timed = run is not None or phase is not None or any(method in (None, t) for t in timed)
    if not is_timed:
        note("no run timed these, so they are in graph order; load an ETDump to rank them")
    timings = {
        by: latency(connection, name, by, method, warmup, None, iterations, True, phase=phase)
        for by in sorted({_grouping(one) for one in placements})
        if is_timed
    }
    recording = Recording(connection, choose_run(connection, name, method)[1]) if timings else None
    if recording and clock_is_stopped(connection, recording.run):
        timings = {}  # Its zeros are no times, and a warning has said so.
    _warn_of_doubtful_reasons(connection, model.id)
    folding = asked_folding(connection, model.id) if fold else None

    @cache
    def folded_times(own_phase: str | None) -> FoldedTimes:
        assert recording is not None
        [part] = [each for each in recording.by_phase() if each.phase == own_phase]
        return FoldedTimes(Measurements(part, selection))

    once: list[Cells] = []  # Each fallback once, whatever the phases and the folding.
    rows: list[Cells] = []
    for one in placements:
        by_phase = _times_by_phase(timings.get(_grouping(one)), one)
        if phase is not None and phase not in by_phase:
            continue
        listed = list(_rows(connection, one))
        for number, (own_phase, times) in enumerate(by_phase.items()):
            own = [row | _time_of(row, times) | {"phase": own_phase} for row in listed]
            once += [] if number else own
            if folding is not None:
                own = [_folded(each, folding, folded_times) for each in repeats_among(own, folding)]
            rows += own
    mattering = [row for row in once if row["kind"] == ORDINARY]
    if untimed := sum("time_note" in row for row in mattering):
        note(f"no time is known for {counted(untimed, 'fallback')}; time_note says why")
    last: dict[str, type] = {"operators": int, "instances": int} if fold else {}
    last |= {"phase": str} if any("phase" in timing for timing in timings.values()) else {}
    table = _table(rows, any("p50_cycles" in timing for timing in timings.values()), last)
    libraries = {one.name: one.kernel_library for one in placements if one.kernel_library}
    table.attrs["kernel_libraries"] = libraries
    table.attrs["missing_reasons"] = note_missing_reasons(
        connection, model.id, mattering, libraries
    )
    for timing in timings.values():
        table.attrs["iterations"] = timing.attrs.get("iterations", {})
    return table


def _table(rows: list[Cells], in_cycles: bool, last: dict[str, type]) -> pd.DataFrame:
    """Tabulate the rows: decode first, and in each phase the slowest first."""
    median = "p50_cycles" if in_cycles else "p50_ms"
    rows.sort(key=lambda row: (phase_order(row["phase"]), median not in row, -row.get(median, 0)))
    columns = {key: kind for key, kind in _COLUMNS.items() if in_cycles or "cycles" not in key}
    columns |= last
    return frame(([row.get(key) for key in columns] for row in rows), columns)


def _folded(
    rows: list[Cells], folding: Folding, times: Callable[[str | None], FoldedTimes]
) -> Cells:
    """Merge these operators' rows. The time is that of those which were timed."""
    timed = [row for row in rows if "share_pct" in row]
    whole = merged(timed + [row for row in rows if "share_pct" not in row], folding)
    if len(timed) > 1:
        whole |= times(whole["phase"]).of(whole["method"], [row["_key"] for row in timed])
    if 0 < len(timed) < len(rows):
        whole["time_note"] = f"the time of {len(timed):,} of its operators"
    return whole


def _grouping(method: Placement) -> str:
    return "operator" if method.has_graph else "instruction"


def _times_by_phase(
    timing: pd.DataFrame | None, method: Placement
) -> dict[str | None, Times | None]:
    """Return the method's times in each of its phases. With none, the one key is None."""
    if timing is None:
        return {None: None}
    rows = timing[timing["method"] == method.name]
    if "phase" not in rows or rows.empty:
        return {None: _times(rows, method)}
    phases = rows.groupby("phase", sort=False, dropna=False)
    return {key if isinstance(key, str) else None: _times(own, method) for key, own in phases}


def _time_of(row: Cells, times: Times | None) -> Cells:
    return {} if times is None else times.get(row["_key"], {"time_note": row["_if_untimed"]})


def _times(timing: pd.DataFrame, method: Placement) -> Times:
    rows = timing.dropna(subset=_grouping(method))
    figures = rows.set_index(_grouping(method)).filter(_FIGURES)
    times: Times = {key: row.to_dict() for key, row in figures.iterrows()}
    # An instruction that may have run any of several operators is not charged to one of them.
    for name, candidates in zip(figures.index, rows["_candidates"], strict=True):
        for operator in candidates if method.has_graph else ():
            times[operator] = {"time_note": f"timed only as one of {name}"}
    return times


def _rows(connection: sa.Connection, method: Placement) -> Iterator[Cells]:
    """Yield the method's rows of the view `fallback`, with their dataflow."""
    c, link = view("fallback").c, s.instruction_operator.c
    has_instruction = sa.exists().where(link.operator_id == c.operator_id).label("has_instruction")
    query = sa.select(*c, has_instruction).where(c.method_id == method.id)
    rows = connection.execute(query.order_by(c.position)).all()
    if method.has_graph:
        _warn_of_unplaced(method)
        _warn_of_added_kernels(method)
    elif rows:
        warn(
            f"{method.name} has no graph, so these are its CPU kernels; "
            "load its ETRecord for modules, source lines and reasons"
        )
    flow = (graph_flow if method.has_graph else program_flow)(connection, method)
    splits = flow.splits()
    for row in rows:
        node, key = (row.operator_id, row.operator) if method.has_graph else (row.position,) * 2
        is_free = method.has_graph and method.has_program and not row.has_instruction
        yield {
            **row._asdict(),
            "splits": splits[node] or None,
            **_tensors(flow, node),
            "_key": key,
            "_if_untimed": "has no instruction of its own" if is_free else _NO_EVENT,
        }


def _warn_of_unplaced(method: Placement) -> None:
    if unplaced := [op.operator for op in method.operators if op.is_delegated is None]:
        remedy = "" if method.has_program else "; load its .pte"
        warn(
            f"{method.name} may have more fallbacks: the files do not give the placement of "
            f"{counted(len(unplaced), 'operator')} ({names.listed(unplaced)}){remedy}"
        )


def _warn_of_added_kernels(method: Placement) -> None:
    """Say if a kernel library's passes added portable kernels, which no row stands for."""
    listed = sum(op.kind == ORDINARY for op in method.operators)
    if method.kernel_library and (added := (method.on_cpu_by_kind[ORDINARY] or 0) - listed) > 0:
        warn(
            f"{method.name} has {counted(added, 'more fallback')} with no node in the recorded "
            "graph; load only the .pte to list every kernel"
        )


def _warn_of_doubtful_reasons(connection: sa.Connection, model_id: int) -> None:
    query = (
        sa.select(s.rejected_operator, s.operator.c.name, s.method.c.name.label("method"))
        .select_from(s.rejected_operator.join(s.operator).join(s.stage).join(s.method))
        .where(s.method.c.model_id == model_id)
    )
    rows = connection.execute(query).all()
    if unsure := sorted({row.name for row in rows if not row.is_certain}):
        warn(
            "the log does not say which method, branch or node it means, so the reason is unsure "
            f"for {names.listed(unsure)}"
        )
    if renamed := sorted({row.method for row in rows if row.reason is None}):
        warn(
            f"no reasons are shown for {names.listed(renamed)}: to_executorch() renames nodes; "
            "load the ETRecord or the lowered graph"
        )


def _tensors(flow: FallbackFlow, node: int) -> Cells:
    cells = {}
    for side, values in (("input", flow.inputs[node]), ("output", flow.outputs[node])):
        for column in ("shape", "dtype"):
            texts = (getattr(value, column) or "?" for value in values if value.shape is not None)
            cells[f"{side}_{column}s"] = ", ".join(texts).replace('"', "") or None
    return cells
