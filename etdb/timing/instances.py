"""The time of whole modules, and of one call of each operator type and module class.

A sum that misses a piece would mislead, so what cannot be timed in full is left out.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import sqlalchemy as sa
from msgspec import Struct, field

from etdb.options import DELEGATE_CALL
from etdb.store import schema as s
from etdb.store.rows import quick_rows
from etdb.timing.groups import Group
from etdb.timing.measure import STATISTICS, Figures, Measurements, Series, statistics
from etdb.timing.recording import Event

#: The values of `summary.grouped_by` that come from here.
MODULE_TOTAL, OP_CALL, MODULE_CALL = "module_total", "op_call", "module_call"

_VIEWS = ("aten.view_copy.default", "aten.view.default", "memory.view")


class _Layout:
    """A method's linked stage: its operators, the modules around them, and their instructions."""

    def __init__(self, connection: sa.Connection, method_id: int) -> None:
        stage = sa.select(s.stage.c.id).where(s.stage.c.method_id == method_id, s.stage.c.is_linked)
        o = s.operator.c
        operators = sa.select(o.id, o.op, o.graph_id, o.branch, o.is_delegated).where(
            o.stage_id.in_(stage), o.op != DELEGATE_CALL
        )
        self.operators = {row.id: row for row in quick_rows(connection, operators.order_by(o.id))}
        self.classes: dict[str, str] = {}  # By path.
        around: dict[int | None, frozenset[str]] = {None: frozenset()}
        graphs = sa.select(s.graph).where(s.graph.c.stage_id.in_(stage)).order_by(s.graph.c.id)
        for graph in quick_rows(connection, graphs):
            around[graph.id] = around[graph.parent_id]
            if graph.kind == "module":
                around[graph.id] |= {graph.name}
                # The time of a module that is called from several places is not that of one call.
                if graph.call_count == 1:
                    self.classes[graph.name] = graph.class_name or ""
        self.modules = {id_: around[row.graph_id] for id_, row in self.operators.items()}
        self.computed: dict[int | None, list[int]] = defaultdict(list)  # By instruction.
        links = (
            sa.select(s.instruction.c.position, s.instruction_operator.c.operator_id)
            .select_from(s.instruction.join(s.instruction_operator))
            .where(s.instruction.c.method_id == method_id)
            .order_by(s.instruction.c.position, s.instruction_operator.c.operator_id)
        )
        for position, operator_id in connection.execute(links):
            if operator_id in self.operators:
                self.computed[position].append(operator_id)

    def operators_of(self, part: Event) -> list[int]:
        return [operator.id for operator in part.operators if operator.id in self.operators]


class _Pool(Struct):
    instances: set[int | str] = field(default_factory=set)
    calls: list[Series] = field(default_factory=list)


class Instances:
    def __init__(self, measurements: Measurements) -> None:
        self._measurements = measurements
        self._recording = recording = measurements.recording
        patterns = sa.select(s.event.c.id, s.event.c.pattern_id)
        patterns = patterns.where(s.event.c.run_id == recording.run.id)
        self._pattern_of = dict(quick_rows(recording.connection, patterns))
        # For each pattern, which of its method's iterations are its own.
        self._numbers: dict[int, list[int]] = defaultdict(list)
        seen: Counter[str] = Counter()
        for iteration in recording.iterations():
            if iteration.kind == "execute":
                self._numbers[iteration.pattern_id].append(seen[iteration.method_name])
                seen[iteration.method_name] += 1

    def rows(self) -> Iterator[tuple[str, str, str, Figures]]:
        """The grouping, method, name and figures of each `summary` row."""
        recording = self._recording
        methods = {p.method_name: p.method_id for p in recording.patterns if p.kind == "execute"}
        for method, method_id in methods.items():
            if method_id is None:
                continue
            layout = _Layout(recording.connection, method_id)
            parts = [event for event in recording.events if event.is_part]
            parts = [part for part in parts if part.method == method]
            modules = self._modules(layout, parts)
            groups = [Group(method, path, None, events) for path, events in modules.items()]
            totals = self._measurements.figures(groups, MODULE_TOTAL)
            for path, figures in zip(modules, totals, strict=True):
                yield MODULE_TOTAL, method, path, figures
            for by, pools in (
                (OP_CALL, self._operator_pools(layout, parts)),
                (MODULE_CALL, self._module_pools(layout, modules)),
            ):
                for name, pool in pools.items():
                    yield by, method, name, self._figures(pool)

    def _modules(self, layout: _Layout, parts: Sequence[Event]) -> dict[str, list[Event]]:
        """The parts that make up each module whose whole time is known."""
        split = {(self._pattern_of[part.id], part.instruction) for part in parts if part.operators}
        unknown = {path for id_ in _unrecorded(layout, parts) for path in layout.modules[id_]}
        members: dict[str, list[Event]] = defaultdict(list)
        for part in parts:
            owners = layout.operators_of(part) or layout.computed.get(part.instruction, [])
            places = {layout.modules[id_] for id_ in owners} or {frozenset()}
            holding = frozenset.intersection(*places)
            for path in sorted(holding):
                members[path].append(part)
            # What remains of a delegate once its own events are linked is nobody's in particular.
            if part.operators or (self._pattern_of[part.id], part.instruction) not in split:
                unknown |= frozenset.union(*places) - holding
        return {path: events for path, events in members.items() if path not in unknown}

    def _module_pools(self, layout: _Layout, modules: dict[str, list[Event]]) -> dict[str, _Pool]:
        pools: dict[str, _Pool] = defaultdict(_Pool)
        for path, parts in modules.items():
            if path in layout.classes:
                pools[layout.classes[path]].instances.add(path)
                pools[layout.classes[path]].calls.extend(self._calls(parts))
        return pools

    def _operator_pools(self, layout: _Layout, parts: Sequence[Event]) -> dict[str, _Pool]:
        pools: dict[str, _Pool] = defaultdict(_Pool)
        own: dict[int, list[Event]] = defaultdict(list)
        shared: set[int] = set()
        for part in parts:
            ids = layout.operators_of(part)
            if len(ids) == 1:
                own[ids[0]].append(part)
                continue
            shared.update(ids)
            ops = {layout.operators[id_].op for id_ in ids}
            # An instruction ran one of its operators. If they are alike, it matters not which.
            if len(ops) == 1 and part.kind != "backend":
                pool = pools[ops.pop()]
                pool.instances.update(ids)
                pool.calls.extend(self._calls([part]))
        for id_, events in own.items():
            if id_ not in shared:
                pool = pools[layout.operators[id_].op]
                pool.instances.add(id_)
                pool.calls.extend(self._calls(events))
        return pools

    def _calls(self, parts: Sequence[Event]) -> Iterator[Series]:
        """The time of each call of what the parts make up: a series for each pattern."""
        by_pattern: dict[int, list[Event]] = defaultdict(list)
        for part in parts:
            by_pattern[self._pattern_of[part.id]].append(part)
        for pattern, events in by_pattern.items():
            signs = self._measurements.signs_of(events)
            terms = [sign * self._measurements.samples_of([e]) for e, sign in signs.items() if sign]
            if len({term.size for term in terms}) == 1:
                yield sum(terms[1:], terms[0])
            else:  # It holds a loop, whose passes are all one call.
                yield self._measurements.time_of(events[0].method, events)[self._numbers[pattern]]

    def _figures(self, pool: _Pool) -> Figures:
        calls = np.concatenate(pool.calls)
        unit = self._recording.unit
        figures: Figures = {"instance_count": len(pool.instances), "sample_count": calls.size}
        for name, value in zip(STATISTICS, statistics([calls])[0] or (), strict=False):
            if name != "coldstart":
                figures[f"{name}_{unit.name}"] = value / unit.ticks
        return figures


def _unrecorded(layout: _Layout, parts: Sequence[Event]) -> Iterator[int]:
    """The operators that may have taken time which no part is known to hold."""
    ran = {part.instruction for part in parts}
    placed = {id_ for ids in layout.computed.values() for id_ in ids}
    timed = {id_ for position in ran for id_ in layout.computed.get(position, [])}
    has_stray_kernels = any(not part.operators and not part.part_name for part in parts)
    for id_, operator in layout.operators.items():
        if id_ in placed:
            if id_ not in timed and not operator.branch:  # A branch may just not have been taken.
                yield id_
        elif operator.is_delegated is not False or (
            has_stray_kernels and operator.op not in _VIEWS
        ):
            yield id_
