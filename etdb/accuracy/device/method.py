"""One method's logged iterations, laid out as nodes of its graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import sqlalchemy as sa

from etdb.accuracy.device import values
from etdb.accuracy.device.stored_graph import StoredGraph, read_graph
from etdb.queries.catalog.logged import Call, Key, LoggedIteration, read_cases
from etdb.store import schema as s
from etdb.store.labels import common_module
from etdb.store.rows import Row
from etdb.timing.recording import full_name, place
from etdb.values.snapshots import Node, Snapshot

OUTPUTS = "(outputs)"


@dataclass
class Slot:
    """A value of a node: what the device logged for it, and what it is in the graph."""

    role: str
    position: int
    row: Row
    key: Key | None


@dataclass
class Site:
    """One call of a kernel or a delegate, or the method's outputs."""

    name: str
    op: str | None
    operators: Sequence[Row]
    slots: list[Slot] = field(default_factory=list)
    is_delegate: bool = False

    @property
    def outputs(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.role == "output"]


class DeviceMethod:
    def __init__(self, connection: sa.Connection, method_id: int | None) -> None:
        self.connection = connection
        self.id = method_id
        linked = sa.select(s.stage.c.id).where(
            s.stage.c.method_id == method_id, s.stage.c.is_linked
        )
        self.stage_id = connection.scalar(linked) if method_id else None
        self.graph: StoredGraph | None = (
            read_graph(connection, self.stage_id) if self.stage_id else None
        )
        self.cases = read_cases(connection, method_id)
        steps = (
            sa.select(s.instruction, s.delegate.c.backend, s.delegate.c.position.label("number"))
            .outerjoin(s.delegate)
            .where(s.instruction.c.method_id == method_id)
        )
        self._steps = {row.position: row for row in connection.execute(steps)}
        self._operators: dict[int, list[int]] = defaultdict(list)
        link = s.instruction_operator.c
        links = sa.select(s.instruction.c.position, link.operator_id).join(s.instruction_operator)
        for position, id_ in connection.execute(
            links.where(s.instruction.c.method_id == method_id)
        ):
            self._operators[position].append(id_)

    @cached_property
    def is_quantized(self) -> bool:
        return (
            any("quantize" in op.op for op in self.graph.operators.values())
            if self.graph
            else False
        )

    def known_inputs(self, iteration: LoggedIteration) -> list[Row] | None:
        """Its test case's inputs, or else those that its delegates logged, if that is all."""
        if inputs := self.cases.get(iteration.test_case_id or 0, {}).get("input"):
            return inputs
        logged = {row.graph_value_id: row for call in iteration.calls for row in call.inputs}
        wanted = (
            [v.id for v in self.graph.of_the_root("input") if v.literal is None]
            if self.graph
            else []
        )
        return [logged[id_] for id_ in wanted] if wanted and logged.keys() >= set(wanted) else None

    def sites(self, iteration: LoggedIteration, with_all_outputs: bool = False) -> list[Site]:
        """The method's outputs are a site only where no other has them, unless all are wanted."""
        logged = iteration.outputs_by_key()
        sites = [
            self._site(call, logged) for call in iteration.calls if call.instruction is not None
        ]
        covered = {slot.key for site in sites for slot in site.outputs if slot.key}
        final = [
            slot
            for slot in self._final_slots(iteration, logged)
            if with_all_outputs or slot.key not in covered
        ]
        return [*sites, *([Site(OUTPUTS, None, (), final)] if final else [])]

    def _final_slots(self, iteration: LoggedIteration, logged: dict[Key, Row]) -> Iterator[Slot]:
        returned = [
            row for call in iteration.calls if call.instruction is None for row in call.outputs
        ]
        for row in returned:
            yield Slot("output", row.position, row, _key(row, 0))
        for output in self.graph.of_the_root("output") if self.graph and not returned else ():
            if row := logged.get((output.returned_id, 0)):
                yield Slot("output", output.position, row, (output.returned_id, 0))

    def _site(self, call: Call, logged: dict[Key, Row]) -> Site:
        step = self._steps.get(call.instruction)
        graph = self.graph
        operators = (
            [graph.operators[i] for i in sorted(self._operators[step.position])]
            if graph and step
            else []
        )
        is_delegate = bool(step and step.backend and not call.backend_event)
        inputs = [(row, _key(row, call.pass_number)) for row in call.inputs]
        made = [graph.values[r.graph_value_id] for r in call.outputs if graph and r.graph_value_id]
        if graph and made and not is_delegate:
            operators = [graph.operators[made[0].operator_id]]
            # A value from outside a loop was logged once, however often it is read.
            keys = (_latest(logged, id_, call.pass_number) for id_ in graph.reads[operators[0].id])
            inputs = [(logged[key], key) for key in keys if key]
        if step and is_delegate:
            site = Site(f"{step.backend} {step.number}", step.backend, operators, is_delegate=True)
        elif len(operators) == 1:
            site = Site(
                full_name(operators[0].branch, operators[0].name), operators[0].op, operators
            )
        else:
            site = Site(f"instruction {call.instruction}", step.kernel if step else None, operators)
        site.name += f" {call.backend_event}" if call.backend_event else ""
        site.name += f" (pass {call.pass_number})" if call.pass_number else ""
        site.slots = [Slot("input", n, row, key) for n, (row, key) in enumerate(inputs)]
        site.slots += [
            Slot("output", n, r, _key(r, call.pass_number)) for n, r in enumerate(call.outputs)
        ]
        return site

    def snapshot(
        self,
        iteration: LoggedIteration,
        sites: Sequence[Site],
        maker_of: Callable[[Site, Slot], values.Maker | None],
    ) -> Snapshot:
        """A node for each site, with the values that `maker_of` can give."""
        root = Node(iteration.method, "root")
        for site in sites:
            node = _node(site, root)
            for slot in site.slots:
                if make := maker_of(site, slot):
                    node.values.append(make(f"{site.name}.{slot.role}.{slot.position}", slot.role))
                    node.values[-1].is_unread = bool(
                        self.graph and slot.key and self.graph.is_unread(slot.key[0])
                    )
            root.children.append(node)
        return Snapshot(
            iteration.number, None, root, list(root.children), iteration.id, iteration.method
        )

    def as_logged(self, iteration: LoggedIteration, sites: Sequence[Site]) -> Snapshot:
        return self.snapshot(
            iteration, sites, lambda _, slot: values.stored(self.connection, slot.row)
        )


def _key(row: Row, pass_number: int) -> Key | None:
    return None if row.graph_value_id is None else (row.graph_value_id, pass_number)


def _latest(logged: dict[Key, Row], value_id: int, pass_number: int) -> Key | None:
    if (value_id, pass_number) in logged:
        return value_id, pass_number
    return (value_id, 0) if (value_id, 0) in logged and (value_id, 1) not in logged else None


def _node(site: Site, root: Node) -> Node:
    node = Node(site.name, "operator", root, op=site.op)
    node.module = common_module(operator.module for operator in site.operators)
    if len({operator.source_id for operator in site.operators}) == 1:
        first = site.operators[0]
        node.source, node.code = place(first.file, first.line), first.code
    node.operator_id = site.operators[0].id if len(site.operators) == 1 else None
    return node
