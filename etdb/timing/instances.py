"""Time whole modules, and single calls of each operator type and module class.

An incomplete sum would pass for a total, so only what is timed in full gets a `summary` row.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import sqlalchemy as sa
from msgspec import Struct, field

from etdb.store import schema as s
from etdb.store.rows import operators_by_instruction, quick_rows
from etdb.timing.events import Event
from etdb.timing.groups import EventGroup, has_estimates
from etdb.timing.measure import STATISTICS, Figures, Measurements, Series, statistics
from etdb.values.stages import DELEGATE_CALL

#: The values of `summary.grouped_by` that come from here.
MODULE_TOTAL, OP_CALL, MODULE_CALL = "module_total", "op_call", "module_call"

_VIEWS = ("aten.view_copy.default", "aten.view.default", "memory.view")

#: What names a group of operators, such as a module's path or a graph's id.
Key = TypeVar("Key", str, int)


class LinkedStage:
    """A method's linked stage: its operators, the modules around them, and their instructions."""

    def __init__(self, connection: sa.Connection, method_id: int) -> None:
        stage = sa.select(s.stage.c.id).where(s.stage.c.method_id == method_id, s.stage.c.is_linked)
        o = s.operator.c
        op = sa.func.coalesce(o.wrapped_op, o.op).label("op")
        operators = sa.select(o.id, op, o.graph_id, o.branch, o.is_delegated).where(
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
                # The time of a module that is called several times is not that of one call.
                if graph.call_count == 1:
                    self.classes[graph.name] = graph.class_name or ""
        self.modules = {id_: around[row.graph_id] for id_, row in self.operators.items()}
        self.computed: dict[int | None, list[int]] = {
            position: [id_ for id_ in ids if id_ in self.operators]
            for position, ids in operators_by_instruction(connection, method_id).items()
        }

    def operators_of(self, part: Event) -> list[int]:
        return [operator.id for operator in part.operators if operator.id in self.operators]


class _Pool(Struct):
    instances: set[int | str] = field(default_factory=set)
    calls: list[Series] = field(default_factory=list)
    has_estimates: bool = False


class Instances:
    def __init__(self, measurements: Measurements) -> None:
        self._measurements = measurements
        self._recording = measurements.recording

    def rows(self) -> Iterator[tuple[str, str, str, Figures]]:
        """Yield the grouping, method, name and statistics of each `summary` row."""
        recording = self._recording
        methods = {p.method_name: p.method_id for p in recording.patterns if p.kind == "execute"}
        for method, method_id in methods.items():
            if method_id is None:
                continue
            linked = LinkedStage(recording.connection, method_id)
            parts = [part for part in recording.parts if part.method == method]
            members, left_out = parts_within(linked, parts, linked.modules)
            modules = {path: events for path, events in members.items() if path not in left_out}
            groups = [EventGroup(method, path, None, events) for path, events in modules.items()]
            totals = self._measurements.figures(groups, MODULE_TOTAL)
            for group, figures in zip(groups, totals, strict=True):
                figures["has_estimates"] = group.has_estimates
                yield MODULE_TOTAL, method, group.name, figures
            for by, pools in (
                (OP_CALL, self._operator_pools(linked, parts)),
                (MODULE_CALL, self._module_pools(linked, modules)),
            ):
                for name, pool in pools.items():
                    yield by, method, name, self._figures(pool)

    def _module_pools(
        self, linked: LinkedStage, modules: dict[str, list[Event]]
    ) -> dict[str, _Pool]:
        pools: dict[str, _Pool] = defaultdict(_Pool)
        for path, parts in modules.items():
            if path in linked.classes:
                pools[linked.classes[path]].instances.add(path)
                self._add_calls(pools[linked.classes[path]], parts)
        return pools

    def _operator_pools(self, linked: LinkedStage, parts: Sequence[Event]) -> dict[str, _Pool]:
        pools: dict[str, _Pool] = defaultdict(_Pool)
        own: dict[int, list[Event]] = defaultdict(list)
        shared: set[int] = set()
        for part in parts:
            ids = linked.operators_of(part)
            if len(ids) == 1:
                own[ids[0]].append(part)
                continue
            shared.update(ids)
            ops = {linked.operators[id_].op for id_ in ids}
            # An instruction ran one of its operators. If they are alike, it does not matter which.
            if len(ops) == 1 and part.kind != "backend":
                pool = pools[ops.pop()]
                pool.instances.update(ids)
                self._add_calls(pool, [part])
        for id_, events in own.items():
            if id_ not in shared:
                pool = pools[linked.operators[id_].op]
                pool.instances.add(id_)
                self._add_calls(pool, events)
        return pools

    def _add_calls(self, pool: _Pool, parts: Sequence[Event]) -> None:
        pool.calls.extend(self._calls(parts))
        pool.has_estimates |= has_estimates(parts)

    def _calls(self, parts: Sequence[Event]) -> Iterator[Series]:
        """Yield the duration of each call that the parts make up, as one series per pattern."""
        if len(parts) == 1 and len(self._measurements.signs_of(parts)) == 1:  # Nothing is in it.
            yield self._measurements.samples_of(parts)
            return
        by_pattern: dict[int, list[Event]] = defaultdict(list)
        for part in parts:
            by_pattern[part.pattern_id].append(part)
        for pattern, events in by_pattern.items():
            signs = self._measurements.signs_of(events)
            terms = [sign * self._measurements.samples_of([e]) for e, sign in signs.items() if sign]
            if len({term.size for term in terms}) == 1:
                yield sum(terms[1:], terms[0])
            else:  # It holds a loop, whose passes are all one call.
                method = events[0].method
                is_own = [call.pattern_id == pattern for call in self._measurements.calls(method)]
                yield self._measurements.time_of(method, events)[np.array(is_own, bool)]

    def _figures(self, pool: _Pool) -> Figures:
        calls = np.concatenate(pool.calls)
        unit = self._recording.unit
        figures: Figures = {"instance_count": len(pool.instances), "sample_count": calls.size}
        figures["has_estimates"] = pool.has_estimates
        for name, value in zip(STATISTICS, statistics([calls])[0] or (), strict=False):
            if name != "coldstart":
                figures[f"{name}_{unit.name}"] = value / unit.ticks
        return figures


def parts_within(
    linked: LinkedStage, parts: Sequence[Event], around: Mapping[int, frozenset[Key]]
) -> tuple[dict[Key, list[Event]], dict[Key, set[int]]]:
    """Share the parts out among the groups of operators that `around` gives for each operator.

    Return the parts that lie wholly within each group, and the operators of each group whose time
    those parts may leave out. A group with no such operators is absent from the second.
    """
    split = {(part.pattern_id, part.instruction) for part in parts if part.operators}
    members: dict[Key, list[Event]] = defaultdict(list)
    left_out: dict[Key, set[int]] = defaultdict(set)
    for id_ in _unrecorded(linked, parts):
        for key in around[id_]:
            left_out[key].add(id_)
    for part in parts:
        owners = [owner.id for owner in part.owners if owner.id in linked.operators]
        owners = owners or linked.computed.get(part.instruction, [])
        enclosing = {around[id_] for id_ in owners} or {frozenset()}
        holding = frozenset.intersection(*enclosing)
        for key in sorted(holding):
            members[key].append(part)
        # What remains of a delegate once its own events are linked belongs to no one module.
        is_remainder = not part.operators and (part.pattern_id, part.instruction) in split
        if len(enclosing) > 1 and not is_remainder:
            for id_ in owners:
                for key in around[id_] - holding:
                    left_out[key].add(id_)
    return dict(members), dict(left_out)


def _unrecorded(linked: LinkedStage, parts: Sequence[Event]) -> Iterator[int]:
    """Yield the operators that may have taken time that is not tied to any part."""
    ran = {part.instruction for part in parts}
    compiled = {id_ for ids in linked.computed.values() for id_ in ids}
    timed = {id_ for position in ran for id_ in linked.computed.get(position, [])}
    has_stray_kernels = any(not part.owners and not part.part_name for part in parts)
    for id_, operator in linked.operators.items():
        if id_ in compiled:
            if id_ not in timed and not operator.branch:  # A branch may just not have been taken.
                yield id_
        elif operator.is_delegated is not False or (
            has_stray_kernels and operator.op not in _VIEWS
        ):
            yield id_
