"""Read the operators that stayed on the CPU, with their reasons, dataflow and times."""

import math
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.output.cells import Cells
from etdb.queries.choice import choose_run, timed_methods
from etdb.queries.delegation.placement import Placement, read_placements
from etdb.queries.fallbacks.flow import (
    FallbackFlow,
    ValueType,
    describe_gaps,
    graph_flow,
    program_flow,
)
from etdb.queries.fallbacks.reasons import note_missing_reasons
from etdb.queries.fallbacks.times import GroupTimes
from etdb.queries.latency.answer import TimedRows, timed_rows
from etdb.queries.latency.table import candidates
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.rows import driver_rows, grouped
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.timing.conditions import clock_is_stopped
from etdb.timing.measure import Measurements, TimedGroup
from etdb.timing.phases import phase_order
from etdb.timing.recording import Recording
from etdb.timing.selection import Iterations, IterationSelection
from etdb.values.frames import frame
from etdb.values.operator_kinds import ORDINARY

_FIGURES = (
    "p50_ms",
    "p50_cycles",
    "share_pct",
    "typical_share_pct",
    "resolution_ms",
    "resolution_cycles",
)
_NO_EVENT = "not timed in this run"


class MethodFallbacks(NamedTuple):
    """A method's fallbacks in graph order, with their times in one phase."""

    method: Placement
    flow: FallbackFlow
    phase: str | None
    rows: list[Cells]


class FallbackListing:
    """The fallbacks of the methods and phases that were asked for. Reading them logs the notes."""

    def __init__(
        self,
        connection: sa.Connection,
        name: str | None,
        method: str | None = None,
        warmup: int = 0,
        iterations: Iterations = None,
        phase: str | None = None,
        order: str = "they are in graph order",
    ) -> None:
        self.connection = connection
        self._selection = IterationSelection.parse(warmup, iterations, phase)
        model, run = names.find(connection, name)
        self.model_id: int = model.id
        placements = read_placements(connection, name, method)
        timed = timed_methods(connection, model, None)
        is_timed = run is not None or phase is not None or any(method in (None, t) for t in timed)
        if not is_timed:
            note(f"no run timed these, so {order}; load an ETDump to rank them")
        timings = {
            by: timed_rows(connection, name, by, method, self._selection)
            for by in sorted({_grouping(one) for one in placements})
            if is_timed
        }
        self._run = choose_run(connection, name, method)[1] if timings else None
        if self._run and clock_is_stopped(connection, self._run):
            timings = {}  # Its zeros are no times, and a warning has said so.
        self._timings = list(timings.values())
        self.times = cache(self._times)
        _warn_of_doubtful_reasons(connection, model.id)
        gaps.tell(connection, model.id, [gaps.REASONS])
        self.parts: list[MethodFallbacks] = []
        once: list[Cells] = []  # Each fallback once, whatever the phases.
        for one in placements:
            timing = timings.get(_grouping(one))
            if phase is None or phase in _rows_by_phase(timing, one):
                parts = shared(_in_each_phase, connection, one, timing)
                self.parts += parts
                once += parts[0].rows
        mattering = [row for row in once if row["kind"] == ORDINARY]
        if untimed := sum("time_note" in row for row in mattering):
            note(f"no time is known for {counted(untimed, 'fallback')}; time_note says why")
        self._libraries = {one.name: one.kernel_library for one in placements if one.kernel_library}
        self._missing = note_missing_reasons(connection, model.id, mattering, self._libraries)

    @cached_property
    def unit(self) -> str:
        return "cycles" if any("cycles" in each.units for each in self._timings) else "ms"

    def times_of(self, part: MethodFallbacks, groups: Sequence[list[Cells]]) -> list[Cells]:
        """Return each group's figures, which are those of its fallbacks that were timed."""
        timed = [[row for row in rows if "share_pct" in row] for rows in groups]
        several = [own for own in timed if len(own) > 1]
        sums = iter(self.times(part.phase).of(part.method.name, several) if several else ())
        found = []
        for rows, own in zip(groups, timed, strict=True):
            first = (own or rows)[0]
            cells = {key: first[key] for key in (*_FIGURES, "time_note") if key in first}
            cells |= next(sums) if len(own) > 1 else {}
            if 0 < len(own) < len(rows):
                cells["time_note"] = f"the time of {len(own):,} of its operators"
            found.append(cells)
        return found

    def _times(self, phase: str | None) -> GroupTimes:
        """Return what times several fallbacks together. `times` is this, cached."""
        [part] = [each for each in self._recordings if each.phase == phase]
        return shared(GroupTimes, shared(Measurements, part, self._selection))

    @cached_property
    def _recordings(self) -> list[Recording]:
        return shared(Recording, self.connection, self._run).by_phase()

    def table(self, rows: list[Cells], columns: dict[str, type]) -> pd.DataFrame:
        """Tabulate rows: decode first, then the slowest first, and otherwise as they are given."""
        median = f"p50_{self.unit}"
        rows.sort(key=lambda r: (phase_order(r["phase"]), median not in r, -r.get(median, 0)))
        columns = {k: v for k, v in columns.items() if self.unit == "cycles" or "cycles" not in k}
        columns |= {"phase": str} if any(each.recording.phases for each in self._timings) else {}
        table = frame(([row.get(key) for key in columns] for row in rows), columns)
        table.attrs["kernel_libraries"] = self._libraries
        table.attrs["missing_reasons"] = self._missing
        for timing in self._timings:
            table.attrs["iterations"] = timing.iterations or {}
        return table


def _in_each_phase(
    connection: sa.Connection, method: Placement, timing: TimedRows | None
) -> list[MethodFallbacks]:
    listed = _rows(connection, method)
    if method.has_graph:
        flow = graph_flow(connection, method, [row["operator_id"] for row in listed])
    else:
        flow = program_flow(connection, method)
    _add_flow(listed, method, flow)
    units = timing.units if timing else ()
    figures = [name for name in _FIGURES if "cycles" in units or "cycles" not in name]
    parts, by_phase = [], _rows_by_phase(timing, method)
    for phase, timed in by_phase.items():
        rows = listed if len(by_phase) == 1 else [row.copy() for row in listed]
        for row in rows:
            row["phase"] = phase
        if timing:
            _add_times(rows, timed, method, figures)
        parts.append(MethodFallbacks(method, flow, phase, rows))
    return parts


def _grouping(method: Placement) -> str:
    return "operator" if method.has_graph else "instruction"


def _rows_by_phase(
    timing: TimedRows | None, method: Placement
) -> dict[str | None, list[TimedGroup]]:
    """Return the method's timed rows in each of its phases. With none, the one key is None."""
    rows = timing.rows if timing else ()
    return grouped((row[0].phase, row) for row in rows if row[0].method == method.name) or {
        None: []
    }


def _add_times(
    rows: list[Cells], timed: list[TimedGroup], method: Placement, names: Sequence[str]
) -> None:
    """Add these figures to each row, or else why it has none. One that is unknown is NaN."""
    by_key = {group.name if method.has_graph else group.instruction: own for group, own in timed}
    # An instruction that may have run any of several operators is not charged to one of them.
    unsure = {op: group.name for group, _ in timed if method.has_graph for op in candidates(group)}
    for row in rows:
        if (key := row["_key"]) in unsure:
            row["time_note"] = f"timed only as one of {unsure[key]}"
        elif (figures := by_key.get(key)) is None:
            is_free = method.has_graph and method.has_program and not row["has_instruction"]
            row["time_note"] = "has no instruction of its own" if is_free else _NO_EVENT
        else:
            for name in names:
                row[name] = math.nan if (value := figures.get(name)) is None else value


def _rows(connection: sa.Connection, method: Placement) -> list[Cells]:
    """Return the method's rows of the view `fallback`, in graph order."""
    c, link = view("fallback").c, s.instruction_operator.c
    has_instruction = sa.exists().where(link.operator_id == c.operator_id).label("has_instruction")
    query = sa.select(*c, has_instruction).where(c.method_id == method.id)
    columns = query.selected_columns.keys()
    rows = [dict(zip(columns, row, strict=True)) for row in driver_rows(connection, query)]
    rows.sort(key=itemgetter("position"))
    if method.has_graph:
        _warn_of_unplaced(method)
        _warn_of_added_kernels(method)
    elif rows:
        warn(
            f"{method.name} has no graph, so these are its CPU kernels; "
            "load its ETRecord for modules, source lines and reasons"
        )
    return rows


def _add_flow(rows: list[Cells], method: Placement, flow: FallbackFlow) -> None:
    describe, has_graph = cache(describe_gaps), method.has_graph
    for row in rows:
        node = row["_node"] = row["operator_id" if has_graph else "position"]
        row["_key"] = row["operator" if has_graph else "position"]
        row["_gaps"] = flow.gaps[node]
        row["splits"] = describe(row["_gaps"])
        row["input_shapes"], row["input_dtypes"] = _tensors(tuple(flow.inputs[node]))
        row["output_shapes"], row["output_dtypes"] = _tensors(tuple(flow.outputs[node]))


def _warn_of_unplaced(method: Placement) -> None:
    if method.has_unplaced:
        unplaced = [op.operator for op in method.operators if op.is_delegated is None]
        remedy = "" if method.has_program else "; load its .pte"
        warn(
            f"{method.name} may have more fallbacks: the files do not give the placement of "
            f"{counted(len(unplaced), 'operator')} ({names.listed(unplaced)}){remedy}"
        )


def _warn_of_added_kernels(method: Placement) -> None:
    """Say if a kernel library's passes added portable kernels, which no row stands for."""
    if not method.kernel_library:
        return
    listed = sum(op.kind == ORDINARY for op in method.operators)
    if (added := (method.on_cpu_by_kind[ORDINARY] or 0) - listed) > 0:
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


@lru_cache(maxsize=1024)
def _tensors(types: tuple[ValueType, ...]) -> tuple[str | None, str | None]:
    """List the shapes, and the dtypes, of those values that are tensors."""
    known = [(shape, dtype) for shape, dtype in types if shape is not None]
    shapes, dtypes = (", ".join(each[n] or "?" for each in known).replace('"', "") for n in (0, 1))
    return shapes or None, dtypes or None
