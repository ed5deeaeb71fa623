"""Arrange the values that a method logged as the nodes of a snapshot."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct, field
from msgspec.structs import replace

from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import taps, values
from etdb.accuracy.device.flow import IterationFlow, without_conversions
from etdb.accuracy.device.state.facts import MethodState, read_method_state
from etdb.accuracy.device.state.starts import LostStart, lost_starts
from etdb.accuracy.device.stored_graph import read_graph
from etdb.ingest.backends import backend_named
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.link.facts import read_facts
from etdb.ingest.records.program import Method
from etdb.queries.catalog.contents import ArrayReader
from etdb.queries.catalog.logged import Key, LoggedCall, LoggedIteration, read_cases
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.labels import common_module
from etdb.store.rows import Row, operators_by_instruction, quick_rows
from etdb.timing.events import full_name, source_line
from etdb.values.snapshots import CallNode, CallValue, Snapshot

OUTPUTS = "(outputs)"


class Operand(Struct):
    """One input or output of a call: the row that the device logged, and its key in the graph."""

    role: str
    position: int
    row: Row
    key: Key | None


class Site(Struct):
    """One call of a kernel or a delegate, the method's outputs, or what leads up to a tap."""

    name: str
    op: str | None
    operators: Sequence[Row]
    operands: list[Operand] = field(default_factory=list)
    is_delegate: bool = False
    #: It is the operators between earlier logged values and one output of a tapped program.
    is_segment: bool = False

    @property
    def outputs(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.role == "output"]


class _BlankSite(NamedTuple):
    """What a call's sites have in common in every iteration."""

    site: Site  # With no operands.
    #: The ids of the values that its operator reads. None if it logs its own inputs.
    reads: list[int] | None


class DeviceMethod:
    def __init__(self, connection: sa.Connection, method_id: int | None) -> None:
        self.connection = connection
        self.arrays = ArrayReader(connection)
        self.id = method_id
        linked = sa.select(s.stage.c.id).where(
            s.stage.c.method_id == method_id, s.stage.c.is_linked
        )
        self.stage_id = connection.scalar(linked) if method_id else None
        self.graph = read_graph(connection, self.stage_id) if self.stage_id else None
        self.cases = read_cases(connection, method_id)
        query = (
            sa.select(s.instruction, s.delegate.c.backend, s.delegate.c.position.label("number"))
            .outerjoin(s.delegate)
            .where(s.instruction.c.method_id == method_id)
        )
        self._instructions = {row.position: row for row in quick_rows(connection, query)}
        self._operators = operators_by_instruction(connection, method_id)
        self._blank_sites: dict[Hashable, _BlankSite] = {}
        self._blank_nodes: dict[tuple[int, ...], CallNode] = {}  # By their operators' ids.

    @cached_property
    def is_quantized(self) -> bool:
        operators = self.graph.operators.values() if self.graph else ()
        return any("quantize" in each.op for each in operators)

    @cached_property
    def in_float16(self) -> set[int]:
        """The ids of the operators that a delegate runs in float16, though the graph does not."""
        if self.graph is None or not any(row.backend for row in self._instructions.values()):
            return set()
        model_id = self.connection.scalar(sa.select(s.method.c.model_id).filter_by(id=self.id))
        [facts] = (each for each in read_facts(self.connection, model_id) if each.id == self.id)
        delegated = {
            operator_id
            for position, step in facts.steps.items()
            if backend_named(step.backend).computes_in_float16(step.backend_ops, step.event_handles)
            for operator_id in self._operators[position]
        }
        results = (value for value in self.graph.values.values() if value.dtype == "float32")
        return delegated & {value.operator_id for value in results}

    def widened(self, tolerance: Tolerance, is_reference_quantized: bool) -> Tolerance:
        """Return the tolerance for its values, given the types in which it computes."""
        quantized = tolerance.for_quantized(self.is_quantized, is_reference_quantized)
        return quantized.for_float16(bool(self.in_float16))

    @cached_property
    def tap_count(self) -> int:
        """How many of its outputs, the last ones, `etdb.tap` added."""
        if self.graph:
            return len(taps.tap_outputs(self.graph))
        return self.program.tap_count if self.program else 0

    @cached_property
    def program(self) -> Method | None:
        """The method as the stored program has it, if there is one."""
        query = sa.select(s.program.c.blob_id).join(s.method).where(s.method.c.id == self.id)
        if (blob_id := self.connection.scalar(query)) is None:
            return None
        program = read_program(Span.of_bytes(read_blob(self.connection, blob_id)))
        return next(method for method in program.methods if method.name == self.name)

    @cached_property
    def name(self) -> str | None:
        query = sa.select(s.method.c.name).where(s.method.c.id == self.id)
        name: str | None = self.connection.scalar(query)
        return name

    @cached_property
    def state(self) -> MethodState:
        return read_method_state(self.connection, self.id, self.graph)

    @cached_property
    def lost_starts(self) -> list[LostStart]:
        return lost_starts(self.connection, self.id, self.graph) if self.graph else []

    @cached_property
    def executed(self) -> dict[int, Row]:
        """By operator, the instruction that ran it. One that needs no instruction is left out."""
        instructions = self._instructions.items()
        return {id_: row for position, row in instructions for id_ in self._operators[position]}

    def delegate_name(self, operator: Row) -> str | None:
        instruction = self.executed.get(operator.id)
        return _delegate_name(instruction) if instruction and instruction.backend else None

    def state_read_by(self, operators: Sequence[Row]) -> list[str]:
        """Return the names of the mutable buffers that these operators read."""
        if self.graph is None:
            return []
        read = (self.graph.values[id_] for op in operators for id_ in self.graph.reads[op.id])
        names = dict.fromkeys(value.qualified_name for value in read)
        return [name for name in names if name in self.state.names]

    def has_all_inputs(self, site: Site) -> bool:
        """Return whether every tensor that a kernel reads was logged. A delegate logs its own."""
        if site.is_delegate or site.is_segment or self.graph is None:
            return True
        logged = {operand.key[0] for operand in site.operands if operand.key}
        reads = (id_ for op in site.operators for id_ in self.graph.reads[op.id])
        return all(id_ in logged or self.graph.values[id_].shape is None for id_ in reads)

    def known_inputs(self, iteration: LoggedIteration) -> list[Row] | None:
        """Return the test case's inputs, or else the logged ones if none is missing."""
        if inputs := self.cases.get(iteration.test_case_id or 0, {}).get("input"):
            return inputs
        logged = {row.graph_value_id: row for call in iteration.calls for row in call.inputs}
        if self.graph and self.tap_count:
            copies, outputs = taps.copied_inputs(self.graph), iteration.outputs_by_key()
            copied = {copies[id_]: row for (id_, _), row in outputs.items() if id_ in copies}
            logged = copied | logged
        declared = self.graph.top_level("input") if self.graph else []
        wanted = [value.id for value in declared if value.literal is None]
        return [logged[id_] for id_ in wanted] if wanted and logged.keys() >= set(wanted) else None

    def sites(self, iteration: LoggedIteration, with_all_outputs: bool = False) -> list[Site]:
        """Return a site per call, and one for the outputs: all of them, or those no call has.

        In a tapped program, each of a delegate's or the method's outputs has a site of its own.
        """
        logged = iteration.outputs_by_key()
        calls = (call for call in iteration.calls if call.instruction is not None)
        sites = [self._site(call, logged) for call in calls]
        sites = [site for site in sites if not self._logs_only_a_placeholder(site)]
        covered = {operand.key for site in sites for operand in site.outputs if operand.key}
        outputs = list(self._outputs(iteration, logged))
        rest = [operand for operand in outputs if operand.key not in covered]
        if self.graph and self.tap_count:
            linked = {operand.key: operand for operand in rest if operand.key}
            rest = [operand for operand in rest if not operand.key]
            sites.append(Site(OUTPUTS, None, (), list(linked.values())))
            sites = list(self._segments(sites))
        final = self._without_taps(outputs) if with_all_outputs else rest
        return [*sites, *([Site(OUTPUTS, None, (), final)] if final else [])]

    def _logs_only_a_placeholder(self, site: Site) -> bool:
        """Return whether it is a kernel that works in place, and whose result nothing reads."""
        graph, operators = self.graph, site.operators
        if graph is None or site.is_delegate or len(operators) != 1 or not operators[0].wrapped_op:
            return False
        own_result = graph.results[operators[0].id][0].id
        is_placeholder = all(each.key is None or each.key[0] == own_result for each in site.outputs)
        return is_placeholder and graph.is_unread(own_result)

    def _without_taps(self, outputs: list[Operand]) -> list[Operand]:
        if outputs and self.graph and outputs[0].row.instruction_position is not None:
            # These came from the calls that computed them, so some may be missing.
            added = {row.position for row in taps.tap_outputs(self.graph)}
            return [operand for operand in outputs if operand.position not in added]
        return outputs[: -self.tap_count or None]

    def _segments(self, sites: Sequence[Site]) -> Iterator[Site]:
        """Divide each delegate, and the method's outputs, into a site for each output."""
        graph = self.graph
        assert graph is not None
        rows = {op.key[0]: op.row for site in sites for op in site.operands if op.key}
        flow, seen = IterationFlow(graph, rows), Counter[str]()
        root, copies = graph.top_level("output")[0].scope_id, taps.copied_inputs(graph)
        for site in sites:
            keys = {op.key: op for op in site.outputs if op.key}
            is_divisible = site.is_delegate and len(site.outputs) == len(keys) > 1
            is_divisible &= all(graph.values[id_].scope_id == root for id_, _ in keys)
            if not (is_divisible or site.name == OUTPUTS):
                yield site
                continue
            for key in sorted(keys):
                if not (operators := flow.upstream([key[0]], rows)):
                    continue  # The model returns its input or a weight.
                last = without_conversions(operators)[-1]
                name = last.module or last.name
                if key[0] in copies:
                    name = f"copy of {graph.values[copies[key[0]]].name}"
                name += f" in {site.name}" if site.is_delegate else ""
                seen[name] += 1
                name += f" ({seen[name]})" if seen[name] > 1 else ""
                reads = (id_ for op in operators for id_ in graph.reads[op.id] if id_ in rows)
                operands = [
                    Operand("input", n, rows[id_], (id_, 0))
                    for n, id_ in enumerate(dict.fromkeys(reads))
                ]
                operands.append(Operand("output", 0, keys[key].row, key))
                yield Site(name, site.op, operators, operands, is_segment=True)

    def _outputs(self, iteration: LoggedIteration, logged: dict[Key, Row]) -> Iterator[Operand]:
        calls = (call for call in iteration.calls if call.instruction is None)
        returned = [row for call in calls for row in call.outputs]
        for row in returned:
            yield Operand("output", row.position, row, _key(row, 0))
        for output in self.graph.top_level("output") if self.graph and not returned else ():
            if row := logged.get((output.returned_id, 0)):
                yield Operand("output", output.position, row, (output.returned_id, 0))

    def _site(self, call: LoggedCall, logged: dict[Key, Row]) -> Site:
        number, operands = call.pass_number, []
        made = next((row.graph_value_id for row in call.outputs if row.graph_value_id), None)
        which = call.instruction, call.backend_event, number, made
        if which not in self._blank_sites:
            self._blank_sites[which] = self._blank_site(call, made)
        site, reads = self._blank_sites[which]
        if reads is None:
            for n, row in enumerate(call.inputs):
                operands.append(Operand("input", n, row, _key(row, number)))
        for id_ in reads or ():
            # A value from outside a loop was logged once, however often it is read.
            if key := _latest(logged, id_, number):
                operands.append(Operand("input", len(operands), logged[key], key))
        for n, row in enumerate(call.outputs):
            operands.append(Operand("output", n, row, _key(row, number)))
        return replace(site, operands=operands)

    def _blank_site(self, call: LoggedCall, made: int | None) -> _BlankSite:
        """Describe a call, given the id of the first value that it made."""
        instruction = self._instructions.get(call.instruction)
        graph, operators, reads = self.graph, [], None
        if graph and instruction:
            operators = [graph.operators[i] for i in self._operators[instruction.position]]
        is_delegate = bool(instruction and instruction.backend and not call.backend_event)
        written_back = (
            self._written_back(made) if instruction and instruction.write_back_of_id else None
        )
        if graph and made and not is_delegate:
            operators = [graph.operators[graph.values[made].operator_id]]
            reads = [] if written_back else graph.reads[operators[0].id]
        if instruction and is_delegate:
            name = _delegate_name(instruction)
            site = Site(name, instruction.backend, operators, is_delegate=True)
        elif instruction and written_back:
            site = Site(f"write-back of {written_back}", instruction.kernel, operators)
        elif len(operators) == 1:
            [only] = operators
            site = Site(full_name(only.branch, only.name), only.wrapped_op or only.op, operators)
        else:
            kernel = instruction.kernel if instruction else None
            site = Site(f"instruction {call.instruction}", kernel, operators)
        site.name += f" {call.backend_event}" if call.backend_event else ""
        site.name += f" (pass {call.pass_number})" if call.pass_number else ""
        return _BlankSite(site, reads)

    def _written_back(self, made: int | None) -> str | None:
        """Return the name of the buffer or input that is given this new value."""
        outputs = self.graph.top_level("output") if self.graph and made else []
        changed = (row for row in outputs if row.returned_id == made and row.qualified_name)
        return next((row.qualified_name for row in changed), None)

    def snapshot(
        self,
        iteration: LoggedIteration,
        sites: Sequence[Site],
        value_of: Callable[[Site, Operand], CallValue | None],
    ) -> Snapshot:
        """Make a snapshot with a node for each site, and copies of what `value_of` returns."""
        root, graph = CallNode(iteration.method, "root"), self.graph
        for site in sites:
            node = self._node(site, root)
            for operand in site.operands:
                if value := value_of(site, operand):
                    name = f"{site.name}.{operand.role}.{operand.position}"
                    value = replace(value, name=name, role=operand.role)
                    if graph and (key := operand.key):
                        value.is_unread = graph.is_unread(key[0])
                        value = values.centred(value, graph.zero_point(key[0]))
                    node.values.append(value)
            root.children.append(node)
        nodes = list(root.children)
        return Snapshot(iteration.number, None, root, nodes, iteration.id, iteration.method)

    def as_logged(self, iteration: LoggedIteration, sites: Sequence[Site]) -> Snapshot:
        stored = values.stored_once(self.arrays)
        return self.snapshot(iteration, sites, lambda _, operand: stored(operand.row))

    def _node(self, site: Site, root: CallNode) -> CallNode:
        ids = tuple([operator.id for operator in site.operators])
        if ids not in self._blank_nodes:
            self._blank_nodes[ids] = _blank_node(site.operators)
        blank = self._blank_nodes[ids]
        return replace(blank, name=site.name, op=site.op, parent=root, children=[], values=[])


def _delegate_name(instruction: Row) -> str:
    return f"{instruction.backend} {instruction.number}"


def _key(row: Row, pass_number: int) -> Key | None:
    return None if row.graph_value_id is None else (row.graph_value_id, pass_number)


def _latest(logged: dict[Key, Row], value_id: int, pass_number: int) -> Key | None:
    if (value_id, pass_number) in logged:
        return value_id, pass_number
    return (value_id, 0) if (value_id, 0) in logged and (value_id, 1) not in logged else None


def _blank_node(all_operators: Sequence[Row]) -> CallNode:
    """Make a node with no name or values, which says where in the model the operators are."""
    node = CallNode("", "operator")
    operators = without_conversions(all_operators)
    node.module = common_module(operator.module for operator in operators)
    if len({operator.source_id for operator in operators}) == 1:
        first = operators[0]
        node.source, node.code = source_line(first.file, first.line), first.code
    node.operator_id = all_operators[0].id if len(all_operators) == 1 else None
    return node
