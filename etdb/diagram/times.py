"""Give each node its time in each phase, or the reason why it has none."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import sqlalchemy as sa

from etdb.diagram.from_graph import StageNodes
from etdb.diagram.nodes import (
    AT_LEAST,
    BELOW,
    ESTIMATED,
    MODULE,
    OPERATOR,
    SHARED,
    UNKNOWN,
    Amount,
    Diagram,
    DiagramNode,
    Measure,
    OtherTime,
    Timing,
)
from etdb.errors import UsageError
from etdb.queries.choice import choose_run
from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.elements import CPU
from etdb.queries.outline.times import OutlineTimes
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store import names
from etdb.store.rows import Row, grouped
from etdb.store.sharing import shared
from etdb.text.numbers import Below, counted, time_cell
from etdb.timing.events import Event
from etdb.timing.groups import EventGroup, module_of
from etdb.timing.instances import MODULE_TOTAL, parts_within
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution
from etdb.timing.selection import ALL_ITERATIONS

_TITLE = "Total time"


def add_times(
    connection: sa.Connection,
    name: str,
    diagram: Diagram,
    nodes: StageNodes | Mapping[int, DiagramNode],
) -> None:
    """Time a stage's nodes, or a program's instructions by position, by the run `name`."""
    try:
        _, run = choose_run(connection, name, diagram.name)
    except UsageError as error:
        diagram.measures["time"] = Measure(_TITLE, str(error))
        return
    missing = None
    for recording in shared(Recording, connection, run).by_phase():
        if diagram.name in recording.executions:
            phase = _PhaseTimes(recording, diagram)
            missing = phase.add(nodes)
    if not diagram.timings:
        missing = missing or f"{name} did not time {diagram.name}; load an ETDump that does"
    diagram.measures["time"] = Measure(_TITLE, None if diagram.timings else missing)


class _PhaseTimes:
    """One method's times in one phase. Each sum is taken in each iteration, before its median."""

    def __init__(self, recording: Recording, diagram: Diagram) -> None:
        self._recording = recording
        self._diagram = diagram
        self._times = OutlineTimes(["p50"])
        self._parts = [e for e in recording.events if e.is_part and e.method == diagram.name]
        self._amounts: dict[tuple[type, float, bool, bool], Amount] = {}
        self._by_instruction = grouped((part.instruction, part) for part in self._parts)

    def add(self, nodes: StageNodes | Mapping[int, DiagramNode]) -> str | None:
        """Add this phase to the diagram, or return why it has no times."""
        recording, diagram, times = self._recording, self._diagram, self._times
        stage = nodes if isinstance(nodes, StageNodes) else None
        at = Viewpoint.named(recording.title, diagram.name, diagram.stage)
        root = stage.top if stage else Element(0, "root", diagram.name, None)
        index = stage.index if stage else None
        times.read(recording.connection, at._replace(phase=recording.phase), root, index)
        if times.missing or times.method is None:
            return times.missing
        diagram.timings.append(self._timing(times.method))
        calls = [self._by_instruction.get(call.instruction) for call in diagram.partitions]
        for call, amount in zip(diagram.partitions, self._sums(calls), strict=True):
            call.times.append(amount or _unknown("this call was not timed in this run"))
        diagram.root.total.append(self._amount(times.method))
        if isinstance(nodes, StageNodes):
            self._add_operators(nodes)
            self._add_groups(nodes)
            diagram.other_times.append(self._other_times(nodes))
        else:
            self._add_instructions(nodes)
            rest = (e for e in root.elements if times.total[e].instruction_position not in nodes)
            diagram.other_times.append(
                [OtherTime(each.name, [], self._amount(times.total[each])) for each in rest]
            )
        return None

    def _timing(self, method: Row) -> Timing:
        times, phase = self._times, self._recording.phase
        basis = f"median of {method.sample_count:,} calls" if method.sample_count > 1 else "1 call"
        label = ", ".join(filter(None, (phase, "estimated" if times.is_estimated else basis)))
        in_phase = f"in {phase}, " if phase else ""
        unattributed = (in_phase + words for words in times.unattributed.values())
        return Timing(phase, times.unit, label, (*times.caveats, *unattributed))

    def _other_times(self, stage: StageNodes) -> list[OtherTime]:
        others = {
            row.name: OtherTime(row.name, [], self._amount(row)) for row in self._times.unowned
        }
        for id_, node in stage.operators.items():
            element = stage.index.operators[id_]
            rows = self._times.shared.get(element, [])
            if node.children and element in self._times.total:  # The jumps of its control flow.
                rows = [self._times.total[element]]
            for row in rows:
                if row.name not in others:
                    others[row.name] = OtherTime(row.name, [], self._amount(row))
                others[row.name].operators.append(node)
        return list(others.values())

    def _add_instructions(self, instructions: Mapping[int, DiagramNode]) -> None:
        positions = {node: position for position, node in instructions.items()}
        members = {
            node: [positions[each] for each in node.walk() if each in positions]
            for node in self._diagram.root.walk()
            if node.parent and (node.children or node in positions)
        }
        parts = [
            [part for position in own for part in self._by_instruction.get(position, ())]
            for own in members.values()
        ]
        for node, amount in zip(members, self._sums(parts), strict=True):
            node.total.append(amount or _unknown("it was not timed in this run"))

    def _add_operators(self, stage: StageNodes) -> None:
        compiled = {id_ for ids in stage.linked.computed.values() for id_ in ids}
        for id_, node in stage.operators.items():
            if node.kind != OPERATOR:
                continue
            element = stage.index.operators[id_]
            if row := self._times.total.get(element):
                node.total.append(self._amount(row))
            elif rows := self._times.shared.get(element):
                both = "; ".join(f"{row.name} took {self._amount(row).text}" for row in rows)
                node.total.append(
                    Amount(None, "shared", None, SHARED, f"timed with others: {both}")
                )
            elif compiled and id_ not in compiled and CPU in node.backends:
                node.total.append(_unknown("it has no instruction of its own", "not timed"))
            else:
                node.total.append(self._untimed([node]))

    def _untimed(self, nodes: Sequence[DiagramNode]) -> Amount:
        """Say why some nodes have no time of their own."""
        calls = [
            self._diagram.partitions[n] for n in sorted({p for x in nodes for p in x.partitions})
        ]
        if timed := [call for call in calls if call.times[-1].value is not None]:
            where = names.listed([f"{call.label} ({call.times[-1].text})" for call in timed])
            why = f"it runs in {where}, and no event is known to time it alone"
            return Amount(None, SHARED, None, SHARED, why)
        return _unknown("no event of this run is known to time it alone")

    def _add_groups(self, stage: StageNodes) -> None:
        root = self._diagram.root
        groups = [node for node in root.walk() if node.children and node is not root]
        places = grouped((group.name, group) for group in groups if group.kind == MODULE)
        repeated = [own for own in places.values() if len(own) > 1]
        members, totals = self._totals(stage, [*([group] for group in groups), *repeated])
        for group, total in zip(groups, totals, strict=False):
            group.total.append(total)
        for own, whole in zip(repeated, totals[len(groups) :], strict=True):
            for group in own:
                group.whole.append(whole)
        # `latency --by module` has one row for a module, so that of each part is summed here.
        parts = {
            group: [event for event in events if module_of(event) == group.name]
            for group, events in zip(groups, members, strict=False)
            if group.whole
        }
        for group, amount in zip(parts, self._sums(list(parts.values())), strict=True):
            group.own.append(amount)
        rows = {element.path: row for element, row in self._times.own.items()}
        for group in (root, *(own[0] for own in places.values() if len(own) == 1)):
            group.own.append(self._amount(rows[group.module]) if group.module in rows else None)

    def _totals(
        self, stage: StageNodes, sets: Sequence[Sequence[DiagramNode]]
    ) -> tuple[list[list[Event]], list[Amount]]:
        """Return the events that lie wholly within each set of groups, and its total time."""
        numbers = grouped((group, number) for number, own in enumerate(sets) for group in own)
        around: dict[DiagramNode | None, frozenset[int]] = {None: frozenset()}
        for node in self._diagram.root.walk():
            outer = around[node.parent]
            around[node] = outer.union(numbers[node]) if node in numbers else outer
        within = {id_: around[node] for id_, node in stage.operators.items()}
        found, left_out = parts_within(stage.linked, self._parts, within)
        members = [found.get(number, []) for number in range(len(sets))]
        totals = []
        for number, (own, amount) in enumerate(zip(sets, self._sums(members), strict=True)):
            lacking = [stage.operators[id_].name for id_ in sorted(left_out.get(number, ()))]
            if amount is None or (lacking and not amount.value):  # "At least 0" says nothing.
                totals.append(self._untimed(own))
            else:
                totals.append(_bounded(amount, lacking))
        return members, totals

    def _sums(self, groups: Sequence[list[Event] | None]) -> list[Amount | None]:
        """Return the time of each list of parts; None for one that is empty."""
        timed = [EventGroup(self._diagram.name, "", None, parts) for parts in groups if parts]
        figures = self._measurements.figures(timed, MODULE_TOTAL) if timed else []
        found = iter(map(self._sum, timed, figures))
        return [next(found) if parts else None for parts in groups]

    def _sum(self, group: EventGroup, figures: Mapping[str, float | None]) -> Amount | None:
        median = figures.get(f"p50_{self._times.unit}")
        if median is None:
            return None
        if median == 0 and (resolution := self._resolution.of(group.events)):
            median = Below(resolution)
        return self._described(median, figures["share_pct"] is not None, group.has_estimates)

    def _amount(self, row: Row) -> Amount:
        median = self._times.shown(row, "p50")
        if median is None:
            return _unknown(f"its events are not in {self._times.unit}")
        return self._described(median, row.share_pct is not None, row.has_estimates)

    def _described(self, median: float, is_in_method: bool, has_estimates: bool) -> Amount:
        # A timer gives few distinct times. `Below` equals its float, so the type is in the key.
        key = type(median), median, is_in_method, has_estimates
        if key not in self._amounts:
            self._amounts[key] = self._describe(median, is_in_method, has_estimates)
        return self._amounts[key]

    def _describe(self, median: float, is_in_method: bool, has_estimates: bool) -> Amount:
        times = self._times
        text = f"{time_cell(median, times.unit)} {times.unit}"
        if isinstance(median, Below):
            return Amount(0.0, text, None, BELOW, "it is below the timer's resolution")
        whole = times.method and times.median(times.method)
        share = 100 * median / whole if whole and is_in_method else None
        if times.is_estimated or has_estimates:
            return Amount(median, f"≈ {text}", share, ESTIMATED, "an estimate, not a measurement")
        if median == 0:
            return Amount(0.0, text, share, note="it did not run in most calls, or took no time")
        return Amount(median, text, share)

    @cached_property
    def _measurements(self) -> Measurements:
        return shared(Measurements, self._recording, ALL_ITERATIONS)

    @cached_property
    def _resolution(self) -> Resolution:
        return shared(Resolution, self._recording)


def _unknown(why: str, text: str = "unknown") -> Amount:
    return Amount(None, text, None, UNKNOWN, why)


def _bounded(amount: Amount, left_out: Sequence[str]) -> Amount:
    """Mark a time as a lower bound, if it leaves out any operators."""
    if not left_out:
        return amount
    why = (
        f"it leaves out {counted(len(left_out), 'operator')} with no time, or with one shared "
        f"outside it: {names.listed(left_out)}"
    )
    note = f"{amount.note}; {why}" if amount.note else why
    return amount._replace(text=f"≥ {amount.text}", basis=AT_LEAST, note=note)
