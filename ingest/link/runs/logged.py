"""Link a run's logged values to the graph's values, and its iterations to test cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import sqlalchemy as sa

from etdb.ingest.backends import backend_named
from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.link.runs.boundaries import Boundaries
from etdb.store import schema as s
from etdb.store.rows import Row, executions_of, grouped
from etdb.store.writer import Writer
from etdb.values.literals import fits_shape

#: A logged value, its role ("input" or "output"), and the matching value of the graph.
ValueLink = tuple[Row, str | None, Row | None]
STATED = "etdb run"  # The `basis` of a test case that the runner recorded. Linking keeps those.


def link_logged(writer: Writer, run: Row, methods: Sequence[MethodFacts]) -> None:
    connection = writer.connection
    iterations = executions_of(connection, run.id)
    calls = _read_calls(connection, run)
    if not calls and all(iteration.bundled_input is None for iteration in iterations):
        return
    own = sa.select(s.iteration.c.id).where(s.iteration.c.run_id == run.id)
    case = s.iteration_case.c
    writer.delete(s.iteration_case, case.iteration_id.in_(own), case.basis != STATED)
    stated = set(connection.scalars(sa.select(case.iteration_id).where(case.iteration_id.in_(own))))
    by_id = {method.id: method for method in methods}
    linkers = {
        id_: _ValueLinker(connection, by_id.get(id_)) for id_ in {i.method_id for i in iterations}
    }
    rows = []
    for iteration in iterations:
        linker = linkers[iteration.method_id]
        links = [link for call in calls[iteration.id].values() for link in linker.links(call)]
        rows += [
            {"tensor_id": logged.tensor_id, "role": role}
            | {"value_id": value and value.id, "operator_id": value and value.operator_id}
            for logged, role, value in links
        ]
        if iteration.id not in stated and (found := linker.case_of(iteration, links)):
            writer.add_keyed(s.iteration_case, iteration_id=iteration.id, **found)
    writer.update_many(s.logged_value, rows)


def _read_calls(connection: sa.Connection, run: Row) -> dict[int, dict[object, list[Row]]]:
    """Return the logged values by iteration, and then by the call that logged them."""
    t = s.tensor.c
    query = (
        sa.select(s.logged_value, t.iteration_id, t.dtype, t.shape, t.blob_id, t.literal)
        .select_from(s.logged_value.join(s.tensor).join(s.iteration))
        .where(s.iteration.c.run_id == run.id)
        .order_by(t.id)
    )
    calls: dict[int, dict[object, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in connection.execute(query):
        call = (row.instruction_position, row.pass_number, row.backend_event)
        calls[row.iteration_id][call].append(row)
    return calls


class _ValueLinker:
    """Links the logged values of one method, which may be unknown."""

    def __init__(self, connection: sa.Connection, method: MethodFacts | None) -> None:
        self.method = method
        self.steps = method.steps if method else {}
        self.boundaries = Boundaries(connection, method) if method else None
        self.cases = _read_cases(connection, method.id) if method else []
        self.program_inputs = _program_inputs(connection, method.id) if method else {}
        self.write_backs = _write_backs(connection, method.id) if method else {}

    @cached_property
    def _altered(self) -> dict[int, set[str]]:
        """By instruction, the backend's events whose values cannot be compared with the graph's."""
        operators = self.method.root.all_ops() if self.method else []
        found = {}
        for position, step in self.steps.items():
            handles = set(step.handles) if step.event_handles else set()
            own = [op for op in operators if op.handle in handles] if handles else []
            backend = backend_named(step.backend)
            found[position] = backend.altered_values(step.event_handles, own)
        return found

    def links(self, call: list[Row]) -> Iterator[ValueLink]:
        position, event = call[0].instruction_position, call[0].backend_event
        step = self.steps.get(position)
        if self.boundaries is None or (step is None and position is not None):
            role = "output" if position is None or event else None
            yield from ((logged, role, None) for logged in call)
        elif step is None:
            # A graph first returns the buffers that it updated, which a program leaves out.
            outputs = self.boundaries.of_method().outputs
            yield from _paired(call, "output", outputs[-call[-1].position - 1 :])
        elif event is not None:
            is_comparable = event not in self._altered[position]
            results = self.boundaries.of_backend_event(step, event) if is_comparable else []
            yield from _paired(call, "output", results)
        elif position in self.write_backs:
            yield from _paired(call, "output", self.write_backs[position])
        elif step.kind == "delegate":
            yield from self._of_delegate(call, step, self.boundaries)
        else:
            yield from _paired(call, "output", self.boundaries.of_kernel(step))

    @staticmethod
    def _of_delegate(call: list[Row], step: Step, boundaries: Boundaries) -> Iterator[ValueLink]:
        """Link a delegate's inputs, then its outputs. Before ExecuTorch 1.0 it logs no inputs."""
        inputs, outputs = boundaries.of_delegate(step)
        count = step.output_count or len(outputs) or len(step.writes)
        if not count:
            yield from ((logged, None, None) for logged in call)
            return
        yield from _paired(call[:-count], "input", inputs)
        yield from _paired(call[-count:], "output", outputs)

    def case_of(self, iteration: Row, links: list[ValueLink]) -> dict[str, object] | None:
        """Return the test case that an iteration ran, by its bundled index or its logged inputs."""
        bundled = [case for case, _ in self.cases if case.origin == "bundle"]
        for case in bundled if iteration.bundled_input is not None else ():
            if case.position == iteration.bundled_input:
                return {"test_case_id": case.id, "basis": "bundled index"}
        seen = self._logged_inputs(links)
        fitting = [
            (case, inputs)
            for case, inputs in self.cases
            if seen and all(inputs.get(position) == seen[position] for position in seen)
        ]
        # Every input must have been seen, or two cases that share one could be mistaken.
        for case, inputs in fitting:
            if all(position in seen or held[1] is None for position, held in inputs.items()):
                others = [other for _, other in fitting if other != inputs]
                return None if others else {"test_case_id": case.id, "basis": "logged inputs"}
        return None

    def _logged_inputs(self, links: list[ValueLink]) -> dict[int, tuple[object, ...]]:
        """Return, by position, the content of the method's inputs that a delegate logged."""
        declared = self.boundaries.of_method().inputs if self.boundaries else []
        positions = {value.id: position for position, value in enumerate(declared)}
        seen = {}
        for logged, role, value in links:
            position = self.program_inputs.get((logged.instruction_position, logged.position))
            position = positions.get(value.id) if value else position
            if role == "input" and position is not None:
                seen[position] = _content(logged)
        return seen


def _content(tensor: Row) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.blob_id, tensor.literal


def _paired(call: list[Row], role: str, values: list[Row]) -> Iterator[ValueLink]:
    """Pair logged values with the graph's: in order if all fit, else where only one choice fits."""

    def fits(logged: Row, value: Row) -> bool:
        is_scalar = logged.shape is None and value.shape is None
        return is_scalar or (logged.dtype == value.dtype and fits_shape(logged.shape, value.shape))

    if len(call) == len(values) and all(map(fits, call, values)):
        yield from ((logged, role, value) for logged, value in zip(call, values, strict=True))
        return
    for logged in call:
        options = [value for value in values if fits(logged, value)]
        is_sure = len(options) == 1 and sum(fits(other, options[0]) for other in call) == 1
        yield logged, role, options[0] if is_sure else None


def _read_cases(
    connection: sa.Connection, method_id: int
) -> list[tuple[Row, dict[int, tuple[object, ...]]]]:
    """Return the method's test cases, the bundle's first, each with its inputs by position."""
    own = (
        s.test_case.c.method_id == method_id,
        s.test_case.c.origin.in_(("bundle", "record", "example")),
    )
    inputs: dict[int, dict[int, tuple[object, ...]]] = defaultdict(dict)
    tensors = sa.select(s.tensor).join(s.test_case).where(*own, s.tensor.c.kind == "input")
    for tensor in connection.execute(tensors):
        inputs[tensor.test_case_id][tensor.position] = _content(tensor)
    cases = connection.execute(sa.select(s.test_case).where(*own).order_by(s.test_case.c.id)).all()
    ranked = sorted(cases, key=lambda c: (c.origin != "bundle", c.origin != "record", c.position))
    return [(case, inputs[case.id]) for case in ranked]


def _write_backs(connection: sa.Connection, method_id: int) -> dict[int, list[Row]]:
    """Return, by the position of each copy into a mutated buffer, the values that it may copy."""
    output = s.value.alias()
    query = (
        sa.select(s.instruction.c.position.label("instruction"), s.value)
        .join(s.value, s.value.c.operator_id == s.instruction.c.write_back_of_id)
        .where(s.instruction.c.method_id == method_id)
        .where(s.value.c.id.in_(sa.select(output.c.returned_id).where(output.c.kind == "output")))
    )
    return grouped((row.instruction, row) for row in connection.execute(query))


def _program_inputs(connection: sa.Connection, method_id: int) -> dict[tuple[int, int], int]:
    """Map (instruction position, argument position) to the position of the method's input."""
    use, tensor = s.instruction_tensor.c, s.program_tensor.c
    query = (
        sa.select(s.instruction.c.position, use.position, tensor.input_position)
        .select_from(s.instruction.join(s.instruction_tensor))
        .join(s.program_tensor, tensor.id == use.program_tensor_id)
        .where(s.instruction.c.method_id == method_id, tensor.input_position.is_not(None))
    )
    return {(step, argument): position for step, argument, position in connection.execute(query)}
