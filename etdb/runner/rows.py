"""Store what `etdb run` did: the profile, each iteration's inputs, the outputs and verdicts."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from etdb.errors import RunError
from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.importers.base import Input
from etdb.ingest.importers.etdump import DumpImporter
from etdb.ingest.importers.etdump.debug_buffers import with_buffer
from etdb.ingest.importers.etdump.reader import read_dump
from etdb.ingest.importers.etdump.rows import write_logged
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.runs.logged import STATED, link_logged
from etdb.ingest.naming import free_name
from etdb.ingest.reconcile import link
from etdb.ingest.records.counters import Counter
from etdb.ingest.records.dump import Dump, Logged
from etdb.ingest.records.program import TestCase
from etdb.ingest.rows.artifacts import Model, add_artifact
from etdb.ingest.rows.counters import set_counters
from etdb.ingest.rows.tensors import has_logged
from etdb.ingest.rows.test_cases import write_case
from etdb.ingest.runs import store_run
from etdb.runner.cases import Case
from etdb.runner.verdicts import OutputCheck
from etdb.store import names
from etdb.store import schema as s
from etdb.store.ram import PEAK_ORIGIN
from etdb.store.rows import executions_of
from etdb.store.tags import set_tags
from etdb.store.writer import Writer
from etdb.values.dtypes import Scalar

_NAME = "host"
EXECUTION_BLOCK = "Execute"


@dataclass(frozen=True)
class Execution:
    program_sha256: str
    cases: Sequence[Case]
    calls: Sequence[int]  # Indices into `cases`.
    outputs: Sequence[Sequence[Tensor | Scalar | None]]  # Of each case's first call.
    verdicts: Sequence[Sequence[OutputCheck]]
    dump: Span  # Empty if it did not run on the runtime.
    buffer: Span
    logged: Sequence[Logged]  # By call, the values that the dump could not hold.
    counters: Sequence[Counter]


def store_execution(
    writer: Writer, model: Model, execution: Execution, options: LoadOptions
) -> str:
    """Store the execution as a run, and return the run's name."""
    require_program(writer.connection, model, execution.program_sha256)
    method_ids = {row.name: row.id for row in names.methods_of(writer.connection, model.id)}
    if profile := _read_profile(model, execution):
        timed = store_run(writer, model, profile, options)
        run_id, artifact_id = timed.id, timed.artifact_id
    else:
        run_id, artifact_id = _store_untimed(writer, model, execution, options, method_ids)
    iterations = executions_of(writer.connection, run_id)
    case_ids = [
        store_case(writer, artifact_id, method_ids[case.method], case) for case in execution.cases
    ]
    for iteration, index in zip(iterations, execution.calls, strict=True):
        writer.add_keyed(
            s.iteration_case, iteration_id=iteration.id, test_case_id=case_ids[index], basis=STATED
        )
    if not has_logged(writer.connection, artifact_id):
        kept = {number: (row.id, row.position) for number, row in enumerate(iterations)}
        write_logged(writer, artifact_id, execution.logged or _logged_outputs(execution), kept)
    for case_id, verdicts in zip(case_ids, execution.verdicts, strict=True):
        store_verdicts(writer, run_id, case_id, verdicts)
    run = writer.connection.execute(sa.select(s.run).where(s.run.c.id == run_id)).one()
    # Linking comes last: the iterations' cases tell it that a slow first call is no prefill.
    if profile:
        link(writer, model, [profile], slots_changed=False, runs=[timed], replace=False)
    else:
        link_logged(writer, run, read_facts(writer.connection, model.id))
    set_counters(writer, run_id, PEAK_ORIGIN, execution.counters)
    set_tags(writer, model.id, [run_id], options.tags)
    return str(run.name)


def require_program(connection: sa.Connection, model: Model, sha256: str) -> None:
    """Refuse to store a run unless the model still has the program that ran."""
    stored = sa.select(s.blob.c.sha256).join(s.program).where(s.program.c.model_id == model.id)
    if connection.scalar(stored) != sha256:
        raise RunError(f"model {model.name!r} was replaced while it ran; nothing was stored")


def _read_profile(model: Model, execution: Execution) -> Input[Dump] | None:
    span = execution.dump
    if not span.size:
        return None
    try:
        dump = with_buffer(read_dump(span), execution.buffer)
    except FormatError as error:
        raise RunError(
            f"the runtime's profile of model {model.name!r} cannot be read: {error}"
        ) from error
    # Methods may have the same events, as a prefill and a decode of different shapes often do.
    executions = (block for block in dump.blocks if block.name == EXECUTION_BLOCK)
    for block, index in zip(executions, execution.calls, strict=True):
        block.method = execution.cases[index].method
    return Input("the runtime's profile", _NAME, None, span, DumpImporter(), dump)


def _store_untimed(
    writer: Writer,
    model: Model,
    execution: Execution,
    options: LoadOptions,
    method_ids: dict[str, int],
) -> tuple[int, int]:
    span = Span.of_bytes(uuid.uuid4().bytes)
    taken = [row.name for row in names.runs_of(writer.connection, model.id)]
    run_id = writer.add(
        s.run,
        model_id=model.id,
        name=options.run or free_name(_NAME, taken, span.sha256),
        sha256=span.sha256,
        is_estimated=False,
        time_unit="ns",
        time_unit_is_assumed=False,
    )
    pattern_ids = {
        name: writer.add(
            s.pattern,
            run_id=run_id,
            position=position,
            kind="execute",
            method_id=method_ids[name],
            method_name=name,
        )
        for position, name in enumerate(dict.fromkeys(case.method for case in execution.cases))
    }
    for position, index in enumerate(execution.calls):
        pattern_id = pattern_ids[execution.cases[index].method]
        writer.add(s.iteration, run_id=run_id, pattern_id=pattern_id, position=position)
    return run_id, add_artifact(writer, model.id, "outputs", span, run_id=run_id)


def store_case(writer: Writer, artifact_id: int, method_id: int, case: Case) -> int:
    """Return a case's id, storing its inputs if it is new."""
    if case.id:
        return case.id
    inputs = [value for value in case.inputs if value is not None]
    record = TestCase(case.method, case.position, inputs, [])
    return write_case(writer, artifact_id, method_id, case.origin, record)


def store_verdicts(
    writer: Writer, run_id: int, case_id: int, verdicts: Sequence[OutputCheck]
) -> None:
    for verdict in verdicts:
        writer.add(s.test_result, run_id=run_id, test_case_id=case_id, **verdict._asdict())


def _logged_outputs(execution: Execution) -> list[Logged]:
    return [
        Logged(execution.calls.index(index), None, 0, position, None, value)
        for index, outputs in enumerate(execution.outputs)
        for position, value in enumerate(outputs)
        if value is not None
    ]
