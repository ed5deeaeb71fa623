"""Match a run's stored statistics for one method to the elements that they describe."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import collect_notes, log_note, note
from etdb.output.cells import rows_of
from etdb.queries.choice import choose_run
from etdb.queries.graph.stage_index import Element, StageIndex
from etdb.queries.graph.timings import OperatorTimings, sharing_an_event
from etdb.queries.latency.answer import timed_rows
from etdb.queries.latency.caveats import describe_unattributed, explain
from etdb.queries.latency.table import is_remainder
from etdb.queries.outline.sums import sum_known_times
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store.labels import TOP_LEVEL
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.sharing import shared
from etdb.text.numbers import Below
from etdb.timing.conditions import clock_is_stopped
from etdb.timing.groups import groups_of
from etdb.timing.instances import MODULE_CALL, MODULE_TOTAL, OP_CALL
from etdb.timing.measure import STATISTICS
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution
from etdb.timing.selection import IterationSelection

OPERATOR_TYPE, MODULE_CLASS = "operator type", "module class"
_NOTABLE_PCT = 10
_COLUMNS = (
    *("id", "grouped_by", "name", "instruction_position", "operator_id"),
    *("sample_count", "share_pct", "has_estimates"),
)


class OutlineTimes:
    """Every figure is a row of `summary`, or for a graph that has none, a sum in that form."""

    def __init__(self, statistics: Iterable[str] = STATISTICS) -> None:
        """`statistics` are those that `shown` will be asked for."""
        self._statistics = {*statistics, "p50", "mean", "min"}
        self.unit = "ms"
        self.is_estimated = False
        #: The warnings that hold for every time of the method.
        self.caveats: list[str] = []
        #: For each backend with much time that is tied to no layer, a sentence that says so.
        self.unattributed: dict[str | None, str] = {}
        #: Why nothing below the method has a time; None if something does.
        self.missing: str | None = None
        #: The time of an element in one iteration, with all that is in it.
        self.total: dict[Element, Row] = {}
        #: The operators that a graph's total leaves out, which makes it a lower bound.
        self.left_out: dict[Element, list[Element]] = {}
        #: Rows that hold an element's time along with that of others.
        self.shared: dict[Element, list[Row]] = {}
        #: One call of a type, pooled over its instances.
        self.call: dict[Element, Row] = {}
        #: A module's time less that of the modules in it, slowest first.
        self.own: dict[Element, Row] = {}
        #: The parts of the method that belong to no operator, slowest first.
        self.unowned: list[Row] = []
        self.method: Row | None = None
        #: What a row's times of 0 are below, by its grouping, name and instruction.
        self._resolutions: dict[tuple[str, str, int | None], float | None] = {}
        #: The recording, once the operators have their times from it.
        self._linked_run: Recording | None = None

    def median(self, row: Row) -> float | None:
        median: float | None = getattr(row, f"p50_{self.unit}")
        return median

    def shown(self, row: Row, statistic: str) -> float | None:
        """Return one of a row's times, as `Below` if it is under the timer's resolution."""
        time: float | None = getattr(row, f"{statistic}_{self.unit}")
        resolution = self._resolutions.get(_key(row)) if time == 0 else None
        return Below(resolution) if resolution else time

    def share(self, row: Row) -> float | None:
        """Return the row's median as a percentage of the method's, if both are known."""
        median, whole = self.shown(row, "p50"), self.method and self.median(self.method)
        if row.share_pct is None or median is None or isinstance(median, Below) or not whole:
            return None
        return 100 * median / whole

    def slowest_first(self, elements: Iterable[Element]) -> list[Element]:
        """Sort by time or its lower bound. Of those with neither, graphs come first."""
        positions, last = self._positions, len(self.total)
        return sorted(elements, key=lambda e: positions.get(e, last + (e not in self.left_out)))

    @cached_property
    def _positions(self) -> dict[Element, int]:
        ranked = sorted(self.total, key=lambda element: self._rank(self.total[element]))
        return {element: position for position, element in enumerate(ranked)}

    def _rank(self, row: Row) -> tuple[bool, float, float]:
        median = self.median(row)
        if median is None:
            return True, 0, 0
        return False, -median, -getattr(row, f"mean_{self.unit}")

    def read(
        self, connection: sa.Connection, at: Viewpoint, root: Element, index: StageIndex | None
    ) -> None:
        """Read the times of the method and of its operators, and the modules' own times.

        With no graph, the timed instructions become the elements of `root`.
        """
        try:
            _, run = choose_run(connection, at.name, at.method)
        except UsageError as error:
            self.missing = str(error)
            if at.run and at.method:
                self.missing = f"{at.name} did not time {at.method}; load an ETDump that does"
            note(self.missing)
            return
        parts = shared(Recording, connection, run).by_phase(at.phase)
        recording = next((part for part in parts if at.method in part.executions), parts[0])
        self.unit, self.is_estimated = recording.unit.name, bool(run.is_estimated)
        self._read_caveats(recording, at, has_graph=index is not None)
        rows = self._rows(recording, at)
        if index is None:
            self._list_instructions(root, rows["instruction"])
        if clock_is_stopped(connection, run):
            self.missing = "the run's clock never advanced, so no time is known"
            self.total.clear()
            return
        self._read_resolutions(recording, at, rows)
        for row in rows["method"]:
            self.method = self.total[root] = row
        if index is None:
            return
        if index.stage.is_linked:
            self._read_operators(index, recording, rows["operator"])
            self._read_own(root, index, rows["module"])
            self._linked_run = recording
        else:
            self.missing = "timings belong to the stage that the program was lowered from"
            note(f"{self.missing}, not to {at.stage}")

    def read_totals(self, at: Viewpoint, index: StageIndex, types: Iterable[Element]) -> None:
        """After `read`, add the total of each graph, and the time of a call of each type."""
        if (recording := self._linked_run) is None:
            return
        timings = OperatorTimings(recording.connection, at.name, at.method, [index.stage], at.phase)
        self._read_module_totals(index, timings)
        self._sum_other_graphs(recording, index)
        for type_ in types:
            by = OP_CALL if type_.kind == OPERATOR_TYPE else MODULE_CALL
            if row := timings.named(by, index.stage.method_name, type_.name):
                self.call[type_] = row
        self._read_summed_resolutions(timings)

    def _read_caveats(self, recording: Recording, at: Viewpoint, has_graph: bool) -> None:
        """Ask `latency` for a few rows, to repeat whatever it says of these times."""
        with collect_notes() as particular:
            explain(recording, "module" if has_graph else "instruction", at.method)
        with collect_notes() as notes:
            by = "op_type" if has_graph else "method"
            selection = IterationSelection(phase=at.phase)
            timed = timed_rows(recording.connection, at.name, by, at.method, selection)
        for message, level in (notes | particular).items():
            log_note(level, message)
        warnings = (message for message, level in notes.items() if level >= logging.WARNING)
        self.caveats = [each for each in warnings if each not in particular]
        for row in rows_of(timed.described([row for row in timed.rows if is_remainder(row[0])])):
            time, share = row[f"p50_{self.unit}"], row["typical_share_pct"]
            if share and share >= _NOTABLE_PCT:
                backend = row["_backend"]
                sentence = describe_unattributed(backend, time, share, row["_rounding"])
                self.unattributed[backend] = sentence

    def _read_resolutions(
        self, recording: Recording, at: Viewpoint, rows: dict[str, list[Row]]
    ) -> None:
        zeros = {_key(row) for own in rows.values() for row in own if self._reads_zero(row)}
        if zeros:
            resolution = shared(Resolution, recording)
            for by in {by for by, _, _ in zeros}:
                for group in groups_of(recording, by):
                    key = by, group.name, group.instruction
                    if group.method == at.method and key in zeros:
                        self._resolutions[key] = resolution.of(group.events)

    def _read_summed_resolutions(self, timings: OperatorTimings) -> None:
        """Find those of graphs and types, from those of the operators in them."""
        timed = [(row, [element]) for element, row in self.total.items()]
        timed += [(row, type_.elements) for type_, row in self.call.items()]
        for row, instances in timed:
            if self._reads_zero(row) and _key(row) not in self._resolutions:
                self._resolutions[_key(row)] = timings.cells(row, ["min"], instances)[-1]

    def _reads_zero(self, row: Row) -> bool:
        return bool(getattr(row, f"min_{self.unit}") == 0)

    def _rows(self, recording: Recording, at: Viewpoint) -> dict[str, list[Row]]:
        c = recording.summary().c
        wanted = ("method", "module", "operator") if at.stage else ("method", "instruction")
        times = sorted(f"{name}_{self.unit}" for name in self._statistics)
        query = sa.select(*c[(*_COLUMNS, *times)])
        query = query.where(c.method_name == at.method, c.grouped_by.in_(wanted))
        rows = sorted(quick_rows(recording.connection, query.order_by(c.name)), key=self._rank)
        return grouped((row.grouped_by, row) for row in rows if row.sample_count)

    def _list_instructions(self, root: Element, rows: list[Row]) -> None:
        for row in sorted(rows, key=lambda row: row.instruction_position or 0):
            position = row.instruction_position
            name = row.name if position is None else f"{position} {row.name}"
            kind = "part" if position is None else "instruction"
            instruction = Element(row.id, kind, name, root, key=name)
            root.elements.append(instruction)
            self.total[instruction] = row

    def _read_operators(self, index: StageIndex, recording: Recording, rows: list[Row]) -> None:
        members = {
            group.name: group.events
            for group in groups_of(recording, "operator")
            if group.method == index.stage.method_name
        }
        alone = {row.operator_id for row in rows} - sharing_an_event(recording)
        for row in rows:
            ids = {op.id: None for event in members[row.name] for op in event.operators}
            if not ids:
                self.unowned.append(row)
            for id_ in ids:
                if id_ in alone:
                    self.total[index.operators[id_]] = row
                else:
                    self.shared.setdefault(index.operators[id_], []).append(row)

    def _read_own(self, root: Element, index: StageIndex, rows: list[Row]) -> None:
        modules = [graph for graph in index.graphs.values() if graph.kind == "module"]
        by_path = {TOP_LEVEL: root} | {module.path: module for module in reversed(modules)}
        self.own = {by_path[row.name]: row for row in rows if row.name in by_path}

    def _read_module_totals(self, index: StageIndex, timings: OperatorTimings) -> None:
        modules = [graph for graph in index.graphs.values() if graph.kind == "module"]
        uses = Counter(module.path for module in modules)
        for module in modules:
            total = timings.named(MODULE_TOTAL, index.stage.method_name, module.path)
            if total and uses[module.path] == 1:
                self.total[module] = total
            elif total:  # It covers all the branches that call the module.
                self.shared[module] = [total]

    def _sum_other_graphs(self, recording: Recording, index: StageIndex) -> None:
        """Give a time to branches, and to modules that are timed in part or in several places."""
        if graphs := [graph for graph in index.graphs.values() if graph not in self.total]:
            rows, self.left_out = sum_known_times(recording, index, graphs)
            for graph, row in rows.items():
                if graph not in self.left_out or self.median(row):  # "At least 0" says nothing.
                    self.total[graph] = row


def _key(row: Row) -> tuple[str, str, int | None]:
    return row.grouped_by, row.name, row.instruction_position
