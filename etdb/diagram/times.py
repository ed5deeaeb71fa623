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
from etdb.queries.outline.times import OutlineTimes
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store import names
from etdb.store.labels import module_label
from etdb.store.rows import Row, grouped
from etdb.text.numbers import Below, counted, time_cell
from etdb.timing.groups import EventGroup, module_of
from etdb.timing.instances import MODULE_TOTAL, parts_within
from etdb.timing.measure import Measurements
from etdb.timing.recording import Event, Recording
from etdb.timing.resolution import Resolution

TITLE = "Total time"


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
        diagram.measures["time"] = Measure(TITLE, str(error))
        return
    missing = None
    for recording in Recording(connection, run).by_phase():
        if diagram.name in recording.executions:
            phase = _PhaseTimes(recording, diagram)
            missing = phase.add(nodes)
    if not diagram.timings:
        missing = missing or f"{name} did not time {diagram.name}; load an ETDump that does"
    diagram.measures["time"] = Measure(TITLE, None if diagram.timings else missing)


class _PhaseTimes:
    """One method's times in one phase. Each sum is taken in each iteration, before its median."""

    def __init__(self, recording: Recording, diagram: Diagram) -> None:
        self._recording = recording
        self._diagram = diagram
        self._times = OutlineTimes()
        self._parts = [e for e in recording.events if e.is_part and e.method == diagram.name]
        self._by_instruction = grouped((part.instruction, part) for part in self._parts)

    def add(self, nodes: StageNodes | Mapping[int, DiagramNode]) -> str | None:
        """Add this phase to the diagram, or return why it has no times."""
        recording, diagram, times = self._recording, self._diagram, self._times
        stage = nodes if isinstance(nodes, StageNodes) else None
        at = Viewpoint.named(recording.title, diagram.name, diagram.stage)
        root = stage.elements[diagram.root] if stage else Element(0, "root", diagram.name, None)
        index = stage.index if stage else None
        times.read(recording.connection, at._replace(phase=recording.phase), root, index, ())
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
            rest = (each for each in root.elements if each.kind == "part")
            diagram.other_times.append(
                [OtherTime(each.name, [], self._amount(times.total[each])) for each in rest]
            )
        return None

    def _timing(self, method: Row) -> Timing:
        times, phase = self._times, self._recording.phase
        basis = f"median of {method.sample_count:,} calls" if method.sample_count > 1 else "1 call"
        label = ", ".join(filter(None, (phase, "estimated" if times.is_estimated else basis)))
        return Timing(phase, times.unit, label, (*times.caveats, *times.unattributed.values()))

    def _other_times(self, stage: StageNodes) -> list[OtherTime]:
        others = {
            row.name: OtherTime(row.name, [], self._amount(row)) for row in self._times.unowned
        }
        for id_, node in stage.operators.items():
            for row in self._times.shared.get(stage.index.operators[id_], ()):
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
            element = stage.elements[node]
            if row := self._times.total.get(element):
                node.total.append(self._amount(row))
            elif rows := self._times.shared.get(element):
                both = "; ".join(f"{row.name} took {self._amount(row).text}" for row in rows)
                node.total.append(
                    Amount(None, "shared", None, SHARED, f"timed with others: {both}")
                )
            else:
                node.total.append(self._untimed(node, bool(compiled) and id_ not in compiled))

    def _untimed(self, node: DiagramNode, has_no_instruction: bool = False) -> Amount:
        """Say why a node has no time of its own."""
        if len(node.partitions) == 1 and not node.fallbacks:
            call = self._diagram.partitions[node.partitions[0]]
            if call.times[-1].value is not None:
                why = (
                    f"it runs in {call.label}, which took {call.times[-1].text} in all; "
                    "none of that call's events is known to be this alone"
                )
                return Amount(None, "shared", None, SHARED, why)
        if has_no_instruction and not node.partitions:
            return _unknown("it has no instruction of its own", "not timed")
        return _unknown("no event of this run is known to be this alone")

    def _add_groups(self, stage: StageNodes) -> None:
        times, root = self._times, self._diagram.root
        groups = [node for node in root.walk() if node.children and node is not root]
        summed = [g for g in groups if g.part or g.kind != MODULE]
        totals, owns = self._sum_groups(stage, summed)
        for group in groups:
            if group.kind == MODULE:
                whole = self._module_total(group, stage.elements[group])
                (group.whole if group.part else group.total).append(whole)
            if group in totals:
                group.total.append(totals[group])
        by_path = {element.path: row for element, row in times.own.items()}
        places = grouped((e.path, e) for e in stage.index.graphs.values() if e.kind == "module")
        for group in (root, *groups):
            if group.part:
                group.own.append(owns.get(group))
            elif group.kind == MODULE or group is root:
                row = by_path.get(group.module)
                own = self._amount(row) if row else None
                if own and len(places.get(group.module, ())) > 1:
                    own = own._replace(note="in all the branches that call the module")
                group.own.append(own)

    def _module_total(self, module: DiagramNode, element: Element) -> Amount:
        if (row := self._times.total.get(element)) is None:
            return self._untimed(module)
        return _bounded(self._amount(row), [e.name for e in self._times.left_out.get(element, ())])

    def _sum_groups(
        self, stage: StageNodes, groups: Sequence[DiagramNode]
    ) -> tuple[dict[DiagramNode, Amount], dict[DiagramNode, Amount | None]]:
        """Return the total times of groups that no command has a row for, and parts' own times."""
        if not groups:
            return {}, {}
        numbers = {group: number for number, group in enumerate(groups)}
        around: dict[DiagramNode | None, frozenset[int]] = {None: frozenset()}
        for node in self._diagram.root.walk():
            outer = around[node.parent]
            around[node] = outer | {numbers[node]} if node in numbers else outer
        members, left_out = parts_within(
            stage.linked,
            self._parts,
            {id_: around[node] for id_, node in stage.operators.items()},
        )
        totals = {}
        sums = self._sums([members.get(number) for number in range(len(groups))])
        for number, (group, amount) in enumerate(zip(groups, sums, strict=True)):
            lacking = [stage.operators[id_].name for id_ in sorted(left_out.get(number, ()))]
            is_known = amount is not None and (not lacking or amount.value)
            totals[group] = (
                _bounded(amount, lacking) if amount and is_known else self._untimed(group)
            )
        own = {
            group: [e for e in members.get(number, ()) if module_of(e) == module_label(group.name)]
            for group, number in numbers.items()
            if group.part
        }
        return totals, dict(zip(own, self._sums(list(own.values())), strict=True))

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
        times = self._times
        text = f"{time_cell(median, times.unit)} {times.unit}"
        if isinstance(median, Below):
            return Amount(0.0, text, None, BELOW, "it is below the timer's resolution")
        whole = times.method and times.median(times.method)
        share = 100 * median / whole if whole and is_in_method else None
        if times.is_estimated or has_estimates:
            return Amount(median, f"≈ {text}", share, ESTIMATED, "an estimate, not a measurement")
        return Amount(median, text, share)

    @cached_property
    def _measurements(self) -> Measurements:
        return Measurements(self._recording)

    @cached_property
    def _resolution(self) -> Resolution:
        return Resolution(self._recording)


def _unknown(why: str, text: str = "unknown") -> Amount:
    return Amount(None, text, None, UNKNOWN, why)


def _bounded(amount: Amount, left_out: Sequence[str]) -> Amount:
    """Mark a time as a lower bound, if it leaves out any operators."""
    if not left_out or not amount.value:
        return amount
    why = (
        f"it leaves out {counted(len(left_out), 'operator')} with no time, or with one shared "
        f"outside it: {names.listed(left_out)}"
    )
    note = f"{amount.note}; {why}" if amount.note else why
    return amount._replace(text=f"≥ {amount.text}", basis=AT_LEAST, note=note)
