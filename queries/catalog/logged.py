"""Read the values that a device logged, by iteration and by call."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.store import schema as s
from etdb.store.rows import Row, quick_rows

#: A graph's value, and which pass of a loop computed it.
Key = tuple[int, int]
#: The columns of `tensor` that say anything about a logged value.
_TENSOR = (
    *s.tensor.c["id", "name", "position", "dtype", "shape", "literal", "blob_id"],
    *s.tensor.c["graph_id", "operator_id"],  # Null, which `array_of` checks.
    *s.tensor.c["min_value", "max_value", "mean_value", "l2_norm", "nan_count", "infinity_count"],
)


class LoggedCall(Struct):
    """Rows of `tensor`, each with the columns of its `logged_value`."""

    instruction: int | None  # None for the method's outputs.
    pass_number: int
    backend_event: str | None
    inputs: list[Row] = field(default_factory=list)
    outputs: list[Row] = field(default_factory=list)


class LoggedIteration(Struct):
    id: int
    number: int  # Within its method.
    method_id: int | None
    method: str
    test_case_id: int | None
    calls: list[LoggedCall]

    def outputs_by_key(self) -> dict[Key, Row]:
        """Return the logged outputs that are linked to a value of the graph."""
        found: dict[Key, Row] = {}
        for call in self.calls:
            for row in call.outputs:
                if row.graph_value_id is not None:
                    found.setdefault((row.graph_value_id, call.pass_number), row)
        return found


def has_logged_values(connection: sa.Connection, run: Row) -> bool:
    logged = s.logged_value.join(s.tensor).join(s.iteration)
    query = sa.select(1).select_from(logged).where(s.iteration.c.run_id == run.id).limit(1)
    return connection.scalar(query) is not None


def has_only_quantized_logits(connection: sa.Connection, run: Row) -> bool:
    """Return whether it logged only the outputs of a dynamically quantized model, all finite.

    They must be an LLM's with none expected, or else have passed their test cases.
    """
    t = s.tensor.c
    generations = sa.select(s.generation.c.id).where(s.generation.c.run_id == run.id)
    dynamic = sa.select(s.quantizer.c.id).select_from(s.quantizer.join(s.stage).join(s.method))
    dynamic = dynamic.where(s.method.c.model_id == run.model_id, s.quantizer.c.is_dynamic)
    telling = sa.select(t.id).select_from(s.logged_value.join(s.tensor).join(s.iteration))
    telling = telling.where(
        s.iteration.c.run_id == run.id,
        s.logged_value.c.instruction_position.is_not(None) | (t.nan_count + t.infinity_count > 0),
    )
    expected = sa.select(t.id).where(
        t.kind == "expected_output",
        t.test_case_id == s.iteration_case.c.test_case_id,
        s.iteration_case.c.iteration_id == s.iteration.c.id,
        s.iteration.c.run_id == run.id,
    )
    verdicts = sa.select(s.test_result.c.verdict).where(s.test_result.c.run_id == run.id)
    has_passed = set(connection.scalars(verdicts)) == {"passed"}
    conditions = [dynamic.exists(), ~telling.exists()]
    conditions += [] if has_passed else [generations.exists(), ~expected.exists()]
    return connection.scalar(sa.select(1).where(*conditions)) is not None


def logged_iterations(connection: sa.Connection, run: Row) -> Iterator[LoggedIteration]:
    query = (
        sa.select(s.iteration.c.id, s.pattern.c.method_id, s.pattern.c.method_name)
        .add_columns(s.iteration_case.c.test_case_id)
        .join(s.pattern, s.pattern.c.id == s.iteration.c.pattern_id)
        .outerjoin(s.iteration_case, s.iteration_case.c.iteration_id == s.iteration.c.id)
        .where(s.iteration.c.run_id == run.id, s.pattern.c.kind == "execute")
        .order_by(s.iteration.c.id)
    )
    seen: Counter[str] = Counter()
    for id_, method_id, method, case_id in connection.execute(query).all():
        yield LoggedIteration(
            id_, seen[method], method_id, method, case_id, _calls(connection, id_)
        )
        seen[method] += 1


def _calls(connection: sa.Connection, iteration_id: int) -> list[LoggedCall]:
    logged = s.logged_value.c
    query = (
        sa.select(*_TENSOR, s.blob.c.sha256, logged.role, logged.value_id.label("graph_value_id"))
        .add_columns(logged.instruction_position, logged.pass_number, logged.backend_event)
        .select_from(s.tensor.join(s.logged_value).outerjoin(s.blob))
        .where(s.tensor.c.iteration_id == iteration_id)
        .order_by(s.tensor.c.id)
    )
    calls: dict[tuple[int | None, int, str | None], LoggedCall] = {}
    for row in quick_rows(connection, query):
        key = (row.instruction_position, row.pass_number, row.backend_event)
        call = calls.get(key) or calls.setdefault(key, LoggedCall(*key))
        (call.inputs if row.role == "input" else call.outputs).append(row)
    return list(calls.values())


def read_cases(connection: sa.Connection, method_id: int | None) -> dict[int, dict[str, list[Row]]]:
    """Return a method's rows of `tensor` by test case and kind, the bundle's cases first."""
    query = (
        sa.select(s.tensor, s.blob.c.sha256)
        .select_from(s.tensor.join(s.test_case).outerjoin(s.blob))
        .where(s.test_case.c.method_id == method_id)
        .order_by(s.test_case.c.origin != "bundle", s.tensor.c.id)
    )
    cases: dict[int, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in connection.execute(query):
        cases[row.test_case_id][row.kind].append(row)
    return dict(cases)
